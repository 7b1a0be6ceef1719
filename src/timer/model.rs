//! The model that the seeded test and the fuzz target share.

use super::Timers;
use crate::slab::Key;

/// Timers beside a sorted list. Each method panics if the two disagree.
///
/// A timer's name is the number of timers that were set before it.
#[derive(Debug, Default)]
pub struct CheckedTimers {
    timers: Timers<usize>,
    now: u64,
    /// Each name's key, and whether it has been cancelled.
    issued: Vec<(Key, bool)>,
    /// Deadlines and names, in the order in which they have to expire.
    waiting: Vec<(u64, usize)>,
}

impl CheckedTimers {
    /// The time on the model's clock.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Sets a new timer.
    pub fn set(&mut self, deadline: u64) {
        let name = self.issued.len();
        self.issued.push((self.timers.insert(deadline, name), false));
        self.wait(name, deadline);
        self.check(name);
    }

    /// Cancels the timer that `choice` picks, which may have expired or be gone already.
    pub fn cancel(&mut self, choice: usize) {
        let Some(name) = choice.checked_rem(self.issued.len()) else { return };
        let (key, cancelled) = &mut self.issued[name];
        assert_eq!(self.timers.remove(*key), (!*cancelled).then_some(name));
        *cancelled = true;
        self.stop_waiting(name);
        self.check(name);
    }

    /// Moves the timer that `choice` picks, which may have expired or be gone already.
    pub fn reset(&mut self, choice: usize, deadline: u64) {
        let Some(name) = choice.checked_rem(self.issued.len()) else { return };
        let (key, cancelled) = self.issued[name];
        assert_eq!(self.timers.reset(key, deadline), !cancelled);
        if !cancelled {
            self.stop_waiting(name);
            self.wait(name, deadline);
        }
        self.check(name);
    }

    /// Moves the clock, and expires up to `most` of the timers that are then due.
    pub fn advance(&mut self, nanos: u64, most: usize) {
        self.now = self.now.saturating_add(nanos);
        for _ in 0..most {
            let due = self.waiting.first().copied().filter(|&(deadline, _)| deadline <= self.now);
            let expected = due.map(|(deadline, name)| (self.issued[name].0, deadline));
            assert_eq!(self.timers.expire(self.now), expected);
            let Some((_, name)) = due else {
                let next = self.timers.next_deadline();
                assert!(next.is_none_or(|next| next > self.now), "it would spin");
                return self.check_next_deadline();
            };
            self.stop_waiting(name);
            self.check(name);
        }
    }

    /// Wakes when the timers ask for it, as a loop does, until none is waiting.
    pub fn finish(mut self) {
        while let Some(next) = self.timers.next_deadline() {
            self.advance(next.saturating_sub(self.now), usize::MAX);
        }
        let kept = self.issued.iter().filter(|(_, cancelled)| !cancelled);
        assert_eq!(self.timers.keys().len(), kept.count());
    }

    fn wait(&mut self, name: usize, deadline: u64) {
        let after_equals = self.waiting.partition_point(|&(other, _)| other <= deadline);
        self.waiting.insert(after_equals, (deadline, name));
    }

    fn stop_waiting(&mut self, name: usize) {
        self.waiting.retain(|&(_, other)| other != name);
    }

    fn check(&mut self, name: usize) {
        let (key, cancelled) = self.issued[name];
        assert_eq!(self.timers.get_mut(key).copied(), (!cancelled).then_some(name));
        let waits = self.waiting.iter().any(|&(_, other)| other == name);
        assert_eq!(self.timers.is_waiting(key), waits);
        self.check_next_deadline();
    }

    fn check_next_deadline(&self) {
        let earliest = self.waiting.first().map(|&(deadline, _)| deadline);
        assert_eq!(self.timers.next_deadline().is_some(), earliest.is_some());
        assert!(self.timers.next_deadline() <= earliest, "it would oversleep");
    }
}
