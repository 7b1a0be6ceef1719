//! The seam between a loop and the time.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Counts nanoseconds from its creation. They saturate after 584 years, which means never.
#[derive(Clone)]
pub(crate) struct Clock {
    epoch: Instant,
    /// A virtual clock's reading.
    manual: Option<Arc<AtomicU64>>,
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self { epoch: Instant::now(), manual: None }
    }

    /// A clock that shows whatever is stored in `reading`.
    pub(crate) fn manual(reading: Arc<AtomicU64>) -> Self {
        Self { epoch: Instant::now(), manual: Some(reading) }
    }

    pub(crate) fn now(&self) -> u64 {
        match &self.manual {
            None => nanos(self.epoch.elapsed()),
            Some(reading) => reading.load(Relaxed),
        }
    }

    pub(crate) fn after(&self, delay: Duration) -> u64 {
        self.now().saturating_add(nanos(delay))
    }

    /// `None` if the platform's `Instant` does not reach that far.
    pub(crate) fn instant(&self, time: u64) -> Option<Instant> {
        self.epoch.checked_add(Duration::from_nanos(time))
    }
}
