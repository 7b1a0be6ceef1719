//! The handle through which any thread acts on a datagram channel.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::endpoint::Endpoint;
use super::outbox::weight;
use super::shared::Shared;
use super::{Context, Datagram, Handler};
use crate::buffer::ENTRY_OVERHEAD;
use crate::channel::WriteError;
use crate::error::{ErrorKind, Result};
use crate::event_loop::{EventLoop, EventLoopGroup, Rejected};
use crate::promise::{Completion, Promise};

/// A cheap handle to a UDP socket, for use from any thread.
///
/// What one thread does through handles takes effect in that order.
///
/// The handle that a [`Bootstrap`](super::Bootstrap) returns keeps its group alive, as a
/// [`Server`](crate::Server) does. Clones do not, so a handler can keep one. Dropping a handle
/// leaves the socket open, unless that drops the group.
pub struct Channel {
    shared: Arc<Shared>,
    _group: Option<EventLoopGroup>,
}

impl Channel {
    pub(super) fn new(shared: Arc<Shared>, group: Option<EventLoopGroup>) -> Self {
        Self { shared, _group: group }
    }

    /// Queues `datagram`, without blocking. A close waits for those that were accepted. If the
    /// system refuses one, that goes to [`Handler::error`].
    ///
    /// # Errors
    /// Hands the datagram back if the channel is closing, is at
    /// [its cap](super::Bootstrap::max_pending), or is connected to another peer.
    pub fn send(&self, datagram: Datagram) -> Result<(), WriteError<Datagram>> {
        let (Shared { ledger, limits, .. }, weight) = (&*self.shared, weight(&datagram));
        let checked = self.shared.check_destination(datagram.peer);
        if let Err(error) = checked.and_then(|()| ledger.reserve(weight, limits.max_pending)) {
            return Err(WriteError { message: datagram, error });
        }
        // A channel that has closed meanwhile has counted this among its unsent bytes.
        let posted = self.post(datagram, move |datagram, endpoint| {
            if let Some(Endpoint { state, .. }) = endpoint {
                state.enqueue(datagram);
                state.shared.ledger.release(weight);
            }
        });
        posted.map_err(|Rejected { task: message, error }| {
            ledger.release(weight);
            WriteError { message, error }
        })
    }

    /// Whether the channel is open and below its watermarks, datagrams on their way included.
    pub fn is_writable(&self) -> bool {
        self.shared.ledger.is_writable(self.shared.limits.high_watermark())
    }

    /// Completes when the channel is writable, or with an error when it closes first.
    pub fn writable(&self) -> Completion<()> {
        self.ask(|endpoint, promise| endpoint.state.await_room(promise))
    }

    /// See [`Context::pause_reading`].
    pub fn pause_reading(&self) {
        self.control(|endpoint| endpoint.state.is_paused = true);
    }

    /// See [`Context::resume_reading`].
    pub fn resume_reading(&self) {
        self.control(|endpoint| endpoint.state.is_paused = false);
    }

    /// Runs `callback` on the channel's handler, which has to be an `H`. The result, an error
    /// included, goes to the caller. The completion fails if the channel has closed, or has more
    /// calls waiting than its cap allows at 96 bytes each.
    pub fn call<H: Handler, T: Send + 'static>(
        &self,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<T> + Send + 'static,
    ) -> Completion<T> {
        let limit = self.shared.limits.max_pending / ENTRY_OVERHEAD;
        if self.shared.calls.load(Relaxed) > limit && !self.shared.ledger.is_closed() {
            return Completion::ready(Err(ErrorKind::Full { what: "queued calls", limit }.into()));
        }
        self.shared.calls.fetch_add(1, Relaxed);
        self.ask(|endpoint, promise| {
            endpoint.state.shared.calls.fetch_sub(1, Relaxed);
            promise.complete(endpoint.call(callback));
        })
    }

    /// See [`Context::close`]. The result is [`closed`](Self::closed).
    pub fn close(&self) -> Completion<()> {
        self.control(|endpoint| endpoint.state.close());
        self.shared.ledger.close();
        self.closed()
    }

    /// Completes once the socket is closed, with [`Closed::to_result`](crate::Closed::to_result).
    pub fn closed(&self) -> Completion<()> {
        self.shared.closed.subscribe()
    }

    /// The address that the socket is bound to, with the port that the system chose if that was 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.shared.local
    }

    /// The peer, if the socket is connected.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.shared.peer
    }

    /// The loop that the channel lives on.
    pub fn event_loop(&self) -> &EventLoop {
        &self.shared.event_loop
    }

    fn control(&self, change: fn(&mut Endpoint)) {
        // A loop that refuses it closes the channel anyway.
        _ = self.post(change, |change, endpoint| _ = endpoint.map(change));
    }

    fn ask<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Endpoint, Promise<T>) + Send + 'static,
    ) -> Completion<T> {
        let (promise, completion) = Promise::new();
        let refuse = |promise: Promise<T>| promise.complete(Err(ErrorKind::Closed.into()));
        let posted = self.post(promise, move |promise, endpoint| match endpoint {
            Some(endpoint) => action(endpoint, promise),
            None => refuse(promise),
        });
        posted.unwrap_or_else(|rejected| refuse(rejected.task));
        completion
    }

    /// Calls `action` on the loop, with the channel unless that has closed.
    fn post<T: Send + 'static>(
        &self,
        value: T,
        action: impl FnOnce(T, Option<&mut Endpoint>) + Send + 'static,
    ) -> Result<(), Rejected<T>> {
        let shared = Arc::clone(&self.shared);
        self.shared.event_loop.post(value, move |value, local| {
            let mut work = Some((value, action));
            let mut run = |endpoint: Option<&mut Endpoint>| {
                if let Some((value, action)) = work.take() {
                    action(value, endpoint);
                }
            };
            if let Some(&key) = shared.key.get() {
                Endpoint::visit(local, key, |endpoint| run(Some(endpoint)));
            }
            run(None);
        })
    }
}

impl Clone for Channel {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.shared), None)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { local, peer, .. } = &*self.shared;
        f.debug_struct("Channel").field("local", local).field("peer", peer).finish_non_exhaustive()
    }
}
