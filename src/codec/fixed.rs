//! Frames of one size.

use super::limit::{put_with_header, unwritable};
use crate::{Decoder, Encoder, Frame, Input, Payload, Result, Sink};

/// Frames that all have the same length, which is also their limit.
#[derive(Clone, Debug)]
pub struct FixedLength(usize);

impl FixedLength {
    /// Frames of `len` bytes.
    ///
    /// # Panics
    /// If `len` is zero.
    pub const fn new(len: usize) -> Self {
        assert!(len > 0, "a frame of fixed length has at least one byte");
        Self(len)
    }
}

impl Decoder for FixedLength {
    type Item = Frame;

    #[inline]
    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        if input.len() < self.0 {
            input.need(self.0);
            return Ok(None);
        }
        Ok(Some(input.split_to(self.0)))
    }
}

impl Encoder for FixedLength {
    type Item = Payload;

    #[inline(always)]
    fn encode(&mut self, message: Payload, sink: &mut Sink<'_>) -> Result<()> {
        put_with_header(message, sink, |len, _| match self.0 as u64 {
            fixed if len == fixed => Ok(()),
            fixed => Err(unwritable(format!("the frame has {len} bytes, not {fixed}"))),
        })
    }
}
