//! The handle to a server that listens.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::listener::{Binding, Listener};
use crate::error::Result;
use crate::event_loop::{EventLoop, EventLoopGroup};
use crate::promise::{self, Completion, Latch, Promise};
use crate::slab::Key;
use crate::sys::Address;

/// A listening server. It keeps its groups alive. Dropping it does not close it, unless that drops
/// them.
#[derive(Clone)]
pub struct Server {
    pub(super) address: Address,
    pub(super) listeners: Vec<Arc<Listening>>,
    pub(super) groups: Vec<EventLoopGroup>,
}

pub(super) struct Listening {
    event_loop: EventLoop,
    key: OnceLock<Key>,
    started: Latch,
    closed: Latch,
}

impl Listening {
    pub(super) fn start(
        event_loop: &EventLoop,
        binding: impl FnOnce(Promise<()>) -> Binding,
    ) -> Result<Arc<Self>> {
        let (key, started, closed) = Default::default();
        let listening = Arc::new(Self { event_loop: event_loop.clone(), key, started, closed });
        let (promise, completion) = Promise::new();
        let (on_start, on_close) = (Arc::clone(&listening), Arc::clone(&listening));
        completion.on_complete(move |outcome| on_close.closed.open(outcome));
        event_loop.post(binding(promise), move |binding, local| {
            let key = Listener::start(local, binding);
            on_start.started.open(key.map(|key| _ = on_start.key.set(key)));
        })?;
        Ok(listening)
    }
}

impl Server {
    /// The address that it listens on, with the port that the system chose if that was 0.
    pub fn local_addr(&self) -> Address {
        self.address.clone()
    }

    /// Completes when its loops are accepting. Until then connections wait in the backlog.
    pub fn started(&self) -> Completion<()> {
        promise::all(self.listeners.iter().map(|listener| listener.started.subscribe()))
    }

    /// Stops listening. Open channels carry on. The result is [`closed`](Self::closed).
    pub fn close(&self) -> Completion<()> {
        for listener in &self.listeners {
            let this = Arc::clone(listener);
            listener
                .event_loop
                .notify(move |local| _ = this.key.get().map(|&key| local.remove(key, None)));
        }
        self.closed()
    }

    /// Completes when it has stopped listening: after [`close`](Self::close), or when its loop
    /// starts to shut down.
    pub fn closed(&self) -> Completion<()> {
        promise::all(self.listeners.iter().map(|listener| listener.closed.subscribe()))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
