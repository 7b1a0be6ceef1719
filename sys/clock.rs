//! The cheapest clock that the system has.

use nix::time::{ClockId, clock_gettime};

/// Each counts as the standard library's `Instant` does.
#[cfg(coarse_clock = "coarse")]
const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
#[cfg(coarse_clock = "approx")]
const CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW_APPROX;
#[cfg(coarse_clock = "none")]
const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;

/// Nanoseconds since some moment, behind by up to a scheduler's tick: 10 ms at most.
#[inline]
pub(crate) fn coarse() -> u64 {
    let now = clock_gettime(ClockId::from_raw(CLOCK));
    now.map_or(0, |now| now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64)
}
