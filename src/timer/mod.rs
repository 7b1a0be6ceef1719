//! Timers: a wheel holds the far deadlines and feeds a min-heap of the near ones.
//!
//! Most timers are cancelled or moved long before they are due, and the wheel does that in O(1).
//! The heap puts the few that come due in exact order. Time is an argument, in nanoseconds.

mod heap;
#[cfg(any(test, feature = "internals"))]
pub mod model;
#[cfg(test)]
mod tests;
mod wheel;

use heap::Heap;
use wheel::Wheel;

use crate::slab::{Key, Slab};

/// Values that wait for a deadline.
#[derive(Debug)]
pub struct Timers<T> {
    entries: Entries<T>,
    wheel: Wheel,
    heap: Heap,
    next_sequence: u64,
}

type Entries<T> = Slab<Entry<T>>;

#[derive(Debug)]
struct Entry<T> {
    due: Due,
    place: Place,
    value: T,
}

/// Orders timers by deadline, and equal deadlines by when they were set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    deadline: u64,
    sequence: u64,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Wheel(wheel::Links),
    Heap {
        position: u32,
    },
    /// Waits to be given its deadline.
    Undated,
    Expired,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self {
            entries: Slab::default(),
            wheel: Wheel::new(),
            heap: Heap::default(),
            next_sequence: 0,
        }
    }
}

impl<T> Timers<T> {
    /// Sets a timer.
    pub fn insert(&mut self, deadline: u64, value: T) -> Key {
        let key = self.insert_undated(value);
        self.reset(key, deadline);
        key
    }

    /// Sets a timer that does not expire until it has been [reset](Self::reset).
    #[inline]
    pub(crate) fn insert_undated(&mut self, value: T) -> Key {
        let due = Due { deadline: 0, sequence: 0 };
        self.entries.insert(Entry { due, place: Place::Undated, value })
    }

    /// Cancels a timer and frees its entry.
    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.entries.get(key)?;
        self.displace(key.index());
        self.entries.remove(key).map(|entry| entry.value)
    }

    /// Gives a timer, expired or not, a new deadline. Returns false if it has been removed.
    #[inline]
    pub fn reset(&mut self, key: Key, deadline: u64) -> bool {
        let due = self.due(deadline);
        let Some(entry) = self.entries.get_mut(key) else { return false };
        let postponed = due > entry.due;
        entry.due = due;
        // An entry that the wheel reaches too soon is simply placed again then.
        if !(postponed && matches!(entry.place, Place::Wheel(_))) {
            self.displace(key.index());
            self.place(key.index());
        }
        true
    }

    /// When to call [`expire`](Self::expire) next. No timer is due before then. One may be due
    /// only later, if the earliest was cancelled or postponed.
    pub fn next_deadline(&self) -> Option<u64> {
        self.heap.first().map(|due| due.deadline).or_else(|| self.wheel.earliest())
    }

    /// The next timer that is due at `now`, with its deadline. It stays until removed or reset.
    pub fn expire(&mut self, now: u64) -> Option<(Key, u64)> {
        while let Some(mut chain) = self.wheel.take_reached(now) {
            while let Some(index) = chain.pop(&mut self.entries) {
                self.place(index);
            }
        }
        let deadline = self.heap.first().filter(|due| due.deadline <= now)?.deadline;
        let index = self.heap.remove(&mut self.entries, 0);
        Some((self.entries.key_at(index), deadline))
    }

    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    /// Whether the timer has neither expired nor been removed.
    pub(crate) fn is_waiting(&self, key: Key) -> bool {
        self.entries.get(key).is_some_and(|entry| !matches!(entry.place, Place::Expired))
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        self.entries.keys()
    }

    fn due(&mut self, deadline: u64) -> Due {
        self.next_sequence += 1;
        Due { deadline, sequence: self.next_sequence }
    }

    fn place(&mut self, index: u32) {
        if self.wheel.has_reached(self.entries[index].due.deadline) {
            self.heap.push(&mut self.entries, index);
        } else {
            self.wheel.link(&mut self.entries, index);
        }
    }

    #[inline]
    fn displace(&mut self, index: u32) {
        match self.entries[index].place {
            Place::Wheel(links) => self.wheel.unlink(&mut self.entries, links),
            Place::Heap { position } => _ = self.heap.remove(&mut self.entries, position as usize),
            Place::Undated | Place::Expired => {}
        }
    }
}
