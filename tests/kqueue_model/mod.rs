//! `kqueue` and `kevent` for Linux, written from kqueue(2) to test the real back end against.
//!
//! `EDDYLINE_KQUEUE_MODEL=rich` or `spare` compiles this in place of `sys/kqueue/calls.rs`. The
//! spare model has no EVFILT_USER and only timers in milliseconds, like older NetBSD and OpenBSD.
//! Where systems differ, the model does what is hardest on its caller.

pub(super) mod abi;
mod knotes;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use abi::*;
use knotes::Knotes;
use nix::errno::Errno;
use nix::poll::ppoll;
use nix::sys::epoll::{Epoll, EpollCreateFlags};

/// macOS refuses longer waits.
const LONGEST_WAIT_IN_SECONDS: libc::time_t = 100_000_000;

pub(super) struct Queue {
    /// Readable whenever a knote may be active, as a kqueue's descriptor is.
    descriptor: Epoll,
    knotes: Mutex<Knotes>,
}

impl Queue {
    pub(super) fn kqueue() -> nix::Result<Self> {
        let descriptor = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Self { knotes: Mutex::new(Knotes::new(&descriptor)?), descriptor })
    }

    pub(super) fn kevent(
        &self,
        changes: &[kevent],
        events: &mut [kevent],
        timeout: Option<&libc::timespec>,
    ) -> nix::Result<usize> {
        let deadline = timeout.map(deadline).transpose()?;
        let receipts = self.apply(changes, events)?;
        if receipts > 0 || events.is_empty() {
            return Ok(receipts);
        }
        loop {
            let mut knotes = self.knotes.lock().unwrap();
            let (count, mut watched) = (knotes.collect(events), knotes.to_poll());
            drop(knotes);
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if count > 0 || left == Some(Duration::ZERO) {
                return Ok(count);
            }
            ppoll(&mut watched, left.map(Into::into), None)?;
        }
    }

    /// A failure or a receipt that finds no room ends the list there.
    fn apply(&self, changes: &[kevent], events: &mut [kevent]) -> nix::Result<usize> {
        let (mut knotes, mut count) = (self.knotes.lock().unwrap(), 0);
        for change in changes {
            let outcome = knotes.apply(&self.descriptor, change);
            if outcome.is_err() || change.flags & EV_RECEIPT != 0 {
                let Some(receipt) = events.get_mut(count) else { return outcome.map(|()| count) };
                *receipt = kevent {
                    flags: EV_ERROR,
                    data: outcome.err().map_or(0, |errno| errno as i64),
                    ..*change
                };
                count += 1;
            }
        }
        Ok(count)
    }
}

fn deadline(timeout: &libc::timespec) -> nix::Result<Instant> {
    let is_valid = (0..=LONGEST_WAIT_IN_SECONDS).contains(&timeout.tv_sec)
        && (0..1_000_000_000).contains(&timeout.tv_nsec);
    let duration = || Duration::new(timeout.tv_sec as u64, timeout.tv_nsec as u32);
    is_valid.then(|| Instant::now() + duration()).ok_or(Errno::EINVAL)
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.0.as_fd()
    }
}
