//! What a loop counts as it runs, for any thread to read.

use std::ops::Add;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{EventLoop, EventLoopGroup, LocalLoop};

/// In nanoseconds. Long enough for a scraper to see a peak.
const LAG_HELD_FOR: u64 = 10_000_000_000;

/// A reading of one loop's figures, or of a group's.
///
#[doc = include_str!("../../docs/metrics.md")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Channels that are connecting, open or closing, those on UDP included.
    pub channels: u64,
    /// Tasks that wait, handles' operations included. Threads that queue some at the same moment
    /// can make it inexact, until the loop next takes them.
    pub queued_tasks: u64,
    /// Timers as of the end of the last turn, the library's own included.
    pub timers: u64,
    /// How often it has woken after it had nothing to do.
    pub wakeups: u64,
    /// The time that it has spent outside its waits.
    pub busy: Duration,
    /// How long an event may have had to wait: the longest turn, the running one included. A peak
    /// stands for ten seconds, unless a higher one comes.
    pub lag: Duration,
    /// Bytes that have been read from sockets.
    pub bytes_read: u64,
    /// Bytes that sockets have taken.
    pub bytes_written: u64,
    /// Bytes that have been flushed, and that sockets have yet to take.
    pub pending_bytes: u64,
    /// Channels that have closed.
    pub closes: CloseCounts,
}

/// Closed channels, by their [`CloseReason`](crate::CloseReason).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseCounts {
    /// This side closed them.
    pub requested: u64,
    /// The peer ended its output.
    pub peer_closed: u64,
    /// The loop shut down.
    pub shutdown: u64,
    /// An error.
    pub failed: u64,
}

/// Only the loop's thread changes it, so a change needs no atomic instruction.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub(crate) fn subtract(&self, amount: u64) {
        self.set(self.get().wrapping_sub(amount));
    }

    #[inline]
    pub(super) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Times are the loop's nanoseconds.
#[derive(Default)]
#[repr(align(128))] // Producers read its neighbours.
pub(crate) struct Counters {
    pub bytes_read: Counter,
    pub bytes_written: Counter,
    pub pending_bytes: Counter,
    /// Those that have been taken off the queue, and have not run.
    pub(super) tasks_in_hand: Counter,
    pub(super) channels: Counter,
    pub(super) timers: Counter,
    pub(super) wakeups: Counter,
    /// One more than the start of the running turn, and zero between turns.
    turn_since: Counter,
    busy: Counter,
    longest_turn: Counter,
    longest_turn_ended: Counter,
    pub closed_on_request: Counter,
    pub closed_by_peer: Counter,
    pub closed_by_shutdown: Counter,
    pub closed_by_failure: Counter,
}

impl Counters {
    #[inline]
    pub(super) fn begin_turn(&self, now: u64) {
        self.turn_since.set(now.saturating_add(1));
    }

    #[inline]
    pub(super) fn end_turn(&self, began: u64, now: u64) {
        let took = now - began;
        self.turn_since.set(0);
        self.busy.add(took);
        if took >= self.held_lag(now) {
            self.longest_turn.set(took);
            self.longest_turn_ended.set(now);
        }
    }

    #[inline]
    fn held_lag(&self, now: u64) -> u64 {
        let age = now.saturating_sub(self.longest_turn_ended.get());
        if age <= LAG_HELD_FOR { self.longest_turn.get() } else { 0 }
    }
}

impl LocalLoop {
    #[inline]
    pub(crate) fn counters(&self) -> &Counters {
        &self.handle().0.counters
    }
}

impl EventLoop {
    /// The loop's figures now. This takes no lock and does not involve the loop, so it also works
    /// on one that is blocked.
    pub fn metrics(&self) -> Metrics {
        let (counters, now) = (&self.0.counters, self.0.clock.now());
        let running = counters.turn_since.get().checked_sub(1);
        Metrics {
            channels: counters.channels.get(),
            queued_tasks: counters.tasks_in_hand.get() + self.0.queue.estimated_len() as u64,
            timers: counters.timers.get(),
            wakeups: counters.wakeups.get(),
            busy: Duration::from_nanos(counters.busy.get()),
            lag: Duration::from_nanos(
                counters.held_lag(now).max(running.map_or(0, |since| now.saturating_sub(since))),
            ),
            bytes_read: counters.bytes_read.get(),
            bytes_written: counters.bytes_written.get(),
            pending_bytes: counters.pending_bytes.get(),
            closes: CloseCounts {
                requested: counters.closed_on_request.get(),
                peer_closed: counters.closed_by_peer.get(),
                shutdown: counters.closed_by_shutdown.get(),
                failed: counters.closed_by_failure.get(),
            },
        }
    }
}

impl EventLoopGroup {
    /// The sum of its loops' [figures](EventLoop::metrics), with the worst lag among them.
    pub fn metrics(&self) -> Metrics {
        self.loops().iter().map(EventLoop::metrics).fold(Metrics::default(), Add::add)
    }
}

/// Sums all but `lag`, of which it keeps the worse.
impl Add for Metrics {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (ours, theirs) = (self.closes, other.closes);
        Self {
            channels: self.channels + other.channels,
            queued_tasks: self.queued_tasks + other.queued_tasks,
            timers: self.timers + other.timers,
            wakeups: self.wakeups + other.wakeups,
            busy: self.busy + other.busy,
            lag: self.lag.max(other.lag),
            bytes_read: self.bytes_read + other.bytes_read,
            bytes_written: self.bytes_written + other.bytes_written,
            pending_bytes: self.pending_bytes + other.pending_bytes,
            closes: CloseCounts {
                requested: ours.requested + theirs.requested,
                peer_closed: ours.peer_closed + theirs.peer_closed,
                shutdown: ours.shutdown + theirs.shutdown,
                failed: ours.failed + theirs.failed,
            },
        }
    }
}
