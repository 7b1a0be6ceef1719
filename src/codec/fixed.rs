//! Frames of one size.

use super::limit::unwritable;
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
            input.expect(self.0);
            return Ok(None);
        }
        Ok(Some(input.take(self.0)))
    }
}

impl Encoder for FixedLength {
    type Item = Payload;

    #[inline]
    fn encode(&mut self, message: Payload, sink: &mut Sink<'_>) -> Result<()> {
        if message.len() != self.0 as u64 {
            return Err(unwritable(format!(
                "the frame has {} bytes, not {}",
                message.len(),
                self.0
            )));
        }
        sink.put(message);
        Ok(())
    }
}
