//! Shared bytes, in the form in which they travel.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;

use bytes::Bytes;

use super::Appender;
use super::block::Block;

/// A shared slice of bytes: what channels read and decoders cut up.
///
/// A frame is `Send`, derefs to `[u8]`, and converts to and from [`Bytes`] without a copy. Cloning
/// and splitting copy nothing either. A frame that is kept pins less than four times the read that
/// it came in, or 64 bytes. One of 2 GiB or more cannot be made: the attempt panics.
///
/// ```
/// # use eddyline::Frame;
/// let mut rest = Frame::from("key=value");
/// let key = rest.split_to(3);
/// assert_eq!((&key[..], &rest[1..]), (&b"key"[..], &b"value"[..]));
/// ```
pub struct Frame {
    /// A reference to a block if `span` says so, and otherwise static bytes.
    origin: NonNull<u8>,
    /// From the high end: 32 bits of offset from the origin's bytes, `COUNTED`, and the length.
    /// The bytes that these delimit are initialised, and are never written while the origin lives.
    ///
    /// They are packed because two words travel in registers. Three go through memory in every call
    /// that is not inlined, which makes such a hop through a pipeline several times slower.
    span: u64,
}

const COUNTED: u64 = 1 << 31;
pub(super) const MAX_LEN: usize = COUNTED as usize - 1;

#[inline]
pub(super) const fn checked_len(len: usize) -> u64 {
    assert!(len <= MAX_LEN, "a frame holds less than 2 GiB");
    len as u64
}

// SAFETY: the bytes are immutable, and the block that keeps them alive is `Send` and `Sync`.
unsafe impl Send for Frame {}
// SAFETY: as for `Send`.
unsafe impl Sync for Frame {}

impl Frame {
    /// Wraps static bytes, without allocating.
    #[inline]
    pub const fn from_static(bytes: &'static [u8]) -> Self {
        let origin = NonNull::new(bytes.as_ptr().cast_mut()).expect("a reference is not null");
        Self { origin, span: checked_len(bytes.len()) }
    }

    /// Copies `bytes` into pooled memory.
    pub fn copy_from_slice(bytes: &[u8]) -> Self {
        Self::copy_and_edit(bytes, |_| {})
    }

    /// Copies `bytes` into pooled memory, where `edit` can change them: to unmask them, say.
    #[inline(always)]
    pub fn copy_and_edit(bytes: &[u8], edit: impl FnOnce(&mut [u8])) -> Self {
        if bytes.is_empty() { Self::default() } else { Appender::edited(bytes, edit).into_frame() }
    }

    /// Cuts off the first `len` bytes and returns them.
    ///
    /// # Panics
    /// If the frame is shorter than that.
    #[inline]
    #[must_use = "`advance` skips bytes"]
    pub fn split_to(&mut self, len: usize) -> Self {
        let mut head = self.clone();
        self.advance(len);
        head.span = head.span & !(MAX_LEN as u64) | len as u64;
        head
    }

    /// Drops the first `len` bytes.
    ///
    /// # Panics
    /// If the frame is shorter than that.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        assert!(len <= self.size(), "cannot go past the end of a frame");
        self.span += ((len as u64) << 32) - len as u64;
    }

    /// Keeps at most the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.span -= self.size().saturating_sub(len) as u64;
    }

    /// # Safety
    /// The bytes are static, or end within the first `MAX_LEN` of `block`'s. They are initialised,
    /// and are never written while it lives.
    #[inline(always)]
    pub(super) unsafe fn from_parts(block: Option<Block>, start: NonNull<u8>, len: usize) -> Self {
        let Some(block) = block else { return Self { origin: start, span: len as u64 } };
        let offset = start.addr().get() - block.base().addr().get();
        Self { origin: block.into_raw(), span: (offset as u64) << 32 | COUNTED | len as u64 }
    }

    #[inline(always)]
    pub(super) fn into_parts(self) -> (Option<Block>, NonNull<u8>, usize) {
        let frame = ManuallyDrop::new(self);
        (frame.block().map(ManuallyDrop::into_inner), frame.start(), frame.size())
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.span as usize & MAX_LEN
    }

    #[inline(always)]
    fn start(&self) -> NonNull<u8> {
        let base = self.block().map_or(self.origin, |block| block.base());
        // SAFETY: the offset is within the origin's bytes.
        unsafe { base.add((self.span >> 32) as usize) }
    }

    /// Only for as long as `self` is borrowed.
    #[inline(always)]
    fn block(&self) -> Option<ManuallyDrop<Block>> {
        // SAFETY: a counted origin is a reference, which only `drop` gives up.
        (self.span & COUNTED != 0).then(|| unsafe { Block::from_raw(self.origin) })
    }
}

impl Clone for Frame {
    #[inline(always)]
    fn clone(&self) -> Self {
        let origin = self.block().map_or(self.origin, |block| Block::clone(&block).into_raw());
        Self { origin, span: self.span }
    }
}

impl Drop for Frame {
    #[inline(always)]
    fn drop(&mut self) {
        drop(self.block().map(ManuallyDrop::into_inner));
    }
}

impl Deref for Frame {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the invariant on `span`.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.size()) }
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        let len = bytes.len();
        Self { span: COUNTED | checked_len(len), origin: Block::adopting(bytes).into_raw() }
    }
}

impl From<Frame> for Bytes {
    fn from(frame: Frame) -> Self {
        match frame.block().as_deref().and_then(Block::adopted) {
            Some(adopted) => adopted.slice_ref(&frame),
            None => Self::from_owner(frame),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "less than 2 GiB"]
    fn a_frame_of_two_gibibytes_is_refused() {
        _ = Frame::from(vec![0; MAX_LEN + 1]);
    }

    #[test]
    fn a_frame_just_short_of_two_gibibytes_can_be_cut_anywhere() {
        let mut bytes = vec![0; MAX_LEN];
        bytes[MAX_LEN - 2..].copy_from_slice(b"ab");
        let mut frame = Frame::from(bytes);
        assert_eq!(frame.split_to(MAX_LEN - 2).len(), MAX_LEN - 2);
        assert_eq!([frame.split_to(1), frame], ["a", "b"]);
    }

    #[test]
    fn adopted_bytes_come_back_as_themselves() {
        let bytes = Bytes::from(Frame::from(Bytes::from(b"adopted".to_vec())));
        assert_eq!(bytes.try_into_mut().unwrap(), "adopted");
    }
}
