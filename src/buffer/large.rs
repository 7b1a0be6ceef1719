//! Keeps blocks that are too large for the pool, but only for a moment.
//!
//! The allocator gives such memory back to the system, and faulting it in again costs several times
//! as much as the read that fills it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem;

use super::block::Allocation;

const MOST_BYTES: usize = 128 * 1024 * 1024;

struct Stock {
    /// Freed since the last sweep, and before it.
    recent: Vec<Allocation>,
    stale: Vec<Allocation>,
    bytes: usize,
    sweepers: usize,
}

thread_local! {
    static STOCK: RefCell<Stock> = const {
        RefCell::new(Stock { recent: Vec::new(), stale: Vec::new(), bytes: 0, sweepers: 0 })
    };
}

/// Does nothing on a thread that is exiting.
fn with_stock<T>(action: impl FnOnce(&mut Stock) -> T) -> Option<T> {
    STOCK.try_with(|stock| action(&mut stock.borrow_mut())).ok()
}

#[cold]
pub(super) fn take(capacity: usize) -> Option<Allocation> {
    with_stock(|stock| {
        let found = [&mut stock.recent, &mut stock.stale].into_iter().find_map(|free| {
            Some(free.remove(free.iter().rposition(|block| block.capacity() == capacity)?))
        });
        found.inspect(|_| stock.bytes -= capacity)
    })?
}

#[cold]
pub(super) fn give(allocation: Allocation) {
    with_stock(|stock| {
        if stock.sweepers > 0 && stock.bytes + allocation.capacity() <= MOST_BYTES {
            stock.bytes += allocation.capacity();
            stock.recent.push(allocation);
        }
    });
}

/// A thread keeps large blocks only while it has one of these, whose owner has to sweep.
pub(crate) struct Sweeper(PhantomData<*const ()>);

impl Sweeper {
    pub(crate) fn new() -> Self {
        with_stock(|stock| stock.sweepers += 1);
        Self(PhantomData)
    }

    pub(crate) fn has_work(&self) -> bool {
        with_stock(|stock| stock.bytes > 0).unwrap_or(false)
    }

    /// Frees the blocks that have not been used since the sweep before.
    pub(crate) fn sweep(&self) {
        with_stock(|stock| {
            stock.stale = mem::take(&mut stock.recent);
            stock.bytes = stock.stale.iter().map(Allocation::capacity).sum();
        });
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        with_stock(|stock| stock.sweepers -= 1);
        (0..2).for_each(|_| self.sweep());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::block::Block;

    const MIB: usize = 1024 * 1024;

    fn kept() -> usize {
        STOCK.with_borrow(|stock| stock.bytes) / MIB
    }

    #[test]
    fn a_block_is_reused_until_two_sweeps_have_passed_it_by() {
        let sweeper = Sweeper::new();
        let memory = [Block::new(MIB), Block::new(2 * MIB)].map(|block| block.memory());
        sweeper.sweep();
        assert_eq!((Block::new(MIB).memory(), kept()), (memory[0], 2));
        sweeper.sweep();
        assert_eq!((kept(), sweeper.has_work()), (1, true));
        sweeper.sweep();
        assert_eq!((kept(), sweeper.has_work()), (0, false));
    }

    #[test]
    fn only_so_much_is_kept_and_nothing_without_a_sweeper() {
        let sweeper = Sweeper::new();
        drop([(); 5].map(|()| Block::new(32 * MIB)));
        assert_eq!(kept(), 128);
        drop(sweeper);
        drop(Block::new(MIB));
        assert_eq!(kept(), 0);
    }
}
