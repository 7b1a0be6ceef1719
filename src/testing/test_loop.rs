//! A loop on a virtual clock.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::TestPeer;
use super::faults::Faults;
use super::kernel::Kernel;
use super::world::World;
use crate::channel::Connection;
use crate::error::{Error, Result};
use crate::event_loop::{EventLoop, LocalLoop};
use crate::pipeline::{Pipeline, PipelineBuilder};
use crate::promise::Completion;
use crate::signal::Signal;
use crate::state::ChannelOptions;

/// An event loop whose time passes only when the test says so. Clones share the loop.
///
/// Each call here and on a [`TestPeer`] runs the loop until it has nothing left to do, and panics
/// if 100,000 turns are not enough. Offloaded work runs between turns, on the test's thread. As on
/// any loop, a panic in a handler closes its channel, so [check how it ended](TestPeer::outcome).
#[derive(Clone)]
pub struct TestLoop(Rc<World>);

impl TestLoop {
    /// A loop with no channels.
    pub fn new() -> Self {
        Self(Rc::new(World::new([EventLoop::new_id()], Faults::none())))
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
        let (own, peers) = self.0.memory.kernel().pair();
        let socket = self.0.memory.own(own);
        let channel = self.enter(|local| -> Result<_> {
            options.validate()?;
            let key = Connection::open(local, Arc::new(options), Some(socket), None, build)?;
            Ok(Connection::handle(local, key))
        });
        TestPeer::new(self.clone(), peers, own, channel.expect("cannot open a test channel"))
    }

    /// The loop's handle. What it is given runs in the next call here. Bootstraps that are made
    /// from it listen and connect in memory.
    pub fn handle(&self) -> &EventLoop {
        &self.0.group.loops()[0]
    }

    /// Calls `action` as if it were a task.
    pub fn enter<T>(&self, action: impl FnOnce(&LocalLoop) -> T) -> T {
        let result = self.0.enter(0, action);
        self.run();
        result
    }

    /// Does all that is due, with no time passing.
    pub fn run(&self) {
        while self.0.step() {}
    }

    /// Lets `duration` pass, stopping the clock at each timer on the way.
    pub fn advance(&self, duration: Duration) {
        let end = self.0.after(duration);
        self.run();
        while self.0.now() < end {
            self.0.skip_idle_time(end);
            self.run();
        }
    }

    /// Moves the clock and runs nothing. From a callback, this plays work that takes `duration`.
    pub fn spend(&self, duration: Duration) {
        self.0.set_clock(self.0.after(duration));
    }

    /// Plays `signal` to its [subscribers](EventLoop::on_signal) on this loop. The process gets
    /// none.
    pub fn raise(&self, signal: Signal) {
        self.with_kernel(|kernel| kernel.raise(signal));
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

    pub(super) fn with_kernel<T>(&self, action: impl FnOnce(&mut Kernel) -> T) -> T {
        self.run();
        let result = action(&mut self.0.memory.kernel());
        self.run();
        result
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
            .field("elapsed", &Duration::from_nanos(self.0.now()))
            .finish_non_exhaustive()
    }
}
