//! Views into a block: a shared, read-only one, and the one that may still append.

use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;

use bytes::buf::{Limit, UninitSlice};
use bytes::{BufMut, Bytes};

use super::block::{Block, Credit};

/// A shared slice of bytes: what channels read and decoders cut up.
///
/// A frame is `Send`, derefs to `[u8]`, and converts to and from [`Bytes`] without a copy. Cloning
/// and splitting copy nothing either. A frame that is kept pins less than four times the read that
/// it came in, or 64 bytes.
///
/// ```
/// # use eddyline::Frame;
/// let mut rest = Frame::from("key=value");
/// let key = rest.split_to(3);
/// assert_eq!((&key[..], &rest[1..]), (&b"key"[..], &b"value"[..]));
/// ```
#[derive(Clone)]
pub struct Frame {
    /// `len` bytes from here are initialised, and are never written while `block` lives.
    start: NonNull<u8>,
    len: usize,
    /// `None` for static bytes.
    block: Option<Block>,
}

// SAFETY: the bytes are immutable, and the block that keeps them alive is `Send` and `Sync`.
unsafe impl Send for Frame {}
// SAFETY: as for `Send`.
unsafe impl Sync for Frame {}

impl Frame {
    /// Wraps static bytes, without allocating.
    #[inline]
    pub const fn from_static(bytes: &'static [u8]) -> Self {
        let start = NonNull::new(bytes.as_ptr().cast_mut()).expect("a reference is not null");
        Self { start, len: bytes.len(), block: None }
    }

    /// Copies `bytes` into pooled memory.
    pub fn copy_from_slice(bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            return Self::default();
        }
        let mut appender = Appender::with_capacity(bytes.len());
        appender.extend(bytes);
        appender.filled
    }

    /// Cuts off the first `len` bytes and returns them.
    ///
    /// # Panics
    /// If the frame is shorter than that.
    #[inline]
    #[must_use = "`advance` skips bytes"]
    pub fn split_to(&mut self, len: usize) -> Self {
        let start = self.start;
        self.advance(len);
        Self { start, len, block: self.block.clone() }
    }

    /// Drops the first `len` bytes.
    ///
    /// # Panics
    /// If the frame is shorter than that.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.len = self.len.checked_sub(len).expect("cannot go past the end of a frame");
        // SAFETY: the frame had at least `len` bytes.
        self.start = unsafe { self.start.add(len) };
    }

    /// Keeps at most the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Spares this thread the atomics on this frame's memory, until the result is dropped.
    pub(crate) fn credit(&self) -> Option<Credit> {
        self.block.as_ref().map(Block::credit)
    }
}

impl Deref for Frame {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the invariant on `start`.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        // Moving a `Bytes` does not move what it points to.
        let (start, len) = (NonNull::from(&bytes[..]).cast(), bytes.len());
        Self { start, len, block: Some(Block::adopting(bytes)) }
    }
}

impl From<Frame> for Bytes {
    fn from(frame: Frame) -> Self {
        match frame.block.as_ref().and_then(Block::adopted) {
            Some(adopted) => adopted.slice_ref(&frame),
            None => Self::from_owner(frame),
        }
    }
}

/// A frame that can still grow at its end. An empty one made by `default` holds no memory.
#[derive(Debug, Default)]
pub struct Appender {
    filled: Frame,
    /// Counted from the frame's start. What lies beyond the frame is this appender's alone.
    capacity: usize,
}

/// Where a read may append, and how much.
pub(crate) type Room<'a> = Limit<&'a mut Appender>;

impl Appender {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let block = Block::new(capacity);
        let memory = block.memory();
        Self {
            filled: Frame { start: memory.cast(), len: 0, block: Some(block) },
            capacity: memory.len(),
        }
    }

    /// One with no room.
    pub(crate) fn full(frame: Frame) -> Self {
        Self { capacity: frame.len, filled: frame }
    }

    #[inline]
    pub(crate) fn filled(&self) -> &Frame {
        &self.filled
    }

    pub(crate) fn into_frame(self) -> Frame {
        self.filled
    }

    #[inline]
    pub(crate) fn room(&self) -> usize {
        self.capacity - self.filled.len
    }

    #[inline]
    fn spare(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the invariant on `capacity`. No frame covers these bytes.
        unsafe {
            let end = self.filled.start.add(self.filled.len);
            slice::from_raw_parts_mut(end.as_ptr().cast(), self.room())
        }
    }

    /// Appends `bytes` if they all fit.
    #[inline(always)]
    pub(crate) fn try_extend(&mut self, bytes: &[u8]) -> bool {
        let Some(spare) = self.spare().get_mut(..bytes.len()) else { return false };
        match bytes.len() {
            // Two moves of a fixed size cost less than a call, which also clobbers registers.
            16..=32 => copy_ends::<16>(bytes, spare),
            33..=64 => copy_ends::<32>(bytes, spare),
            _ => copy(bytes, spare),
        }
        self.filled.len += bytes.len();
        true
    }

    /// Appends `bytes`, moving to a larger block if need be. Blocks double, so this is linear.
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        self.grow_to(self.filled.len + bytes.len());
        assert!(self.try_extend(bytes));
    }

    /// Makes room for `len` bytes in all.
    pub(crate) fn grow_to(&mut self, len: usize) {
        if len > self.capacity {
            let mut larger = Self::with_capacity(len);
            assert!(larger.try_extend(&self.filled));
            *self = larger;
        }
    }

    /// Cuts off the first `len` bytes, and keeps the room.
    pub(crate) fn split_to(&mut self, len: usize) -> Frame {
        let head = self.filled.split_to(len);
        self.capacity -= len;
        head
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.filled.advance(len);
        self.capacity -= len;
    }

    /// Also gives up the room, because a clone of the frame may still show the bytes that go.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.filled.truncate(len);
        self.capacity = self.filled.len;
    }
}

#[inline(always)]
fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    UninitSlice::uninit(to).copy_from_slice(from);
}

/// Copies from `N` to twice `N` bytes.
#[inline(always)]
fn copy_ends<const N: usize>(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    let last = from.len() - N;
    copy(&from[..N], &mut to[..N]);
    copy(&from[last..][..N], &mut to[last..][..N]);
}

// SAFETY: `chunk_mut` is all of the `remaining_mut` bytes, and `advance_mut` moves through them.
unsafe impl BufMut for Appender {
    fn remaining_mut(&self) -> usize {
        self.room()
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        UninitSlice::uninit(self.spare())
    }

    unsafe fn advance_mut(&mut self, len: usize) {
        assert!(len <= self.room());
        self.filled.len += len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_appender_keeps_its_room_when_its_front_goes() {
        let mut appender = Appender::with_capacity(64);
        appender.put_slice(b"head, body");
        assert_eq!(appender.split_to(4), "head");
        appender.advance(2);
        assert_eq!((&appender.filled()[..], appender.remaining_mut()), (&b"body"[..], 54));
        assert!(!appender.try_extend(&[0; 55]) && appender.try_extend(&[0; 54]));
    }

    #[test]
    fn an_appender_grows_to_the_next_block_that_fits() {
        let mut appender = Appender::full("abc".into());
        appender.extend(&[0; 100]);
        assert_eq!((&appender.filled()[..3], appender.room()), (&b"abc"[..], 128 - 103));
    }

    #[test]
    fn a_truncated_appender_never_overwrites_what_a_clone_shows() {
        let mut appender = Appender::default();
        appender.extend(b"before");
        let clone = appender.filled().clone();
        appender.truncate(2);
        appender.extend(b"hind");
        assert_eq!([clone, appender.into_frame()], ["before", "behind"]);
    }

    #[test]
    fn only_counted_memory_takes_a_credit() {
        assert!(Frame::copy_from_slice(b"pooled").credit().is_some());
        assert!(Frame::from("static").credit().is_none());
    }

    #[test]
    fn adopted_bytes_come_back_as_themselves() {
        let bytes = Bytes::from(Frame::from(Bytes::from(b"adopted".to_vec())));
        assert_eq!(bytes.try_into_mut().unwrap(), "adopted");
    }
}
