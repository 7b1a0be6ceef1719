//! Accepts connections and hands each to a loop.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::{Error, Result, contain};
use crate::event_loop::{LocalLoop, Loops, OnShutdown, Resident};
use crate::promise::Promise;
use crate::slab::Key;
use crate::state::ChannelOptions;
use crate::sys::{Address, Credentials, Interest, errno};
use crate::transport::{Acceptor, Transport};

const TARGET: &str = "eddyline::server";
const ACCEPTS_PER_TURN: usize = 64;
/// Out of descriptors, the listener stays readable and every accept fails, so it has to rest.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// A connection that has been accepted and has no channel yet.
/// See [`ServerBootstrap::on_accept`](crate::ServerBootstrap::on_accept).
pub struct Incoming {
    pub(super) transport: Box<dyn Transport>,
    pub(super) options: Arc<ChannelOptions>,
    permit: Option<Permit>,
}

impl Incoming {
    /// The peer's address.
    pub fn peer_addr(&self) -> Address {
        self.transport.peer_addr()
    }

    /// Who the peer of a Unix socket is.
    pub fn peer_credentials(&self) -> Option<Credentials> {
        self.transport.peer_credentials()
    }

    /// Starts the channel with this [attribute](crate::ChannelState::attribute).
    pub fn set_attribute<T: Clone + Send + Sync + 'static>(&mut self, value: T) {
        self.options = Arc::new(ChannelOptions::clone(&self.options).attribute(value));
    }

    pub(super) fn take_permit(&mut self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.permit.take()?))
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("peer", &self.peer_addr()).finish_non_exhaustive()
    }
}

/// A place under a server's limit on open connections.
struct Permit(Arc<AtomicUsize>);

impl Permit {
    fn take(free: &Arc<AtomicUsize>) -> Option<Self> {
        free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1))
            .ok()
            .map(|_| Self(Arc::clone(free)))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

pub(super) type Filter = Box<dyn Fn(&mut Incoming) -> bool + Send + Sync>;
pub(super) type Spawn = Box<dyn Fn(&LocalLoop, Incoming) -> Result<()> + Send + Sync>;

/// What all the listeners of one server share.
pub(super) struct Service {
    pub options: Arc<ChannelOptions>,
    pub filter: Option<Filter>,
    pub free_permits: Option<Arc<AtomicUsize>>,
    pub spawn: Spawn,
}

/// A listening socket, and where its connections go.
pub(super) struct Binding {
    pub socket: Box<dyn Acceptor>,
    pub workers: Arc<Loops>,
    pub service: Arc<Service>,
    pub closed: Promise<()>,
}

pub(super) struct Listener {
    binding: Binding,
    key: Key,
    next_rest: Duration,
}

impl Listener {
    pub(super) fn start(local: &LocalLoop, binding: Binding) -> Result<Key> {
        let fd = binding.socket.descriptor();
        local.admit_watching(fd, Interest::READ, OnShutdown::StopFirst, |key| Self {
            binding,
            key,
            next_rest: SHORTEST_REST,
        })
    }

    fn admit(&self, local: &LocalLoop, transport: Box<dyn Transport>) {
        let service = &self.binding.service;
        let mut incoming =
            Incoming { transport, options: Arc::clone(&service.options), permit: None };
        if let Err(why) = self.vet(&mut incoming) {
            let peer = incoming.peer_addr();
            return tracing::debug!(target: TARGET, %peer, why, "refused a connection");
        }
        let (worker, service) = (self.binding.workers.next(), Arc::clone(service));
        let spawn = move |incoming, local: &LocalLoop| report((service.spawn)(local, incoming));
        if worker == local.handle() {
            spawn(incoming, local);
        } else {
            report(worker.post(incoming, spawn).map_err(Error::from));
        }
    }

    fn vet(&self, incoming: &mut Incoming) -> Result<(), &'static str> {
        let Service { filter, free_permits, .. } = &*self.binding.service;
        if let Some(free) = free_permits {
            incoming.permit = Some(Permit::take(free).ok_or("too many connections")?);
        }
        match filter {
            Some(accepts) if !contain(|| accepts(incoming)).unwrap_or(false) => {
                Err("on_accept said no")
            }
            _ => Ok(()),
        }
    }

    fn rest(&mut self, local: &LocalLoop, error: &std::io::Error) {
        let (key, rest) = (self.key, self.next_rest);
        tracing::warn!(target: TARGET, %error, ?rest, "cannot accept; trying again later");
        self.next_rest = (rest * 2).min(LONGEST_REST);
        // Leaving the poll set fails only for a descriptor that is not in it.
        _ = local.set_watched(key, Interest::NONE);
        // A failure closes the listener, which is how its owner hears of it.
        local.schedule(rest, move |local| _ = local.watch_or_remove(key, Interest::READ));
    }
}

fn report(outcome: Result<()>) {
    if let Err(error) = outcome {
        let error = error.to_string();
        tracing::warn!(target: TARGET, ?error, "dropped an accepted connection");
    }
}

impl Resident for Listener {
    fn readable(&mut self, local: &LocalLoop) {
        for _ in 0..ACCEPTS_PER_TURN {
            match self.binding.socket.accept() {
                Ok(Some(transport)) => {
                    self.next_rest = SHORTEST_REST;
                    self.admit(local, transport);
                }
                Ok(None) => return,
                Err(error) if errno::costs_one_connection(&error) => {}
                Err(error) => return self.rest(local, &error),
            }
        }
    }

    fn shutdown(&mut self, local: &LocalLoop) {
        local.remove(self.key, None);
    }

    fn removed(self: Box<Self>, _: &LocalLoop, cause: Option<Error>) {
        let Binding { socket, closed, .. } = self.binding;
        drop(socket);
        closed.complete(cause.map_or(Ok(()), Err));
    }
}
