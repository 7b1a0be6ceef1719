//! Signals as events of a loop.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{EventLoop, EventLoopGroup, LocalLoop, OnShutdown, Resident};
use crate::slab::Key;
use crate::sys::Interest;
pub use crate::sys::signal::Signal;
use crate::transport::SignalFeed;

struct Subscriber<F> {
    feed: Box<dyn SignalFeed>,
    callback: F,
    key: Key,
}

impl<F: FnMut(&LocalLoop) -> ControlFlow<()> + 'static> Resident for Subscriber<F> {
    fn readable(&mut self, local: &LocalLoop) {
        if (0..self.feed.take()).try_for_each(|_| (self.callback)(local)).is_break() {
            local.remove(self.key, None);
        }
    }

    fn removed(self: Box<Self>, _: &LocalLoop, cause: Option<Error>) {
        if let Some(error) = cause.filter(|error| !matches!(error.kind(), ErrorKind::ShutDown)) {
            tracing::warn!(target: "eddyline::signal", ?error, "a signal has lost a subscriber");
        }
    }
}

impl EventLoop {
    /// Calls `callback` on this loop for each `signal` that comes after this call, until it breaks
    /// or panics, or the loop terminates.
    ///
    #[doc = include_str!("../docs/signals.md")]
    ///
    /// # Errors
    /// If the process has 64 subscribers or no descriptors left, or the loop has shut down.
    pub fn on_signal(
        &self,
        signal: Signal,
        callback: impl FnMut(&LocalLoop) -> ControlFlow<()> + Send + 'static,
    ) -> Result<()> {
        self.follow(self.subscribe(signal)?, callback)
    }

    fn subscribe(&self, signal: Signal) -> Result<Box<dyn SignalFeed>> {
        let failed = |error| Error::io(format!("subscribe to the signal {signal:?}"), error);
        self.system().subscribe(signal).map_err(failed)
    }

    fn follow(
        &self,
        feed: Box<dyn SignalFeed>,
        callback: impl FnMut(&LocalLoop) -> ControlFlow<()> + Send + 'static,
    ) -> Result<()> {
        Ok(self.post(feed, |feed, local| {
            let (fd, subscriber) = (feed.descriptor(), |key| Subscriber { feed, callback, key });
            // `removed` reports a refusal by the poller.
            _ = local.admit_watching(fd, Interest::READ, OnShutdown::Ignore, subscriber);
        })?)
    }
}

impl EventLoopGroup {
    /// [Shuts down gracefully](Self::shutdown_gracefully), within `timeout`, on SIGTERM or Ctrl-C.
    /// A second signal aborts what is left. This does not keep the group alive.
    ///
    /// # Errors
    /// As for [`EventLoop::on_signal`].
    pub fn shutdown_on_signal(&self, timeout: Duration) -> Result<()> {
        let (group, is_repeat) = (Self::of(self.loops().into()), Arc::new(AtomicBool::new(false)));
        let stop = move |_: &LocalLoop| {
            let timeout = if is_repeat.swap(true, Relaxed) { Duration::ZERO } else { timeout };
            group.shutdown_gracefully(Duration::ZERO, timeout);
            ControlFlow::Continue(())
        };
        // It runs until all the others have drained, so it is there for the second signal.
        let first = &self.loops()[0];
        let feeds = [first.subscribe(Signal::Terminate)?, first.subscribe(Signal::Interrupt)?];
        feeds.into_iter().try_for_each(|feed| first.follow(feed, stop.clone()))
    }
}
