//! What the codecs with a length prefix share: above all, what they do about a frame that is too
//! long.

use crate::{Error, ErrorKind, Input, Payload, Result, Sink};

pub(super) const DEFAULT_MAX_LEN: usize = 16 * 1024 * 1024;

#[derive(Clone, Debug)]
pub(super) struct Limit {
    pub max_len: usize,
    pub discards: bool,
    /// What is left of a frame that is being discarded.
    to_skip: u64,
}

impl Limit {
    pub(super) const fn new() -> Self {
        Self { max_len: DEFAULT_MAX_LEN, discards: false, to_skip: 0 }
    }

    /// Skips what there is of a discarded frame. Returns whether there was one.
    #[inline]
    pub(super) fn skip_discarded(&mut self, input: &mut Input) -> bool {
        let is_discarding = self.to_skip > 0;
        if is_discarding {
            input.advance(self.count_off(input.len()));
        }
        is_discarding
    }

    #[cold]
    fn count_off(&mut self, available: usize) -> usize {
        let count = self.to_skip.min(available as u64);
        self.to_skip -= count;
        count as usize
    }

    /// The length of the whole frame if it has arrived, given those of its header and its body.
    #[inline]
    pub(super) fn whole_frame(
        &mut self,
        input: &mut Input,
        header: usize,
        body: u64,
    ) -> Result<Option<usize>> {
        if body > self.max_len as u64 {
            if self.discards {
                input.advance(header);
                self.to_skip = body;
            }
            return Err(ErrorKind::FrameTooLong { size: Some(body), limit: self.max_len }.into());
        }
        let whole = header.saturating_add(body as usize);
        if input.len() < whole {
            input.need(whole);
            return Ok(None);
        }
        Ok(Some(whole))
    }
}

/// Puts what `header` makes of the message's length, and then the message.
#[inline(always)]
pub(super) fn put_with_header(
    message: Payload,
    sink: &mut Sink<'_>,
    header: impl FnOnce(u64, &mut Sink<'_>) -> Result<()>,
) -> Result<()> {
    match message {
        // Unwrapped first, so that it can stay in registers.
        Payload::Frame(frame) => header(frame.len() as u64, sink).map(|()| sink.put(frame)),
        Payload::File(region) => put_other(region.into(), sink, header),
        Payload::Parcel(parcel) => put_other(parcel.into(), sink, header),
        Payload::Parts(parts) => put_other(Payload::Parts(parts), sink, header),
    }
}

fn put_other(
    message: Payload,
    sink: &mut Sink<'_>,
    header: impl FnOnce(u64, &mut Sink<'_>) -> Result<()>,
) -> Result<()> {
    header(message.len(), sink).map(|()| sink.put(message))
}

#[inline]
pub(super) fn check_outgoing(len: u64, max_len: usize) -> Result<()> {
    if len > max_len as u64 { Err(too_long_to_write(len, max_len)) } else { Ok(()) }
}

#[cold]
fn too_long_to_write(len: u64, max_len: usize) -> Error {
    unwritable(format!("a frame of {len} bytes is over the limit of {max_len}"))
}

pub(super) fn unwritable(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot write: {why}"))
}
