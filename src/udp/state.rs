//! One datagram channel's socket and queues. It never calls a handler.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::outbox::{Outbox, weight};
use super::shared::Shared;
use super::{Datagram, Interface};
use crate::buffer::Frame;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{LocalLoop, OwnedTimers, TimerId};
use crate::promise::{Promise, Waiters};
use crate::slab::Key;
use crate::state::ledger::over_cap;
use crate::state::{CloseReason, Closed};
use crate::sys::Interest;
use crate::sys::datagram::{Arrival, Scratch};
use crate::sys::udp::Membership;
use crate::transport::{DatagramSocket, canonical};

pub(super) struct State {
    pub local: LocalLoop,
    pub key: Key,
    pub shared: Arc<Shared>,
    pub socket: Box<dyn DatagramSocket>,
    /// What the handler has yet to get of the last batch.
    pub inbox: VecDeque<Result<Datagram>>,
    pub is_paused: bool,
    outbox: Outbox,
    output: Output,
    /// Whether the first datagram in the outbox has had its one retry.
    has_retried: bool,
    pub awaiting_room: Waiters,
    /// The first cause of a close.
    reason: Option<CloseReason>,
    error: Option<Error>,
    timers: OwnedTimers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Ready,
    AwaitingRoom,
}

impl State {
    pub(super) fn new(
        local: &LocalLoop,
        key: Key,
        shared: Arc<Shared>,
        socket: Box<dyn DatagramSocket>,
    ) -> Self {
        Self {
            local: local.share(),
            key,
            outbox: Outbox::new(shared.limits.high_watermark()),
            shared,
            socket,
            inbox: VecDeque::new(),
            is_paused: false,
            output: Output::Ready,
            has_retried: false,
            awaiting_room: Waiters::default(),
            reason: None,
            error: None,
            timers: OwnedTimers::default(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.reason.is_none()
    }

    pub(super) fn is_writable(&self) -> bool {
        self.is_open() && !self.outbox.is_full()
    }

    pub(super) fn may_read(&self) -> bool {
        let is_pushed_back = self.shared.limits.back_pressure && self.outbox.is_full();
        self.is_open() && !self.is_paused && !is_pushed_back
    }

    pub(super) fn may_send(&self) -> bool {
        self.output == Output::Ready && !self.outbox.is_empty()
    }

    pub(super) fn interest(&self) -> Interest {
        Interest::new(self.may_read(), self.output == Output::AwaitingRoom)
    }

    /// Moves a batch from the socket to the inbox, and returns its length.
    pub(super) fn receive_batch(&mut self) -> usize {
        let scratch = self.local.get_or_init(RefCell::<Scratch>::default);
        let Self { socket, inbox, shared, local, .. } = self;
        let received = socket.receive_batch(&mut scratch.borrow_mut(), &mut |arrival| {
            local.counters().bytes_read.add(arrival.bytes.len() as u64);
            // A stranger's datagram can come between the bind and the connect.
            if shared.talks_to(arrival.peer) {
                inbox.push_back(copy(&arrival, shared.limits.max_len));
            }
        });
        match received {
            Ok(count) => count.unwrap_or(0),
            Err(error) => {
                inbox.push_back(Err(error.into()));
                0
            }
        }
    }

    pub(super) fn send(&mut self, datagram: Datagram) -> Result<()> {
        let cap = self.shared.limits.max_pending;
        self.shared.check_destination(datagram.peer)?;
        if !self.is_open() {
            return Err(ErrorKind::Closed.into());
        }
        if weight(&datagram) > cap.saturating_sub(self.pending()) {
            return Err(over_cap(cap).into());
        }
        self.enqueue(datagram);
        Ok(())
    }

    pub(super) fn enqueue(&mut self, datagram: Datagram) {
        self.local.counters().pending_bytes.add(datagram.bytes.len() as u64);
        self.outbox.push(datagram);
        self.publish();
    }

    /// Makes one call, and returns how many datagrams it sent.
    pub(super) fn send_batch(&mut self) -> Result<usize> {
        let sent =
            self.socket.send_batch(self.outbox.front()).map_err(|error| self.blame(error))?;
        match sent {
            Some(count) => {
                let len = self.dequeue(count);
                self.local.counters().bytes_written.add(len);
            }
            None => self.output = Output::AwaitingRoom,
        }
        Ok(sent.unwrap_or(0))
    }

    /// On a connected socket a send can fail with the ICMP error of an earlier datagram. So there
    /// the first failure does not cost this one.
    fn blame(&mut self, error: io::Error) -> Error {
        if self.shared.peer.is_some() && !self.has_retried {
            self.has_retried = true;
            return error.into();
        }
        let Datagram { bytes, peer } = &self.outbox.front()[0];
        let action = format!("send {} bytes to {peer}", bytes.len());
        self.dequeue(1);
        Error::io(action, error)
    }

    /// Returns their bytes.
    fn dequeue(&mut self, count: usize) -> u64 {
        self.has_retried = false;
        let before = self.outbox.bytes();
        self.outbox.remove(count);
        self.publish();
        let len = before - self.outbox.bytes();
        self.local.counters().pending_bytes.subtract(len);
        len
    }

    fn publish(&self) {
        self.shared.ledger.publish(self.outbox.weight(), !self.outbox.is_full());
    }

    /// The weight of all that has been accepted and not sent, on whichever thread.
    fn pending(&self) -> usize {
        self.outbox.weight() + self.shared.ledger.queued()
    }

    pub(super) fn note_room(&mut self) {
        self.output = Output::Ready;
    }

    pub(super) fn await_room(&mut self, promise: Promise<()>) {
        if self.is_writable() {
            promise.complete(Ok(()));
        } else {
            self.awaiting_room.push(promise);
        }
    }

    /// Sets a timer that is cancelled when the channel has closed.
    pub(super) fn schedule(
        &mut self,
        delay: Duration,
        task: impl FnOnce(&LocalLoop) + 'static,
    ) -> TimerId {
        let timer = self.local.schedule(delay, task);
        self.timers.add(&self.local, timer);
        timer
    }

    pub(super) fn close(&mut self) {
        let is_shutdown = self.local.is_shutting_down();
        self.close_for(if is_shutdown { CloseReason::Shutdown } else { CloseReason::Requested });
    }

    pub(super) fn fail(&mut self, error: Error) {
        let is_shutdown = matches!(error.kind(), ErrorKind::ShutDown);
        self.close_for(if is_shutdown { CloseReason::Shutdown } else { CloseReason::Failed });
        self.error.get_or_insert(error);
    }

    fn close_for(&mut self, reason: CloseReason) {
        if self.is_open() {
            self.reason = Some(reason);
            self.shared.ledger.close();
            let key = self.key;
            self.schedule(self.shared.limits.linger, move |local| local.remove(key, None));
        }
    }

    pub(super) fn has_drained(&self) -> bool {
        !self.is_open() && self.pending() == 0
    }

    pub(super) fn outcome(&self) -> Closed {
        let reason = self.reason.unwrap_or(CloseReason::Requested);
        Closed { reason, error: self.error.clone(), unsent: self.pending() as u64 }
    }

    /// Closes the socket, and only then tells those who wait, so that they find its port free.
    pub(super) fn finish(self, closed: &Closed) {
        drop(self.socket);
        self.local.counters().pending_bytes.subtract(self.outbox.bytes());
        closed.count(&self.local);
        self.timers.cancel(&self.local);
        self.awaiting_room.complete(&Err(ErrorKind::Closed.into()));
        self.shared.closed.open(closed.to_result());
    }
}

fn copy(&Arrival { bytes, peer, is_cut }: &Arrival<'_>, limit: usize) -> Result<Datagram> {
    if is_cut || bytes.len() > limit {
        let size = (!is_cut).then_some(bytes.len() as u64);
        return Err(ErrorKind::FrameTooLong { size, limit }.into());
    }
    Ok(Datagram { bytes: Frame::copy_from_slice(bytes), peer: canonical(peer) })
}

pub(super) fn set_membership(
    socket: &dyn DatagramSocket,
    change: Membership,
    group: IpAddr,
    interface: Interface,
) -> Result<()> {
    let verb = if change == Membership::Join { "join" } else { "leave" };
    let failed = |error| Error::io(format!("{verb} the multicast group {group}"), error);
    socket.set_membership(change, group, interface).map_err(failed)
}
