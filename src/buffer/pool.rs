//! Each thread's stock of free blocks, in power-of-two classes.

use std::cell::RefCell;

use super::block::Allocation;
use super::large;

const SMALLEST: usize = 64;
pub(crate) const LARGEST: usize = 256 * 1024;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

/// What one class may keep. Blocks beyond either limit go back to the allocator.
const BYTES_PER_CLASS: usize = 2 * 1024 * 1024;
const BLOCKS_PER_CLASS: usize = 1024;

struct Class {
    free: Vec<Allocation>,
    /// Grows with each miss, so a thread that only drops frames keeps nothing.
    allowance: usize,
}

thread_local! {
    static POOL: RefCell<[Class; CLASSES]> =
        const { RefCell::new([const { Class { free: Vec::new(), allowance: 0 } }; CLASSES]) };
}

/// The capacity of a block that holds `len` bytes.
pub(super) fn round_up(len: usize) -> usize {
    len.max(SMALLEST).checked_next_power_of_two().unwrap_or(len)
}

#[inline(always)]
pub(super) fn take(capacity: usize) -> Option<Allocation> {
    if capacity > LARGEST {
        return large::take(capacity);
    }
    with_class(capacity, |class| {
        class.free.pop().or_else(|| {
            class.allowance =
                (class.allowance + 1).min(BYTES_PER_CLASS / capacity).min(BLOCKS_PER_CLASS);
            None
        })
    })?
}

#[inline(always)]
pub(super) fn give(allocation: Allocation) {
    if allocation.capacity() > LARGEST {
        return large::give(allocation);
    }
    with_class(allocation.capacity(), |class| {
        if class.free.len() < class.allowance {
            class.free.push(allocation);
        }
    });
}

/// Does nothing on a thread that is exiting.
#[inline(always)]
fn with_class<T>(capacity: usize, action: impl FnOnce(&mut Class) -> T) -> Option<T> {
    let index = (capacity / SMALLEST).trailing_zeros() as usize;
    POOL.try_with(|pool| action(&mut pool.borrow_mut()[index])).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::block::Block;

    fn blocks(capacity: usize, count: usize) -> Vec<Block> {
        (0..count).map(|_| Block::new(capacity)).collect()
    }

    /// Empties the class of `capacity`, and counts what it had.
    fn kept(capacity: usize) -> usize {
        std::iter::from_fn(|| take(capacity)).count()
    }

    #[test]
    fn a_class_keeps_what_its_thread_has_needed_up_to_the_limits() {
        for (capacity, needed, expected) in
            [(64, 2000, 1024), (128, 3, 3), (4096, 600, 512), (256 << 10, 9, 8), (512 << 10, 1, 0)]
        {
            drop(blocks(capacity, needed));
            assert_eq!(kept(capacity), expected, "of {capacity} bytes");
        }
    }

    #[test]
    fn a_thread_that_only_drops_blocks_keeps_none() {
        let foreign = std::thread::spawn(|| blocks(64, 3)).join().unwrap();
        drop(foreign);
        assert_eq!(kept(64), 0);
    }
}
