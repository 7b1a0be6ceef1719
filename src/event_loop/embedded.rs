//! A loop on the caller's thread.

use std::fmt;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::shutdown::TIMEOUT_ON_DROP;
use super::{EventLoop, LocalLoop, LoopBuilder, LoopState, Reactor};
use crate::error::{ErrorKind, Result};
use crate::promise::Completion;

/// An event loop with no thread of its own: the caller runs it, to the end or turn by turn.
///
/// Its [descriptor](AsFd) is readable whenever I/O, a timer or a task is due, so it can live
/// inside another loop: watch the descriptor, level-triggered, and call
/// `turn(Some(Duration::ZERO))` when it is readable. The descriptor never changes.
///
/// While it exists, its thread cannot [`wait`](Completion::wait); use
/// [`run_until`](Self::run_until). Dropping it shuts it down gracefully, which takes up to 15
/// seconds if channels are slow to drain.
///
/// ```
/// let mut embedded = eddyline::EmbeddedLoop::new()?;
/// let thread = embedded.handle().submit(|_| std::thread::current().id())?;
/// assert_eq!(embedded.run_until(thread)?, std::thread::current().id());
/// # Ok::<(), eddyline::Error>(())
/// ```
pub struct EmbeddedLoop {
    reactor: Reactor,
    descriptor: OwnedFd,
}

impl EmbeddedLoop {
    /// A loop with the default settings. [`LoopBuilder::build_embedded`] takes others.
    ///
    /// # Errors
    /// If the system has no descriptors left.
    pub fn new() -> Result<Self> {
        LoopBuilder::default().build_embedded()
    }

    pub(super) fn around(mut reactor: Reactor, descriptor: OwnedFd) -> Result<Self> {
        reactor.prepare_for_outer_wait()?;
        Ok(Self { reactor, descriptor })
    }

    /// The handle for bootstraps and for other threads.
    pub fn handle(&self) -> &EventLoop {
        self.reactor.handle()
    }

    /// Runs one turn, in which it sleeps for at most `timeout`. Returns whether there was work.
    /// A loop that has terminated returns false at once.
    ///
    /// # Errors
    /// If the poller fails.
    pub fn turn(&mut self, timeout: Option<Duration>) -> Result<bool> {
        let limit = timeout.map(|timeout| self.handle().0.clock.after(timeout));
        let worked = self.reactor.turn(limit)?;
        self.reactor.prepare_for_outer_wait()?;
        Ok(worked)
    }

    /// Runs until the loop has been shut down and has terminated.
    ///
    /// # Errors
    /// If the poller fails.
    pub fn run(&mut self) -> Result<()> {
        self.reactor.run()
    }

    /// Runs until `completion` has its result, and returns that.
    ///
    /// # Errors
    /// The result's own, the poller's, or [`ErrorKind::ShutDown`] if the loop terminates first.
    pub fn run_until<T>(&mut self, mut completion: Completion<T>) -> Result<T> {
        let waker = self.handle().0.waker.clone();
        loop {
            if let Poll::Ready(result) =
                Pin::new(&mut completion).poll(&mut Context::from_waker(&waker))
            {
                self.reactor.prepare_for_outer_wait()?;
                return result;
            }
            if self.reactor.is_terminated() {
                return Err(ErrorKind::ShutDown.into());
            }
            self.reactor.turn(None)?;
        }
    }

    /// Calls `action` between turns as if it were a task. It may borrow, and need not be `Send`.
    ///
    /// # Errors
    /// If the poller fails.
    pub fn enter<T>(&mut self, action: impl FnOnce(&LocalLoop) -> T) -> Result<T> {
        let result = self.reactor.enter(action);
        self.reactor.prepare_for_outer_wait()?;
        Ok(result)
    }
}

impl Drop for EmbeddedLoop {
    fn drop(&mut self) {
        if self.handle().state() < LoopState::ShuttingDown {
            self.handle().shutdown_gracefully(Duration::ZERO, TIMEOUT_ON_DROP);
        }
        // A failure has gone to those who wait for termination.
        _ = self.reactor.run();
    }
}

impl AsFd for EmbeddedLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl AsRawFd for EmbeddedLoop {
    fn as_raw_fd(&self) -> RawFd {
        self.descriptor.as_raw_fd()
    }
}

impl fmt::Debug for EmbeddedLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedLoop").field(self.handle()).finish()
    }
}
