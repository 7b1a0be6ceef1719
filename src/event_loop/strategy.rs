//! Whether a loop sleeps or polls at the start of a turn.

use std::time::Duration;

/// What a loop knows when it is about to ask the kernel for events.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outlook {
    /// Whether tasks or output are waiting.
    pub has_work: bool,
    /// For how long turns have found nothing to do. Zero if the last one found something.
    pub idle_for: Duration,
}

/// A [`SelectStrategy`]'s answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select {
    /// Collect what is ready, without sleeping.
    Poll,
    /// Sleep until an event, a task or the nearest timer. With work waiting this too is a poll,
    /// so no strategy can strand a task.
    Sleep,
}

/// Decides, once a turn, how the loop waits. The default always answers [`Select::Sleep`].
pub trait SelectStrategy: 'static {
    /// How to wait this time.
    fn select(&mut self, outlook: Outlook) -> Select;
}

impl<F: FnMut(Outlook) -> Select + 'static> SelectStrategy for F {
    fn select(&mut self, outlook: Outlook) -> Select {
        self(outlook)
    }
}

/// Keeps polling for this long after the last work, which trades CPU time for latency.
#[derive(Clone, Copy, Debug)]
pub struct BusyPoll(pub Duration);

impl SelectStrategy for BusyPoll {
    fn select(&mut self, outlook: Outlook) -> Select {
        if outlook.idle_for < self.0 { Select::Poll } else { Select::Sleep }
    }
}
