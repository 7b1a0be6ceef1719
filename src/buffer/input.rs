//! What a decoder consumes.

use std::ops::{ControlFlow, Deref};

use super::{Frame, View};

/// The bytes that a [`Decoder`](crate::Decoder) has yet to consume. Derefs to `[u8]`.
#[derive(Debug)]
pub struct Input {
    pub(super) bytes: View,
    pub(super) expected: usize,
}

impl Input {
    /// Consumes the first `len` bytes and returns them, without a copy.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    #[must_use = "`advance` drops bytes"]
    pub fn split_to(&mut self, len: usize) -> Frame {
        self.bytes.split_to(len)
    }

    /// Consumes the first `len` bytes.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.bytes.advance(len);
    }

    /// Says, before `decode` asks for more, that it needs `len` bytes in all, these included.
    ///
    /// This is only a hint, which spares long messages most of their copying. It is safe to pass on
    /// a peer's claim, because memory is taken only as the bytes arrive.
    #[inline]
    pub fn need(&mut self, len: usize) {
        self.expected = len;
    }

    /// Calls `step` until it breaks, consumes nothing, or has left no more than `rest` bytes.
    #[inline(always)]
    pub(super) fn consume_down_to<B>(
        &mut self,
        rest: usize,
        step: &mut impl FnMut(&mut Self) -> ControlFlow<B>,
    ) -> Option<B> {
        let (_credit, mut before) = (self.bytes.credit(), usize::MAX);
        while rest < self.len() && self.len() < before {
            before = self.len();
            if let ControlFlow::Break(outcome) = step(self) {
                return Some(outcome);
            }
        }
        None
    }
}

impl Deref for Input {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// For calling a decoder directly, in a test or from another decoder.
impl From<Frame> for Input {
    #[inline]
    fn from(bytes: Frame) -> Self {
        Self { bytes: bytes.into(), expected: 0 }
    }
}
