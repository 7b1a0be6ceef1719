//! The one interface between the event loop and the kernel's readiness queue.

use std::io;
use std::ops::{BitAnd, BitOr};
use std::os::fd::RawFd;
use std::task::Waker;
use std::time::Instant;

/// The directions in which a descriptor is watched. Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    read: bool,
    write: bool,
}

impl Interest {
    /// Neither direction. The descriptor is out of the poll set, so not even a hang-up is seen.
    pub const NONE: Self = Self::new(false, false);
    /// Input, its end, or an error.
    pub const READ: Self = Self::new(true, false);
    /// Room for output, or an error.
    pub const WRITE: Self = Self::new(false, true);

    pub(crate) const fn new(read: bool, write: bool) -> Self {
        Self { read, write }
    }

    /// Whether this includes [`READ`](Self::READ).
    pub const fn reads(self) -> bool {
        self.read
    }

    /// Whether this includes [`WRITE`](Self::WRITE).
    pub const fn writes(self) -> bool {
        self.write
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::new(self.read || other.read, self.write || other.write)
    }
}

impl BitAnd for Interest {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::new(self.read && other.read, self.write && other.write)
    }
}

/// The directions in which one descriptor is worth a try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub token: u64,
    pub ready: Interest,
    /// The errno with which a change that was held back has failed. No more events will come.
    pub failure: Option<i32>,
}

impl Event {
    pub(crate) fn new(token: u64, ready: Interest) -> Self {
        Self { token, ready, failure: None }
    }
}

pub(super) const EVENTS_PER_WAIT: usize = 1024;

/// How long [`Poller::wait`] may sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    No,
    Until(Instant),
    Forever,
}

/// Whether a wait had a reason to end, its events aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wakeup {
    /// A deadline, the waker or a signal.
    Explained,
    Unexplained,
}

/// A level-triggered readiness queue.
///
/// - A descriptor is reported by every wait while it is ready, at most once a wait. When more are
///   ready than one wait returns, they take turns.
/// - Readiness is a hint. The call that it invites may still block.
/// - A hang-up or an error counts as readiness in the watched directions, and the read or write
///   that follows tells which it was. An event may name a direction that is not watched.
/// - A descriptor whose interest is [`Interest::NONE`] is never reported.
/// - A back end may hold changes back until the next wait. It then reports one that fails in an
///   event, and forgets those for a descriptor whose interest has since become `NONE`.
/// - A native poller is also `AsFd`. From `hand_over` to the next call, that descriptor is
///   readable while `wait` would not sleep.
pub(crate) trait Poller {
    /// Changes the interest in `fd` from `old`, which the caller tracks, to a different `new`.
    ///
    /// The interest must be `NONE` before `fd` is closed. The two highest tokens are reserved.
    fn watch(&mut self, fd: RawFd, token: u64, old: Interest, new: Interest) -> io::Result<()>;

    /// Puts what is ready into the empty `events`, sleeping if nothing is.
    ///
    /// Deadlines are kept to well under a millisecond. The call may return before one, after a
    /// signal for instance, but not so as to make a caller that tries again spin.
    fn wait(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<Wakeup>;

    /// Leaves the waiting to an outer loop: applies all changes, and makes the poller's own
    /// descriptor readable by `deadline`.
    fn hand_over(&mut self, deadline: Option<Instant>) -> io::Result<()>;

    /// Ends the current wait, or else the next, from any thread. Wakes may be merged.
    ///
    /// The waker owns what it writes to, so it is safe to use after the poller is gone.
    fn waker(&self) -> Waker;

    /// Replaces the kernel's queue by one that watches nothing. Wakers stay valid, and a failure
    /// leaves the old queue in place.
    fn rebuild(&mut self) -> io::Result<()>;
}
