//! Messages in the pieces in which they pass through a pipeline.

use super::{Headers, Request, Response, StatusCode};
use crate::{Frame, Message, Payload};

/// A piece of a received message: a `Head`, any number of `Body`s, and an `End`.
#[derive(Clone, Debug)]
pub enum Inbound<H> {
    /// The start of a message.
    Head(H),
    /// What has arrived of its body, without any chunk framing. Never empty.
    Body(Frame),
    /// The message is complete. These are its trailers, of which there are usually none.
    End(Headers),
}

/// A message to send: `Whole`, or else a `Head`, any number of `Body`s, and an `End`.
#[derive(Clone, Debug)]
pub enum Outbound<H> {
    /// A head and all of its body.
    Whole(H, Payload),
    /// The start of a streamed message. Without a `Content-Length`, its body is sent in chunks.
    /// A GET, HEAD or CONNECT then has no body, unless it says `Transfer-Encoding: chunked`.
    Head(H),
    /// More of its body.
    Body(Payload),
    /// The message is complete. Only a body in chunks can have trailers.
    End(Headers),
}

/// A received message in one piece, from an [`Aggregator`](super::Aggregator).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Whole<H> {
    /// The request or response.
    pub head: H,
    /// Its body.
    pub body: Frame,
    /// Its trailers.
    pub trailers: Headers,
}

/// A [`Request`] or a [`Response`].
pub trait Head: sealed::Head {}

impl Head for Request {}
impl Head for Response {}

mod sealed {
    use super::{Headers, Outbound};

    pub trait Head: Send + 'static {
        /// What the side that reads these writes.
        type Opposite: 'static;

        fn fields(&self) -> &Headers;

        /// Whether `Content-Length` is sure to give the length of the body that follows.
        const LENGTH_IS_BINDING: bool;

        /// What tells the peer that its body is over the limit.
        fn too_large() -> Option<Outbound<Self::Opposite>>;
    }
}

impl sealed::Head for Request {
    type Opposite = Response;

    const LENGTH_IS_BINDING: bool = true;

    fn fields(&self) -> &Headers {
        &self.headers
    }

    fn too_large() -> Option<Outbound<Response>> {
        Some(Response::refusing(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit"))
    }
}

impl sealed::Head for Response {
    type Opposite = Request;

    // Not if it answers a HEAD.
    const LENGTH_IS_BINDING: bool = false;

    fn fields(&self) -> &Headers {
        &self.headers
    }

    fn too_large() -> Option<Outbound<Request>> {
        None
    }
}

/// A message with no body.
impl<H: Head> From<H> for Outbound<H> {
    fn from(head: H) -> Self {
        Self::Whole(head, Frame::default().into())
    }
}

/// For passing a message on.
impl<H: Head> From<Inbound<H>> for Outbound<H> {
    fn from(part: Inbound<H>) -> Self {
        match part {
            Inbound::Head(head) => Self::Head(head),
            Inbound::Body(bytes) => Self::Body(bytes.into()),
            Inbound::End(trailers) => Self::End(trailers),
        }
    }
}

impl<H: Head> Message for Outbound<H> {
    fn size(&self) -> usize {
        match self {
            Self::Whole(head, body) => head.fields().bytes().len() + body.size(),
            Self::Head(head) => head.fields().bytes().len(),
            Self::Body(body) => body.size(),
            Self::End(trailers) => trailers.bytes().len(),
        }
    }
}
