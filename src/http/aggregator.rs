//! Whole messages out of their pieces.

use std::mem;

use super::declared::parse_length;
use super::{Head, Inbound, Outbound, Whole, header};
use crate::{Error, ErrorKind, Event, Frame, Result, Stage, StageContext, WriteContext};

/// Goes above either codec, and passes up each message as a [`Whole`].
#[derive(Debug)]
#[must_use]
pub struct Aggregator<H> {
    max_len: usize,
    head: Option<H>,
    body: Body,
}

#[derive(Debug)]
enum Body {
    /// Most come in one piece, which needs no copy.
    Single(Frame),
    Joined(Vec<u8>),
}

impl Body {
    fn len(&self) -> usize {
        match self {
            Self::Single(bytes) => bytes.len(),
            Self::Joined(bytes) => bytes.len(),
        }
    }

    fn push(&mut self, piece: Frame) {
        match self {
            Self::Single(first) if first.is_empty() => *first = piece,
            Self::Single(first) => *self = Self::Joined([&first[..], &piece].concat()),
            Self::Joined(bytes) => bytes.extend_from_slice(&piece),
        }
    }

    #[inline]
    fn take(&mut self) -> Frame {
        match mem::replace(self, Self::Single(Frame::default())) {
            Self::Single(bytes) => bytes,
            Self::Joined(bytes) => bytes.into(),
        }
    }
}

impl<H: Head> Aggregator<H> {
    /// Takes bodies of up to 16 MiB.
    pub fn new() -> Self {
        Self { max_len: 16 * 1024 * 1024, head: None, body: Body::Single(Frame::default()) }
    }

    /// A longer body is an error that closes the channel, which a server first answers with 413.
    /// No limit is above 1 GiB.
    pub fn max_len(mut self, bytes: usize) -> Self {
        self.max_len = bytes.min(1 << 30);
        self
    }

    fn refuse(&mut self, cx: &mut impl StageContext<Self>, size: Option<u64>) -> Result<()> {
        (self.head, _) = (None, self.body.take());
        let error = Error::from(ErrorKind::FrameTooLong { size, limit: self.max_len });
        cx.close_with(error.clone());
        let told = H::too_large().map_or(Ok(()), |refusal| cx.write(refusal));
        cx.fire(self, Event::Error(error));
        told
    }
}

impl<H: Head> Default for Aggregator<H> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: Head> Stage for Aggregator<H> {
    type ReadIn = Inbound<H>;
    type ReadOut = Whole<H>;
    type WriteIn = Outbound<H::Opposite>;
    type WriteOut = Outbound<H::Opposite>;

    #[inline]
    fn read(&mut self, cx: &mut impl StageContext<Self>, part: Inbound<H>) -> Result<()> {
        match part {
            Inbound::Head(head) => {
                let size = head.fields().get(header::CONTENT_LENGTH).and_then(parse_length);
                if H::LENGTH_IS_BINDING && size > Some(self.max_len as u64) {
                    return self.refuse(cx, size);
                }
                self.head = Some(head);
            }
            Inbound::Body(piece) if self.body.len() + piece.len() > self.max_len => {
                return self.refuse(cx, None);
            }
            Inbound::Body(piece) => self.body.push(piece),
            Inbound::End(trailers) => {
                let body = self.body.take();
                if let Some(head) = self.head.take() {
                    cx.fire_read(self, Whole { head, body, trailers });
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, part: Self::WriteIn) -> Result<()> {
        cx.write(part)
    }

    fn has_unread(&self) -> bool {
        self.head.is_some()
    }
}
