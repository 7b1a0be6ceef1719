//! A loop on a virtual clock.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::TestPeer;
use super::memory::Network;
use crate::blocking::BlockingPool;
use crate::channel::Connection;
use crate::clock::{Clock, nanos};
use crate::error::{Error, Result};
use crate::event_loop::{EventLoop, LocalLoop, LoopBuilder, Reactor};
use crate::pipeline::{Pipeline, PipelineBuilder};
use crate::promise::Completion;
use crate::state::ChannelOptions;

/// More turns than this at one instant mean that something keeps itself busy for ever.
const MAX_TURNS: usize = 1_000_000;

/// An event loop whose time passes only when the test says so. Clones share the loop.
///
/// Each call here and on a [`TestPeer`] runs the loop until it has nothing left to do, and panics
/// if a million turns are not enough. Offloaded work runs at once, on the test's thread. As on any
/// loop, a panic in a handler closes its channel, so [check how it ended](TestPeer::outcome).
#[derive(Clone)]
pub struct TestLoop {
    reactor: Rc<RefCell<Reactor>>,
    handle: EventLoop,
    time: Arc<AtomicU64>,
    network: Network,
}

impl TestLoop {
    /// A loop with no channels.
    pub fn new() -> Self {
        let (time, network) = <(Arc<AtomicU64>, Network)>::default();
        let clock = Clock::manual(Arc::clone(&time));
        let reactor =
            LoopBuilder::default().build_on(Box::new(network.clone()), clock, BlockingPool::Inline);
        Self {
            handle: reactor.handle().clone(),
            reactor: Rc::new(RefCell::new(reactor)),
            time,
            network,
        }
    }

    /// Opens a channel, as if it had been accepted with the default options, and returns its peer.
    pub fn open<M>(&self, build: impl FnOnce(PipelineBuilder) -> Pipeline<M>) -> TestPeer<M> {
        self.open_with(ChannelOptions::default(), build)
    }

    /// Like [`open`](Self::open), with `options`.
    ///
    /// # Panics
    /// If they are not valid, or the loop has shut down.
    pub fn open_with<M>(
        &self,
        options: ChannelOptions,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
    ) -> TestPeer<M> {
        let socket = self.network.connect();
        let wire = Rc::clone(&socket.wire);
        let channel = self.enter(|local| -> Result<_> {
            options.validate()?;
            let key =
                Connection::open(local, Arc::new(options), Some(Box::new(socket)), None, build)?;
            Ok(Connection::handle(local, key))
        });
        TestPeer::new(self.clone(), wire, channel.expect("cannot open a test channel"))
    }

    /// The loop's handle. What it is given runs in the next call here.
    pub fn handle(&self) -> &EventLoop {
        &self.handle
    }

    /// Calls `action` as if it were a task.
    pub fn enter<T>(&self, action: impl FnOnce(&LocalLoop) -> T) -> T {
        let result = self.reactor.borrow().enter(action);
        self.run();
        result
    }

    /// Does all that is due, with no time passing.
    pub fn run(&self) {
        let mut reactor = self.reactor.borrow_mut();
        let went_idle =
            (0..MAX_TURNS).any(|_| !reactor.turn(None).expect("a poller in memory cannot fail"));
        assert!(went_idle, "the test loop is still busy after {MAX_TURNS} turns");
    }

    /// Lets `duration` pass, stopping the clock at each timer on the way.
    pub fn advance(&self, duration: Duration) {
        let end = self.time.load(Relaxed).saturating_add(nanos(duration));
        self.run();
        while self.time.load(Relaxed) < end {
            let next = self.reactor.borrow().next_deadline();
            self.time.fetch_max(next.map_or(end, |next| next.min(end)), Relaxed);
            self.run();
        }
    }

    /// Moves the clock and runs nothing. From a callback, this plays work that takes `duration`.
    pub fn spend(&self, duration: Duration) {
        self.time.store(self.time.load(Relaxed).saturating_add(nanos(duration)), Relaxed);
    }

    /// The result of `completion`, with no time passing.
    ///
    /// # Errors
    /// The result's own, or one that says that there is no result yet.
    pub fn result<T>(&self, completion: Completion<T>) -> Result<T> {
        self.run();
        if completion.is_complete() {
            completion.wait()
        } else {
            Err(Error::invalid("the completion has no result yet"))
        }
    }
}

impl Default for TestLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TestLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestLoop")
            .field("elapsed", &Duration::from_nanos(self.time.load(Relaxed)))
            .finish_non_exhaustive()
    }
}
