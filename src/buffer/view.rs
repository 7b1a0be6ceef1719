//! Shared bytes, in the form in which they are worked on: cut from the front, or grown at the end.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;

use bytes::BufMut;
use bytes::buf::{Limit, UninitSlice};

use super::block::{Block, Credit};
use super::frame::{Frame, MAX_LEN, checked_len};

/// A [`Frame`], unpacked. It keeps the promise that `Frame::from_parts` asks for.
#[derive(Clone)]
pub(crate) struct View {
    start: NonNull<u8>,
    len: usize,
    /// `None` for static bytes.
    block: Option<Block>,
}

// SAFETY: as for `Frame`.
unsafe impl Send for View {}
// SAFETY: as for `Frame`.
unsafe impl Sync for View {}

impl View {
    #[inline(always)]
    pub(crate) fn split_to(&mut self, len: usize) -> Frame {
        let start = self.start;
        self.advance(len);
        Self { start, len, block: self.block.clone() }.into()
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self, len: usize) {
        self.len = self.len.checked_sub(len).expect("cannot go past the end of the bytes");
        // SAFETY: there were at least `len` bytes.
        self.start = unsafe { self.start.add(len) };
    }

    /// Spares this thread the atomics on this memory, until the result is dropped.
    #[inline]
    pub(crate) fn credit(&self) -> Option<Credit> {
        self.block.as_ref().map(Block::credit)
    }
}

impl Default for View {
    #[inline]
    fn default() -> Self {
        Frame::default().into()
    }
}

impl From<Frame> for View {
    #[inline(always)]
    fn from(frame: Frame) -> Self {
        let (block, start, len) = frame.into_parts();
        Self { start, len, block }
    }
}

impl From<View> for Frame {
    #[inline(always)]
    fn from(View { start, len, block }: View) -> Self {
        // SAFETY: a view's invariant.
        unsafe { Self::from_parts(block, start, len) }
    }
}

impl Deref for View {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: a view's invariant.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Frame::from(self.clone()).fmt(f)
    }
}

/// A view that can still grow at its end. An empty one made by `default` holds no memory.
#[derive(Debug, Default)]
pub struct Appender {
    filled: View,
    /// Counted from the view's start. What lies beyond the view is this appender's alone.
    capacity: usize,
}

/// Where a read may append, and how much.
pub(crate) type Room<'a> = Limit<&'a mut Appender>;

impl Appender {
    #[inline(always)]
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let block = Block::new(checked_len(capacity) as usize);
        let memory = block.memory();
        let filled = View { start: memory.cast(), len: 0, block: Some(block) };
        Self { filled, capacity: memory.len().min(MAX_LEN) }
    }

    #[inline(always)]
    pub(super) fn edited(bytes: &[u8], edit: impl FnOnce(&mut [u8])) -> Self {
        let mut copy = Self::with_capacity(bytes.len());
        assert!(copy.try_extend(bytes));
        // SAFETY: the bytes are initialised, and nothing else refers to their new block.
        edit(unsafe { slice::from_raw_parts_mut(copy.filled.start.as_ptr(), copy.filled.len) });
        copy
    }

    /// One with no room.
    pub(crate) fn full(frame: Frame) -> Self {
        Self { capacity: frame.len(), filled: frame.into() }
    }

    #[inline]
    pub(crate) fn filled(&self) -> &View {
        &self.filled
    }

    #[inline]
    pub(crate) fn into_frame(self) -> Frame {
        self.filled.into()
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
    #[inline]
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        if !self.try_extend(bytes) {
            self.grow_to(self.filled.len + bytes.len());
            assert!(self.try_extend(bytes));
        }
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
        self.filled.len = self.filled.len.min(len);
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
        let clone = Frame::from(appender.filled().clone());
        appender.truncate(2);
        appender.extend(b"hind");
        assert_eq!([clone, appender.into_frame()], ["before", "behind"]);
    }

    #[test]
    fn only_counted_memory_takes_a_credit() {
        assert!(View::from(Frame::copy_from_slice(b"pooled")).credit().is_some());
        assert!(View::from(Frame::from("static")).credit().is_none());
    }
}
