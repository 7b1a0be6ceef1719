//! The intrusive MPSC task queue.
//!
//! A task and its link are one node. Producers push onto a stack with one compare-and-swap; the
//! consumer takes the whole stack and reverses it. So there is no half-linked node, and a stalled
//! producer holds nobody up. Each thread cuts its nodes from a small arena, because freeing another
//! thread's allocation costs more than all the rest.
//!
//! The stack's head doubles as the wake-up flag and the shutdown flag. Because all three are one
//! word, a push cannot slip between "the queue is empty" and "I am asleep", nor past a close.

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;

use std::alloc::Layout;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicUsize;

use crate::buffer::{Arena, Block, Spent};
use crate::sync::atomic::AtomicPtr;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::per_thread;

// Heads that are not nodes. Nodes are aligned to a pointer, so none has such an address.
const EMPTY: usize = 0;
const ASLEEP: usize = 1;
const CLOSED: usize = 2;

/// Small, because one task that waits keeps all of its arena.
const ARENA_SIZE: usize = 2048;

per_thread! {
    static ARENA: RefCell<Option<Arena>> = const { RefCell::new(None) };
}

/// Tasks on their way to a consumer, which runs each with a `&C`.
#[derive(Debug)]
#[repr(align(128))] // Its neighbours would be dragged from core to core with it.
pub struct Queue<C> {
    head: AtomicPtr<Link<C>>,
    /// Of the stack. It is counted without a second atomic instruction, so producers that race can
    /// spoil it, until the next stack begins.
    depth: AtomicUsize,
}

/// What a successful push found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Consumer {
    /// It will look at the queue again before it sleeps.
    Awake,
    /// This producer, and no other, has to wake it.
    Asleep,
}

struct Link<C> {
    next: *mut Link<C>,
    /// Holds the node's own memory.
    memory: Block,
    /// Runs the node's task if there is a context, and else drops it.
    finish: unsafe fn(NonNull<Link<C>>, Option<&C>),
}

#[repr(C)]
struct Node<C, T, F> {
    link: ManuallyDrop<Link<C>>,
    task: (T, F),
}

/// # Safety
/// `link` must head a `Node<C, T, F>` whose task the caller owns and never uses again.
unsafe fn finish<C, T, F: FnOnce(T, &C)>(link: NonNull<Link<C>>, context: Option<&C>) {
    // SAFETY: `repr(C)` puts the link at the node's address; the rest is the caller's promise.
    let (payload, run) = unsafe { link.cast::<Node<C, T, F>>().read() }.task;
    if let Some(context) = context {
        run(payload, context);
    }
}

#[inline]
fn allocate(layout: Layout) -> (NonNull<u8>, Block) {
    let carved = ARENA.try_with(|arena| arena.borrow_mut().as_mut()?.carve(layout));
    carved.ok().flatten().unwrap_or_else(|| allocate_in_new_arena(layout))
}

#[cold]
fn allocate_in_new_arena(layout: Layout) -> (NonNull<u8>, Block) {
    let mut arena = Arena::with_capacity(ARENA_SIZE.max(layout.size() + layout.align()));
    let carved = arena.carve(layout).expect("the arena was made to fit");
    if layout.size() < ARENA_SIZE / 2 {
        // A thread that is exiting keeps none.
        _ = ARENA.try_with(|current| current.replace(Some(arena)));
    }
    carved
}

fn marker<C>(value: usize) -> *mut Link<C> {
    ptr::without_provenance_mut(value)
}

/// The stack under `head`, or null if `head` is a marker.
fn nodes<C>(head: *mut Link<C>) -> *mut Link<C> {
    if head.addr() > CLOSED { head } else { ptr::null_mut() }
}

impl<C> Default for Queue<C> {
    fn default() -> Self {
        Self { head: AtomicPtr::new(marker(EMPTY)), depth: AtomicUsize::new(0) }
    }
}

impl<C> Queue<C> {
    /// Queues `run(payload, context)`. A closed queue hands the payload back.
    pub fn push<T, F>(&self, payload: T, run: F) -> Result<Consumer, T>
    where
        T: Send + 'static,
        F: FnOnce(T, &C) + Send + 'static,
    {
        let (place, memory) = allocate(Layout::new::<Node<C, T, F>>());
        let link =
            ManuallyDrop::new(Link { next: ptr::null_mut(), memory, finish: finish::<C, T, F> });
        let node = place.cast::<Node<C, T, F>>().as_ptr();
        // SAFETY: the place has a node's layout, and nothing else uses it.
        unsafe { node.write(Node { link, task: (payload, run) }) };
        // Release pairs with the Acquire in `take` and `close`, and publishes the node. Every write
        // to `head` is a read-modify-write, so that Acquire also sees all the nodes beneath.
        let pushed = self.head.fetch_update(Release, Relaxed, |head| {
            // SAFETY: until the swap succeeds, no other thread knows of `node`.
            unsafe { (*node.cast::<Link<C>>()).next = nodes(head) };
            (head.addr() != CLOSED).then_some(node.cast())
        });
        let beneath = if pushed.is_ok_and(|head| head.addr() > CLOSED) {
            self.depth.load(Relaxed)
        } else {
            0
        };
        self.depth.store(beneath + 1, Relaxed);
        match pushed.map(<*mut _>::addr) {
            Ok(ASLEEP) => Ok(Consumer::Asleep),
            Ok(_) => Ok(Consumer::Awake),
            Err(_) => {
                // SAFETY: the node was never published, so it is still ours.
                let Node { link, task: (payload, _) } = unsafe { node.read() };
                drop(ManuallyDrop::into_inner(link));
                Err(payload)
            }
        }
    }

    /// Whether [`take`](Self::take) would find a task.
    pub fn has_tasks(&self) -> bool {
        !nodes(self.head.load(Relaxed)).is_null()
    }

    /// About how many tasks [`take`](Self::take) would find.
    pub fn estimated_len(&self) -> usize {
        if self.has_tasks() { self.depth.load(Relaxed) } else { 0 }
    }

    /// Takes all queued tasks.
    pub fn take(&self) -> Batch<C> {
        let empty = |head| (!nodes(head).is_null()).then_some(marker(EMPTY));
        let stack = self.head.fetch_update(Acquire, Relaxed, empty).unwrap_or(marker(EMPTY));
        // SAFETY: the swap made the stack ours.
        unsafe { Batch::reversing(stack) }
    }

    /// Refuses all further pushes, and takes the tasks that got in.
    pub fn close(&self) -> Batch<C> {
        let stack = self.head.swap(marker(CLOSED), Acquire);
        // SAFETY: the swap made the stack ours.
        unsafe { Batch::reversing(stack) }
    }

    /// Announces that the consumer is about to sleep. It must not if this returns false.
    pub fn try_sleep(&self) -> bool {
        let swapped = self.head.compare_exchange(marker(EMPTY), marker(ASLEEP), Relaxed, Relaxed);
        swapped.is_ok() || swapped == Err(marker(ASLEEP))
    }

    /// Spares producers the wake-up call from now on.
    pub fn woke(&self) {
        _ = self.head.compare_exchange(marker(ASLEEP), marker(EMPTY), Relaxed, Relaxed);
    }
}

impl<C> Drop for Queue<C> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Tasks taken off a queue, oldest first. Those that are not run are dropped.
#[derive(Debug)]
pub struct Batch<C> {
    first: *mut Link<C>,
    len: usize,
    spent: Spent,
}

impl<C> Default for Batch<C> {
    fn default() -> Self {
        Self { first: ptr::null_mut(), len: 0, spent: Spent::default() }
    }
}

impl<C> Batch<C> {
    /// # Safety
    /// `stack` must be a marker, or the top of a stack that the caller owns.
    unsafe fn reversing(stack: *mut Link<C>) -> Self {
        let (mut batch, mut rest) = (Self::default(), nodes(stack));
        while !rest.is_null() {
            // SAFETY: `rest` is a node of that stack.
            let below = unsafe { ptr::replace(&raw mut (*rest).next, batch.first) };
            (batch.first, rest) = (rest, below);
            batch.len += 1;
        }
        batch
    }

    /// How many tasks are left.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether every task has been run.
    pub fn is_empty(&self) -> bool {
        self.first.is_null()
    }

    /// Runs the oldest task. Returns false if there was none.
    pub fn run_next(&mut self, context: &C) -> bool {
        self.finish_next(Some(context))
    }

    fn finish_next(&mut self, context: Option<&C>) -> bool {
        let Some(link) = NonNull::new(self.first) else { return false };
        self.len -= 1;
        // SAFETY: the batch owns its nodes, and `push` paired each with its own `finish`. The node
        // is unlinked first, so a task that panics is not finished twice, and `spent` keeps it
        // alive.
        unsafe {
            let Link { next, memory, finish } = link.read();
            self.first = next;
            self.spent.add(memory);
            finish(link, context);
        }
        true
    }
}

impl<C> Drop for Batch<C> {
    fn drop(&mut self) {
        while self.finish_next(None) {}
    }
}
