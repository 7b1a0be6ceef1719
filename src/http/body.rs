//! Where a body ends, for reading and for writing.

use super::chunks::Chunks;
use super::declared::Declared;
use super::head::put_fields;
use super::refusal::Refusal;
use super::{Headers, Inbound};
use crate::{Error, Frame, Input, Payload, Result, Sink};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// There is no body, and the head says nothing of one.
    None,
    Length(u64),
    Chunked,
    UntilClose,
}

impl Framing {
    /// That of a message which is to be sent, unless it is streamed with no length.
    #[inline]
    pub(super) fn by_length(declared: &Declared, whole: Option<&Payload>) -> Result<Option<Self>> {
        match (declared.length, whole.map(Payload::len)) {
            (Some(declared), Some(len)) if declared != len => Err(Error::invalid(format!(
                "cannot write a body of {len} bytes under a Content-Length of {declared}"
            ))),
            (declared, len) => Ok(declared.or(len).map(Self::Length)),
        }
    }
}

#[derive(Debug)]
pub(super) enum BodyReader {
    /// With how much is still to come.
    Length(u64),
    Chunked(Chunks),
    UntilClose,
}

impl BodyReader {
    /// `None` if the head gives neither a length nor a coding.
    #[inline]
    pub(super) fn of(declared: &Declared) -> Option<Self> {
        if declared.is_chunked {
            return Some(Self::Chunked(Chunks::Size));
        }
        declared.length.map(Self::Length)
    }

    /// Whether only the `End` is left, which takes no input.
    #[inline]
    pub(super) fn is_exhausted(&self) -> bool {
        matches!(self, Self::Length(0))
    }

    pub(super) fn decode<H>(&mut self, input: &mut Input) -> Result<Option<Inbound<H>>, Refusal> {
        match self {
            Self::Length(left) => Ok(Some(Inbound::Body(take_up_to(left, input)))),
            Self::Chunked(chunks) => chunks.decode(input),
            Self::UntilClose => Ok(Some(Inbound::Body(input.split_to(input.len())))),
        }
    }
}

pub(super) fn take_up_to(left: &mut u64, input: &mut Input) -> Frame {
    let len = (*left).min(input.len() as u64);
    *left -= len;
    input.split_to(len as usize)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BodyWriter {
    /// With how much is still to be written.
    Length(u64),
    Chunked,
    UntilClose,
    /// The answer to a HEAD, which is written like that to a GET and has its body left out.
    Omitted,
}

impl From<Framing> for BodyWriter {
    #[inline]
    fn from(framing: Framing) -> Self {
        match framing {
            Framing::None => Self::Length(0),
            Framing::Length(len) => Self::Length(len),
            Framing::Chunked => Self::Chunked,
            Framing::UntilClose => Self::UntilClose,
        }
    }
}

impl BodyWriter {
    #[inline(always)]
    pub(super) fn put(&mut self, body: Payload, sink: &mut Sink<'_>) -> Result<()> {
        let len = body.len();
        match self {
            // An empty chunk would end the body.
            _ if len == 0 => {}
            Self::Omitted => {}
            Self::Length(left) => {
                *left = left.checked_sub(len).ok_or_else(|| overrun(*left, len))?;
                sink.put(body);
            }
            Self::Chunked => put_chunk(body, sink),
            Self::UntilClose => sink.put(body),
        }
        Ok(())
    }

    pub(super) fn end(&self, trailers: &Headers, sink: &mut Sink<'_>) -> Result<()> {
        match self {
            Self::Length(left @ 1..) => {
                return Err(Error::invalid(format!("cannot end a body that lacks {left} bytes")));
            }
            Self::Length(0) if !trailers.is_empty() => {
                return Err(Error::invalid("cannot write trailers after a body of fixed length"));
            }
            Self::Chunked => {
                sink.put_slice(b"0\r\n");
                put_fields(trailers, Framing::None, sink);
            }
            _ => {}
        }
        Ok(())
    }
}

fn put_chunk(body: Payload, sink: &mut Sink<'_>) {
    write!(sink, "{:x}\r\n", body.len());
    sink.put(body);
    sink.put_slice(b"\r\n");
}

#[cold]
fn overrun(left: u64, len: u64) -> Error {
    Error::invalid(format!("cannot write {len} bytes to a body that has room for {left}"))
}
