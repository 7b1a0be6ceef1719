//! A channel's queue of output.

#[cfg(any(test, feature = "internals"))]
pub mod model;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::{fmt, mem};

use super::{Appender, FileRegion, Frame, Parcel, Payload, pool};
use crate::hint::{out_of_line, rarely};

/// Smaller buffers are copied together, which costs less than an `iovec` and a reference each.
const SHARED_FROM: usize = 8 * 1024;
/// What an entry in a queue counts for beyond its bytes, so that tiny ones add up too.
pub(crate) const ENTRY_OVERHEAD: usize = 96;

const SMALLEST_TAIL: usize = 256;
const MAX_SPARE_QUEUES: usize = 64;
/// The same on Linux, macOS and the BSDs.
const IOV_MAX: usize = 1024;
/// macOS refuses more than this in one call.
const BYTES_PER_WRITE: u64 = i32::MAX as u64;
/// Keeps one `sendfile`, which may have to wait for the disk, from holding up the loop.
const BYTES_PER_SENDFILE: u64 = 1024 * 1024;

/// Output in order: sealed pieces, then a tail that small writes are copied into.
///
/// Three positions in the stream describe it: `sent <= flushed <= written`. It does no I/O. The
/// caller makes a system call for [`with_next_chunk`](Self::with_next_chunk) and reports the count
/// to [`consume`](Self::consume). Once drained it holds no memory.
#[derive(Default)]
pub struct ChannelOutboundBuffer {
    /// None is empty.
    pieces: VecDeque<Piece>,
    tail: Appender,
    sent: u64,
    flushed: u64,
    tail_start: u64,
    /// The length of all file regions among the pieces.
    in_files: u64,
    /// What the pieces count for beyond their bytes.
    overhead: u64,
    /// The size of the next tail. It follows the last batch, so that a like one fits in one piece.
    tail_hint: u32,
    /// How much of this batch has not been copied.
    shared: u32,
}

enum Piece {
    Frame(Frame),
    File(FileRegion),
    Parcel(Parcel),
}

/// What one system call should send.
#[derive(Debug)]
pub enum Chunk<'a> {
    /// At least one slice and at most `IOV_MAX`, none of them empty.
    Slices(&'a [IoSlice<'a>]),
    /// The first bytes of a region.
    File(&'a FileRegion, usize),
    /// A parcel of which nothing has been sent.
    Parcel(&'a Parcel),
}

thread_local! {
    /// Drained queues' storage, so that neither an idle channel nor a busy one pays for it.
    static SPARE_QUEUES: RefCell<Vec<VecDeque<Piece>>> = const { RefCell::new(Vec::new()) };
}

impl Chunk<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Slices(slices) => slices.iter().map(|slice| slice.len()).sum(),
            Self::File(_, len) => *len,
            Self::Parcel(parcel) => parcel.bytes().len(),
        }
    }
}

impl Piece {
    fn overhead(&self) -> u64 {
        let surcharge = if let Self::Parcel(parcel) = self { parcel.surcharge() } else { 0 };
        (ENTRY_OVERHEAD + surcharge) as u64
    }

    fn len(&self) -> u64 {
        match self {
            Self::Frame(frame) => frame.len() as u64,
            Self::File(region) => region.len(),
            Self::Parcel(parcel) => parcel.bytes().len() as u64,
        }
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Frame(frame) => Some(frame),
            Self::File(_) | Self::Parcel(_) => None,
        }
    }
}

impl ChannelOutboundBuffer {
    /// A buffer whose first tail has room for `len` bytes.
    pub(crate) fn expecting(len: usize) -> Self {
        Self { tail_hint: len.try_into().unwrap_or(u32::MAX), ..Self::default() }
    }

    /// Queues a copy of `bytes`.
    #[inline(always)]
    pub fn put_slice(&mut self, bytes: &[u8]) {
        if !self.tail.try_extend(bytes) {
            rarely();
            self.put_in_new_tail(bytes);
        }
    }

    #[inline(never)]
    fn put_in_new_tail(&mut self, bytes: &[u8]) {
        let so_far = self.tail.filled().len();
        if so_far >= SHARED_FROM {
            self.seal_tail();
        }
        let wanted = (self.tail_hint as usize).clamp(SMALLEST_TAIL, pool::LARGEST);
        let wanted = wanted
            .max(so_far.min(pool::LARGEST / 4) * 4)
            .max(self.tail.filled().len() + bytes.len());
        let old = mem::replace(&mut self.tail, Appender::with_capacity(wanted));
        self.tail.extend(old.filled());
        self.tail.extend(bytes);
    }

    /// Queues `payload`, copying only its small parts.
    #[inline(always)]
    pub fn put(&mut self, payload: Payload) {
        match payload {
            Payload::Frame(frame) => {
                if frame.len() >= SHARED_FROM || !self.tail.try_extend(&frame) {
                    out_of_line(move || self.put_frame(frame));
                }
            }
            Payload::File(region) => self.put_piece(Piece::File(region)),
            Payload::Parcel(parcel) => self.put_piece(Piece::Parcel(parcel)),
            Payload::Parts(parts) => self.put_parts(parts),
        }
    }

    fn put_frame(&mut self, frame: Frame) {
        if self.written() == self.sent {
            // A lone message, the commonest batch of all, needs neither a copy nor a queue.
            self.note_shared(frame.len() as u64);
            self.tail = Appender::full(frame);
        } else if frame.len() < SHARED_FROM {
            self.put_in_new_tail(&frame);
        } else {
            self.put_piece(Piece::Frame(frame));
        }
    }

    fn note_shared(&mut self, len: u64) {
        self.shared = self.shared.saturating_add(len.try_into().unwrap_or(u32::MAX));
    }

    #[inline(never)]
    fn put_parts(&mut self, parts: Vec<Payload>) {
        parts.into_iter().for_each(|part| self.put(part));
    }

    #[inline(never)]
    fn put_piece(&mut self, piece: Piece) {
        self.note_shared(piece.len());
        self.seal_tail();
        self.push(piece);
    }

    /// The tail's room stays in use, so headers between large buffers share one block.
    fn seal_tail(&mut self) {
        let len = self.tail.filled().len();
        if len > 0 {
            let sealed = self.tail.split_to(len);
            self.push(Piece::Frame(sealed));
        }
    }

    fn push(&mut self, piece: Piece) {
        if piece.len() == 0 {
            return;
        }
        if self.pieces.capacity() == 0 {
            let spare = SPARE_QUEUES.try_with(|spares| spares.borrow_mut().pop());
            self.pieces = spare.ok().flatten().unwrap_or_default();
        }
        if let Piece::File(region) = &piece {
            self.in_files += region.len();
        }
        self.tail_start += piece.len();
        self.overhead += piece.overhead();
        self.pieces.push_back(piece);
    }

    /// Lets everything queued so far be sent, and returns how many bytes that adds.
    #[inline]
    pub fn flush(&mut self) -> u64 {
        let written = self.written();
        written - mem::replace(&mut self.flushed, written)
    }

    pub(crate) fn flushed_len(&self) -> u64 {
        self.flushed - self.sent
    }

    #[inline]
    pub(crate) fn written(&self) -> u64 {
        self.tail_start + self.tail.filled().len() as u64
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent
    }

    /// Whether there are flushed bytes to send.
    pub fn has_flushed(&self) -> bool {
        self.sent < self.flushed
    }

    /// What counts towards the watermarks.
    #[inline]
    pub(crate) fn pending(&self) -> u64 {
        self.written() - self.sent + self.overhead
    }

    /// Whether `pending` is at least `level`. This runs after every write, and mostly there is only
    /// a tail.
    #[inline(always)]
    pub(crate) fn reaches(&self, level: u64) -> bool {
        self.tail.filled().len() as u64 >= level
            || !self.pieces.is_empty() && self.pending() >= level
    }

    /// What counts towards the hard cap: a file region only for its entry.
    pub(crate) fn memory(&self) -> usize {
        usize::try_from(self.pending() - self.in_files).unwrap_or(usize::MAX)
    }

    /// Shows `send` the front of the flushed output, of which there must be some.
    #[inline(always)]
    pub fn with_next_chunk<T>(&self, send: impl FnOnce(Chunk<'_>) -> T) -> T {
        let flushed = self.flushed_len();
        debug_assert!(flushed > 0);
        let allowed = flushed.min(BYTES_PER_WRITE) as usize;
        match self.pieces.front() {
            None => send(Chunk::Slices(&[IoSlice::new(&self.tail.filled()[..allowed])])),
            Some(Piece::File(region)) => {
                let len = flushed.min(region.len()).min(BYTES_PER_SENDFILE);
                send(Chunk::File(region, len as usize))
            }
            Some(Piece::Parcel(parcel)) => send(Chunk::Parcel(parcel)),
            // Clearing room for `IOV_MAX` slices takes longer than filling a few.
            Some(Piece::Frame(_)) if self.pieces.len() < 32 => self.gather::<32, T>(allowed, send),
            Some(Piece::Frame(_)) => self.gather::<IOV_MAX, T>(allowed, send),
        }
    }

    /// Up to `most` bytes of the first piece of the flushed output, of which there must be some.
    pub(crate) fn front(&self, most: u64) -> Payload {
        let len = most.min(self.flushed_len());
        let mut frame = match self.pieces.front() {
            None => self.tail.filled().clone().into(),
            Some(Piece::Frame(frame)) => frame.clone(),
            Some(Piece::File(region)) => return region.first(len).into(),
            Some(Piece::Parcel(parcel)) => return parcel.clone().into(),
        };
        frame.truncate(len as usize);
        frame.into()
    }

    /// Takes up to `N` slices and `allowed` bytes, and stops at a file or a parcel.
    #[inline(never)]
    fn gather<const N: usize, T>(
        &self,
        mut allowed: usize,
        send: impl FnOnce(Chunk<'_>) -> T,
    ) -> T {
        let all = self.pieces.iter().map(Piece::as_bytes).chain([Some(&self.tail.filled()[..])]);
        let slices = all.map_while(|bytes| {
            let bytes = bytes.filter(|_| allowed > 0)?;
            let slice = &bytes[..bytes.len().min(allowed)];
            allowed -= slice.len();
            Some(IoSlice::new(slice))
        });
        let mut gathered = [IoSlice::new(&[]); N];
        let count = gathered.iter_mut().zip(slices).map(|(place, slice)| *place = slice).count();
        send(Chunk::Slices(&gathered[..count]))
    }

    /// Drops the first `count` bytes, which have been sent.
    pub fn consume(&mut self, count: usize) {
        let mut left = count as u64;
        debug_assert!(left <= self.flushed_len());
        self.sent += left;
        while let Some(piece) = self.pieces.front_mut() {
            let step = left.min(piece.len());
            left -= step;
            match piece {
                Piece::Frame(frame) => frame.advance(step as usize),
                Piece::File(region) => {
                    region.advance(step);
                    self.in_files -= step;
                }
                Piece::Parcel(_) if step == 0 => {}
                // Its descriptors have gone with the first byte.
                Piece::Parcel(parcel) => {
                    let mut rest = parcel.bytes().clone();
                    rest.advance(step as usize);
                    self.overhead -= parcel.surcharge() as u64;
                    *piece = Piece::Frame(rest);
                }
            }
            if piece.len() > 0 {
                return;
            }
            self.overhead -= piece.overhead();
            self.pieces.pop_front();
        }
        self.tail.advance(left as usize);
        self.tail_start += left;
        if self.tail.filled().is_empty() {
            self.release(count);
        }
    }

    /// Counts bytes that were sent without passing through this buffer, which is empty.
    pub(crate) fn bypass(&mut self, count: u64) {
        debug_assert_eq!(self.written(), self.sent);
        self.sent += count;
        (self.flushed, self.tail_start) = (self.sent, self.sent);
    }

    fn release(&mut self, last_batch: usize) {
        self.tail = Appender::default();
        self.tail_hint = (last_batch as u32).saturating_sub(mem::take(&mut self.shared));
        if self.pieces.capacity() > 0 {
            let queue = mem::take(&mut self.pieces);
            _ = SPARE_QUEUES.try_with(|spares| {
                if queue.capacity() <= IOV_MAX && spares.borrow().len() < MAX_SPARE_QUEUES {
                    spares.borrow_mut().push(queue);
                }
            });
        }
    }

    /// Takes back what was queued after `position`, a value that `written` had since the last
    /// flush.
    #[cold]
    pub(super) fn truncate(&mut self, position: u64) {
        self.tail.truncate(position.saturating_sub(self.tail_start) as usize);
        while self.tail_start > position {
            let piece = self.pieces.pop_back().expect("unsent bytes before the tail are in pieces");
            self.tail_start -= piece.len();
            self.overhead -= piece.overhead();
            match piece {
                Piece::File(region) => self.in_files -= region.len(),
                Piece::Parcel(_) => {}
                Piece::Frame(mut frame) => {
                    frame.truncate(position.saturating_sub(self.tail_start) as usize);
                    self.push(Piece::Frame(frame));
                }
            }
        }
        if position == self.sent {
            // No send will follow to do this.
            self.release(0);
        }
    }

    /// Everything queued, as one message for a stage further down.
    pub(crate) fn into_payload(mut self) -> Payload {
        if self.pieces.is_empty() {
            return Payload::Frame(self.tail.into_frame());
        }
        self.seal_tail();
        let parts = self.pieces.into_iter().map(|piece| match piece {
            Piece::Frame(frame) => Payload::Frame(frame),
            Piece::File(region) => Payload::File(region),
            Piece::Parcel(parcel) => Payload::Parcel(parcel),
        });
        parts.collect()
    }
}

impl fmt::Debug for ChannelOutboundBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelOutboundBuffer")
            .field("sent", &self.sent)
            .field("flushed", &self.flushed)
            .field("written", &self.written())
            .finish_non_exhaustive()
    }
}
