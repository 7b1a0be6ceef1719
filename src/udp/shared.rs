//! The part of a datagram channel that its handles can see from any thread.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::event_loop::EventLoop;
use crate::promise::Latch;
use crate::slab::Key;
use crate::state::ledger::Ledger;
use crate::transport::{DatagramSocket, canonical};

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub max_len: usize,
    pub max_pending: usize,
    pub back_pressure: bool,
    pub linger: Duration,
}

impl Limits {
    /// Leaves the replies to a datagram room above it.
    pub(super) fn high_watermark(&self) -> usize {
        self.max_pending / 4
    }
}

pub(super) struct Shared {
    pub event_loop: EventLoop,
    /// Set by a task that is queued before any handle exists.
    pub key: OnceLock<Key>,
    pub local: SocketAddr,
    pub peer: Option<SocketAddr>,
    pub limits: Limits,
    pub ledger: Ledger,
    /// Those that are in the task queue.
    pub calls: AtomicUsize,
    pub closed: Latch,
}

impl Shared {
    pub(super) fn new(event_loop: EventLoop, socket: &dyn DatagramSocket, limits: Limits) -> Self {
        let (key, ledger, calls, closed) = Default::default();
        let (local, peer) = (socket.local_addr(), socket.peer_addr());
        Self { event_loop, key, local, peer, limits, ledger, calls, closed }
    }

    /// Whether the socket exchanges datagrams with `other`.
    pub(super) fn talks_to(&self, other: SocketAddr) -> bool {
        // The rest of an IPv6 address may differ between two mentions of one peer.
        self.peer
            .is_none_or(|peer| peer.port() == other.port() && peer.ip() == canonical(other).ip())
    }

    pub(super) fn check_destination(&self, to: SocketAddr) -> Result<()> {
        if to.port() == 0 {
            // Here, because the system's refusal would be blamed on the system, and be logged.
            return Err(Error::protocol(format!("cannot send to {to}: port 0 takes no datagrams")));
        }
        if self.talks_to(to) {
            return Ok(());
        }
        Err(Error::invalid(format!("cannot send to {to}: the socket is connected to another peer")))
    }
}
