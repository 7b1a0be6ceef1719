//! Reference-counted memory, with a way around the atomics for the thread that is slicing it.
//!
//! Two atomic operations a frame would cost a third of the throughput on small frames. So a decode
//! loop takes a [`Credit`]: it adds a large number of references at once and keeps them in a
//! thread-local, which clones and drops on that thread then draw on and pay into. The shared count
//! is never too low, so a frame can leave for another thread at any moment.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use bytes::Bytes;

use super::pool;
use crate::hint::rarely;
use crate::sync::atomic::AtomicUsize;

const CREDIT: usize = 1 << 20;

/// The bytes follow it, aligned to a cache line, where the kernel copies fastest.
#[repr(align(64))]
struct Header {
    references: AtomicUsize,
    capacity: usize,
    /// Where its bytes start: behind the header, or in `adopted`.
    base: NonNull<u8>,
    /// Memory from elsewhere that this block keeps alive in place of its own.
    adopted: Option<Bytes>,
}

/// Memory that nothing refers to.
pub(super) struct Allocation(NonNull<Header>);

fn layout(capacity: usize) -> Layout {
    let size = size_of::<Header>().saturating_add(capacity);
    Layout::from_size_align(size, align_of::<Header>()).expect("a buffer fits the address space")
}

impl Allocation {
    #[inline(always)]
    fn pooled(capacity: usize) -> Self {
        let capacity = pool::round_up(capacity);
        pool::take(capacity).unwrap_or_else(|| Self::new(capacity))
    }

    #[inline(never)]
    fn new(capacity: usize) -> Self {
        // SAFETY: the layout is not empty, since it holds a header.
        let memory = NonNull::new(unsafe { alloc(layout(capacity)) });
        let header = memory.unwrap_or_else(|| handle_alloc_error(layout(capacity))).cast();
        // SAFETY: the memory is fresh, and sized and aligned for a header.
        unsafe {
            let (references, base) = (AtomicUsize::new(0), header.cast());
            header.write(Header { references, capacity, base, adopted: None })
        };
        Self(header)
    }

    fn into_block(mut self) -> Block {
        self.header().references = AtomicUsize::new(1);
        Block(ManuallyDrop::new(self).0)
    }

    pub(super) fn capacity(&self) -> usize {
        // SAFETY: an allocation keeps its header alive.
        unsafe { self.0.as_ref() }.capacity
    }

    fn header(&mut self) -> &mut Header {
        // SAFETY: an allocation is the only pointer to its header.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let layout = layout(self.capacity());
        // SAFETY: `new` allocated it with this layout, and nothing else points to it.
        unsafe { dealloc(self.0.as_ptr().cast(), layout) };
    }
}

/// One counted reference to an allocation.
pub(crate) struct Block(NonNull<Header>);

// SAFETY: while a header is shared, only its atomic count changes. `Bytes` is `Send` and `Sync`.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    /// Uninitialised memory of at least `capacity` bytes.
    pub(super) fn new(capacity: usize) -> Self {
        let mut allocation = Allocation::pooled(capacity);
        // SAFETY: the allocation reaches at least to the header's end.
        allocation.header().base = unsafe { allocation.0.add(1) }.cast();
        allocation.into_block()
    }

    pub(super) fn adopting(bytes: Bytes) -> Self {
        let mut allocation = Allocation::pooled(0);
        // Moving a `Bytes` does not move what it points to.
        allocation.header().base = NonNull::from(&*bytes).cast();
        allocation.header().adopted = Some(bytes);
        allocation.into_block()
    }

    #[inline(always)]
    pub(super) fn into_raw(self) -> NonNull<u8> {
        ManuallyDrop::new(self).0.cast()
    }

    /// # Safety
    /// `raw` comes from `into_raw`, and the result is dropped only in place of that reference.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: NonNull<u8>) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(raw.cast()))
    }

    #[inline(always)]
    pub(super) fn base(&self) -> NonNull<u8> {
        self.header().base
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this reference keeps the header alive.
        unsafe { self.0.as_ref() }
    }

    /// Of a block that has adopted nothing.
    #[inline]
    pub(super) fn memory(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.base(), self.header().capacity)
    }

    pub(super) fn adopted(&self) -> Option<&Bytes> {
        self.header().adopted.as_ref()
    }

    /// Makes clones and drops of this block cheap on this thread, until the credit is dropped.
    #[inline]
    pub(super) fn credit(&self) -> Credit {
        self.retain(CREDIT);
        Credit { outer: (CREDITED.replace(self.0.as_ptr()), BALANCE.replace(CREDIT)) }
    }

    #[inline]
    fn retain(&self, count: usize) {
        // Relaxed: holding a reference already gives access to everything in the block.
        if self.header().references.fetch_add(count, Relaxed) > isize::MAX as usize {
            // Only forgotten frames get here. Wrapping round would free memory that is in use.
            std::process::abort();
        }
    }
}

thread_local! {
    /// The block, if any, of which this thread owns `BALANCE` references: always at least one.
    static CREDITED: Cell<*mut Header> = const { Cell::new(ptr::null_mut()) };
    static BALANCE: Cell<usize> = const { Cell::new(0) };
}

// These use `replace`, because `LocalKey::set` is not inlined into other crates.
impl Clone for Block {
    #[inline]
    fn clone(&self) -> Self {
        if CREDITED.get() == self.0.as_ptr() && BALANCE.get() > 1 {
            BALANCE.replace(BALANCE.get() - 1);
        } else {
            rarely();
            self.retain(1);
        }
        Self(self.0)
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if CREDITED.get() == self.0.as_ptr() {
            BALANCE.replace(BALANCE.get() + 1);
        } else {
            // SAFETY: this gives up the one reference that `self` is.
            unsafe { release(self.0, 1) };
        }
    }
}

/// # Safety
/// The caller owns `count` references to `header`, at least one, and gives them up.
#[inline(never)]
unsafe fn release(header: NonNull<Header>, count: usize) {
    // SAFETY: the caller's references keep the header alive up to the subtraction.
    let references = unsafe { &(*header.as_ptr()).references };
    // The only owner can skip the subtraction, since nobody else can add to the count. Either
    // Acquire pairs with the others' Release, so that every use of the bytes precedes their reuse.
    if references.load(Acquire) == count || references.fetch_sub(count, AcqRel) == count {
        let mut allocation = Allocation(header);
        allocation.header().adopted = None;
        pool::give(allocation);
    }
}

/// Hands out the memory of one block in small pieces, each with a reference that keeps it alive.
/// The references are paid for in advance, so the count is left to the threads that drop them.
pub(crate) struct Arena {
    block: Block,
    used: usize,
    prepaid: usize,
}

impl Arena {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let block = Block::new(capacity);
        // Every piece takes a byte at least.
        let prepaid = block.memory().len();
        block.retain(prepaid);
        Self { block, used: 0, prepaid }
    }

    /// Uninitialised memory that nothing else uses, if there is still room.
    #[inline]
    pub(crate) fn carve(&mut self, layout: Layout) -> Option<(NonNull<u8>, Block)> {
        let memory = self.block.memory();
        let base = memory.addr().get();
        let start = (base + self.used).checked_next_multiple_of(layout.align())? - base;
        self.used = start.checked_add(layout.size().max(1)).filter(|&end| end <= memory.len())?;
        self.prepaid -= 1;
        // SAFETY: `start` is inside the block.
        Some((unsafe { memory.cast::<u8>().add(start) }, Block(self.block.0)))
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // Relaxed: `block` is one reference more, and its release comes after this.
        self.block.header().references.fetch_sub(self.prepaid, Relaxed);
    }
}

/// Gathers references to one block after another, to give each block's up with one atomic.
#[derive(Debug, Default)]
pub(crate) struct Spent(Option<(NonNull<Header>, usize)>);

impl Spent {
    /// Keeps `block` alive until the next call at least.
    #[inline]
    pub(crate) fn add(&mut self, block: Block) {
        let header = ManuallyDrop::new(block).0;
        match &mut self.0 {
            Some((last, count)) if *last == header => *count += 1,
            _ => *self = Self(Some((header, 1))),
        }
    }
}

impl Drop for Spent {
    fn drop(&mut self) {
        if let Some((header, count)) = self.0 {
            // SAFETY: `add` has taken over that many references.
            unsafe { release(header, count) };
        }
    }
}

/// See [`Block::credit`]. Credits nest. Dropping them out of order, or not at all, is still sound:
/// each pair of block and balance is owned either by the thread-locals or by one credit.
pub(crate) struct Credit {
    outer: (*mut Header, usize),
}

impl Drop for Credit {
    fn drop(&mut self) {
        let (header, balance) = (CREDITED.replace(self.outer.0), BALANCE.replace(self.outer.1));
        if let Some(header) = NonNull::new(header) {
            // SAFETY: the thread-locals owned these references, and have just let go of them.
            unsafe { release(header, balance) };
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::model;

    /// Stands for a block's bytes, which every holder may read and the last one reuses.
    struct Memory(Arc<UnsafeCell<()>>);

    // SAFETY: loom fails the model if two threads race on the cell.
    unsafe impl Send for Memory {}

    impl AsRef<[u8]> for Memory {
        fn as_ref(&self) -> &[u8] {
            &[]
        }
    }

    impl Drop for Memory {
        fn drop(&mut self) {
            self.0.with_mut(|_| ());
        }
    }

    #[test]
    fn every_use_of_a_block_comes_before_its_reuse() {
        model(|| {
            let cell = Arc::new(UnsafeCell::new(()));
            let block = Block::adopting(Bytes::from_owner(Memory(Arc::clone(&cell))));
            let readers = [block.clone(), block].map(|block| {
                let cell = Arc::clone(&cell);
                thread::spawn(move || {
                    cell.with(|_| ());
                    drop(block);
                })
            });
            readers.into_iter().for_each(|reader| reader.join().unwrap());
        });
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// A block, and bytes that are unique once it has been released.
    fn watched() -> (Block, Bytes) {
        let bytes = Bytes::from(b"watched".to_vec());
        (Block::adopting(bytes.clone()), bytes)
    }

    fn references(block: &Block) -> usize {
        block.header().references.load(Relaxed)
    }

    #[test]
    fn the_last_reference_releases_the_block() {
        let (block, bytes) = watched();
        let clone = block.clone();
        drop(block);
        assert_eq!(clone.adopted(), Some(&bytes));
        assert!(!bytes.is_unique());
        drop(clone);
        assert!(bytes.is_unique());
    }

    #[test]
    fn a_credit_spares_the_shared_count_of_its_own_block_alone() {
        let (credited, other) = (Block::new(1), Block::new(1));
        let credit = credited.credit();
        let kept = (credited.clone(), other.clone());
        drop((credited.clone(), other.clone()));
        assert_eq!((references(&credited), references(&other)), (1 + CREDIT, 2));
        drop(credit);
        assert_eq!((references(&kept.0), references(&kept.1)), (2, 2));
    }

    #[test]
    fn a_credit_keeps_its_last_reference() {
        let (block, bytes) = watched();
        let credit = block.credit();
        let clones = vec![block; CREDIT + 2];
        thread::spawn(|| drop(clones)).join().unwrap();
        assert!(!bytes.is_unique());
        drop(credit);
        assert!(bytes.is_unique());
    }

    #[test]
    fn the_end_of_a_nested_credit_restores_the_outer_one() {
        let (outer, inner) = (Block::new(1), Block::new(1));
        let credit = outer.credit();
        drop(inner.credit());
        let clone = outer.clone();
        assert_eq!((references(&outer), references(&inner)), (1 + CREDIT, 1));
        drop(credit);
        assert_eq!(references(&clone), 2);
    }

    #[test]
    fn an_arena_hands_out_disjoint_pieces_and_keeps_only_their_references() {
        let mut arena = Arena::with_capacity(64);
        let mut carve = |size, align| arena.carve(Layout::from_size_align(size, align).unwrap());
        let pieces = [carve(0, 1), carve(3, 1), carve(8, 8), carve(49, 1), carve(48, 1)];
        let base = arena.block.memory().addr().get();
        let starts = pieces.each_ref().map(|piece| Some(piece.as_ref()?.0.addr().get() - base));
        assert_eq!(starts, [Some(0), Some(1), Some(8), None, Some(16)]);
        drop(arena);
        assert_eq!(references(&pieces[0].as_ref().unwrap().1), 4);
    }
}
