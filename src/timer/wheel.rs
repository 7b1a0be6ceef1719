//! A hierarchical wheel of doubly linked lists, threaded through the timers' slab.
//!
//! Read a tick as digits of six bits. An entry sits on the level of the highest digit in which its
//! tick differs from the cursor, in the slot that this digit names. So all of a level comes before
//! all of the next, and nothing wraps: eight levels cover every `u64` of nanoseconds.

use super::{Entries, Place};

/// A tick is 2^20 ns, about a millisecond.
const TICK_BITS: u32 = 20;
const DIGIT_BITS: u32 = 6;
const SLOTS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (u64::BITS - TICK_BITS).div_ceil(DIGIT_BITS) as usize;
const NONE: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Wheel {
    /// Every deadline in this tick or before it has left the wheel.
    cursor: u64,
    /// A bit for each slot that holds an entry.
    occupied: [u64; LEVELS],
    slots: Box<[Slot; LEVELS * SLOTS_PER_LEVEL]>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    first: u32,
    /// No entry here is due sooner. Sleeping until then, and not merely until the slot begins,
    /// wakes the loop once for a timer and not once for each level.
    earliest: u64,
}

const VACANT: Slot = Slot { first: NONE, earliest: u64::MAX };

#[derive(Clone, Copy, Debug)]
pub(super) struct Links {
    slot: u16,
    previous: u32,
    next: u32,
}

fn tick(time: u64) -> u64 {
    time >> TICK_BITS
}

fn links<T>(entries: &mut Entries<T>, index: u32) -> &mut Links {
    match &mut entries[index].place {
        Place::Wheel(links) => links,
        _ => unreachable!("a slot's list holds only entries of the wheel"),
    }
}

impl Wheel {
    pub(super) fn new() -> Self {
        Self {
            cursor: 0,
            occupied: [0; LEVELS],
            slots: Box::new([VACANT; LEVELS * SLOTS_PER_LEVEL]),
        }
    }

    pub(super) fn has_reached(&self, deadline: u64) -> bool {
        tick(deadline) <= self.cursor
    }

    pub(super) fn earliest(&self) -> Option<u64> {
        self.first_occupied().map(|slot| self.slots[slot].earliest)
    }

    /// Adds an entry whose deadline has not been reached.
    pub(super) fn link<T>(&mut self, entries: &mut Entries<T>, index: u32) {
        let deadline = entries[index].due.deadline;
        let level = (tick(deadline) ^ self.cursor).ilog2() / DIGIT_BITS;
        let digit = (tick(deadline) >> (level * DIGIT_BITS)) as usize % SLOTS_PER_LEVEL;
        let slot = level as usize * SLOTS_PER_LEVEL + digit;

        let Slot { first: next, earliest } = self.slots[slot];
        self.slots[slot] = Slot { first: index, earliest: earliest.min(deadline) };
        self.occupied[level as usize] |= 1 << digit;
        entries[index].place = Place::Wheel(Links { slot: slot as u16, previous: NONE, next });
        if next != NONE {
            links(entries, next).previous = index;
        }
    }

    pub(super) fn unlink<T>(&mut self, entries: &mut Entries<T>, removed: Links) {
        let (slot, Links { previous, next, .. }) = (usize::from(removed.slot), removed);
        if next != NONE {
            links(entries, next).previous = previous;
        }
        match (previous, next) {
            (NONE, NONE) => self.vacate(slot),
            (NONE, _) => self.slots[slot].first = next,
            _ => links(entries, previous).next = next,
        }
    }

    /// Turns the wheel towards `now`, and empties the first slot that has begun by then.
    /// The caller places its entries again, which moves them down a level or out of the wheel.
    pub(super) fn take_reached(&mut self, now: u64) -> Option<Chain> {
        let Some(slot) = self.first_occupied().filter(|&slot| self.start(slot) <= tick(now)) else {
            self.cursor = self.cursor.max(tick(now));
            return None;
        };
        self.cursor = self.start(slot);
        let chain = Chain(self.slots[slot].first);
        self.vacate(slot);
        Some(chain)
    }

    fn vacate(&mut self, slot: usize) {
        self.slots[slot] = VACANT;
        self.occupied[slot / SLOTS_PER_LEVEL] &= !(1 << (slot % SLOTS_PER_LEVEL));
    }

    fn first_occupied(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(level * SLOTS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }

    /// The first tick that `slot` covers.
    fn start(&self, slot: usize) -> u64 {
        let shift = (slot / SLOTS_PER_LEVEL) as u32 * DIGIT_BITS;
        let higher_digits = self.cursor >> (shift + DIGIT_BITS) << DIGIT_BITS;
        (higher_digits | (slot % SLOTS_PER_LEVEL) as u64) << shift
    }
}

/// The entries of a slot that has been emptied.
pub(super) struct Chain(u32);

impl Chain {
    pub(super) fn pop<T>(&mut self, entries: &mut Entries<T>) -> Option<u32> {
        let index = Some(self.0).filter(|&index| index != NONE)?;
        self.0 = links(entries, index).next;
        Some(index)
    }
}
