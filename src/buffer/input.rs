//! What a decoder consumes.

use std::ops::Deref;

use super::{Frame, View};

/// The bytes that a [`Decoder`](crate::Decoder) has yet to consume. Derefs to `[u8]`.
#[derive(Debug)]
pub struct Input {
    pub(crate) bytes: View,
    pub(crate) expected: usize,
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
