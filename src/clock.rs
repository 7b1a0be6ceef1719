//! The seam between a loop and the time.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::sys;

/// Counts nanoseconds from its creation. They saturate after 584 years, which means never.
#[derive(Clone)]
pub(crate) struct Clock {
    epoch: Instant,
    coarse_epoch: u64,
    /// A virtual clock's reading.
    manual: Option<Arc<AtomicU64>>,
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self { epoch: Instant::now(), coarse_epoch: sys::clock::coarse(), manual: None }
    }

    /// A clock that shows whatever is stored in `reading`.
    pub(crate) fn manual(reading: Arc<AtomicU64>) -> Self {
        Self { manual: Some(reading), ..Self::system() }
    }

    pub(crate) fn now(&self) -> u64 {
        match &self.manual {
            None => nanos(self.epoch.elapsed()),
            Some(reading) => reading.load(Relaxed),
        }
    }

    /// Within 10 ms of [`now`](Self::now), and several times cheaper.
    #[inline]
    pub(crate) fn roughly_now(&self) -> u64 {
        match &self.manual {
            None => sys::clock::coarse().saturating_sub(self.coarse_epoch),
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
