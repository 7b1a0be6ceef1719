//! Counts a channel's output across threads, from the moment that a write is accepted.

use crate::error::{ErrorKind, Result};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};

/// Shares a word with the count, so that a write is either counted before a close or refused.
const CLOSED: usize = 1 << (usize::BITS - 1);

#[derive(Default)]
pub(crate) struct Ledger {
    /// The weight of accepted writes that are still in the task queue.
    queued: AtomicUsize,
    /// The loop's last word on its outbound buffer: the memory, and the side of the watermarks.
    buffered: AtomicUsize,
    unwritable: AtomicBool,
}

pub(crate) fn over_cap(limit: usize) -> ErrorKind {
    ErrorKind::Full { what: "bytes of unsent output", limit }
}

impl Ledger {
    /// Counts a write that is about to be queued, if it may be.
    pub(crate) fn reserve(&self, weight: usize, cap: usize) -> Result<()> {
        let add = |queued| self.fits(queued, weight, cap).then(|| queued + weight);
        // Acquire pairs with `release`: a weight that has left `queued` is seen in `buffered`.
        match self.queued.fetch_update(Relaxed, Acquire, add) {
            Ok(_) => Ok(()),
            Err(CLOSED..) => Err(ErrorKind::Closed.into()),
            Err(_) => Err(over_cap(cap).into()),
        }
    }

    /// Whether a write could be made with no other before it. For the loop's own thread.
    pub(crate) fn admits_at_once(&self, weight: usize, cap: usize) -> bool {
        self.queued.load(Relaxed) == 0 && self.fits(0, weight, cap)
    }

    fn fits(&self, queued: usize, weight: usize, cap: usize) -> bool {
        queued.saturating_add(weight).saturating_add(self.buffered.load(Relaxed))
            <= cap.min(CLOSED - 1)
    }

    /// Follows the `publish` that took the write into account.
    pub(crate) fn release(&self, weight: usize) {
        self.queued.fetch_sub(weight, Release);
    }

    pub(crate) fn publish(&self, buffered: usize, writable: bool) {
        self.buffered.store(buffered, Relaxed);
        self.unwritable.store(!writable, Relaxed);
    }

    pub(crate) fn close(&self) {
        self.queued.fetch_or(CLOSED, Relaxed);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queued.load(Relaxed) >= CLOSED
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued.load(Relaxed) & !CLOSED
    }

    pub(crate) fn is_writable(&self, high_watermark: usize) -> bool {
        self.fits(self.queued.load(Acquire), 0, high_watermark) && !self.unwritable.load(Relaxed)
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::model;

    fn reserve_on_a_thread(ledger: &Arc<Ledger>) -> thread::JoinHandle<bool> {
        let ledger = Arc::clone(ledger);
        thread::spawn(move || ledger.reserve(60, 100).is_ok())
    }

    #[test]
    fn the_cap_holds_while_a_write_moves_from_the_queue_to_the_buffer() {
        model(|| {
            let ledger = Arc::new(Ledger::default());
            ledger.reserve(60, 100).unwrap();
            let writer = reserve_on_a_thread(&ledger);
            ledger.publish(60, true);
            ledger.release(60);
            assert!(!writer.join().unwrap());
        });
    }

    #[test]
    fn a_channel_stays_unwritable_while_a_write_moves_from_the_queue_to_the_buffer() {
        model(|| {
            let ledger = Arc::new(Ledger::default());
            ledger.reserve(60, 100).unwrap();
            let asker = Arc::clone(&ledger);
            let asker = thread::spawn(move || asker.is_writable(50));
            ledger.publish(60, false);
            ledger.release(60);
            assert!(!asker.join().unwrap());
        });
    }

    #[test]
    fn a_closing_channel_knows_of_every_accepted_write() {
        model(|| {
            let ledger = Arc::new(Ledger::default());
            let writer = reserve_on_a_thread(&ledger);
            ledger.close();
            let awaited = ledger.queued();
            assert_eq!(writer.join().unwrap(), awaited == 60);
        });
    }
}
