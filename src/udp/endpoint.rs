//! The resident that joins a datagram channel's state to its handler.

use std::any::{Any, type_name};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::shared::Shared;
use super::state::State;
use super::{Context, Datagram, Handler};
use crate::error::{Error, Result, contain};
use crate::event_loop::{BLOCKED, LocalLoop, OnShutdown, Resident, TimerId};
use crate::slab::Key;
use crate::state::Closed;
use crate::sys::datagram::BATCH;
use crate::transport::DatagramSocket;

const RECEIVES_PER_TURN: usize = 64;
/// More than the receives, so that a queue of replies shrinks under any load.
const SENDS_PER_TURN: usize = 256;
/// How long after a send a socket that does not read is asked for an ICMP error.
const ERROR_CHECK_DELAY: Duration = Duration::from_millis(100);

enum Event<'a> {
    Active,
    Datagram(Datagram),
    WritabilityChanged,
    Error(Error),
    Shutdown,
    Inactive(&'a Closed),
}

/// Hides the handler's type, so that handles need not name it.
trait AnyHandler: Any {
    fn handle(&mut self, state: &mut State, event: Event<'_>) -> Result<()>;
}

impl<H: Handler> AnyHandler for H {
    fn handle(&mut self, state: &mut State, event: Event<'_>) -> Result<()> {
        let cx = &mut Context::new(state);
        match event {
            Event::Active => self.active(cx),
            Event::Datagram(datagram) => self.receive(cx, datagram),
            Event::WritabilityChanged => self.writability_changed(cx),
            Event::Error(error) => self.error(cx, error),
            Event::Shutdown => self.shutdown(cx),
            Event::Inactive(closed) => {
                self.inactive(cx, closed);
                Ok(())
            }
        }
    }
}

pub(super) struct Endpoint {
    pub state: State,
    handler: Box<dyn AnyHandler>,
    /// What the handler was last told.
    was_writable: bool,
    /// Whether a datagram has left since an error check was last planned.
    has_sent: bool,
    error_check: Option<TimerId>,
}

impl Endpoint {
    /// A failure is the outcome of the channel.
    pub(super) fn start<H: Handler>(
        local: &LocalLoop,
        shared: &Arc<Shared>,
        socket: Box<dyn DatagramSocket>,
        make: impl FnOnce() -> H,
    ) {
        let admitted = local.admit(OnShutdown::Drain, |key| {
            local.attach(key, socket.descriptor());
            let state = State::new(local, key, Arc::clone(shared), socket);
            let handler = Box::new(make());
            Self { state, handler, was_writable: true, has_sent: false, error_check: None }
        });
        match admitted {
            Ok(key) => {
                _ = shared.key.set(key);
                Self::visit(local, key, |endpoint| endpoint.fire(Event::Active));
            }
            Err(error) => {
                shared.ledger.close();
                shared.closed.open(Err(error));
            }
        }
    }

    /// Calls `action` unless the channel has closed, and settles what that has changed.
    pub(super) fn visit(local: &LocalLoop, key: Key, action: impl FnOnce(&mut Self)) {
        local.lap_after("a task");
        local.visit_as(key, |endpoint: &mut Self| {
            action(endpoint);
            local.lap().into_iter().for_each(|took| endpoint.report_blocking(took));
        });
        local.settle_later(key);
    }

    pub(super) fn call<H: Handler, T>(
        &mut self,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<T>,
    ) -> Result<T> {
        let handler = (&mut *self.handler as &mut dyn Any).downcast_mut().ok_or_else(|| {
            Error::invalid(format!("the channel's handler is not a `{}`", type_name::<H>()))
        })?;
        callback(handler, &mut Context::new(&mut self.state))
    }

    fn fire(&mut self, event: Event<'_>) {
        if let Err(error) = self.handler.handle(&mut self.state, event) {
            self.report(error);
        }
    }

    pub(super) fn report(&mut self, error: Error) {
        if let Err(error) = self.handler.handle(&mut self.state, Event::Error(error)) {
            self.state.fail(error);
        }
    }

    fn deliver(&mut self) {
        while self.state.may_read()
            && let Some(received) = self.state.inbox.pop_front()
        {
            match received {
                Ok(datagram) => self.fire(Event::Datagram(datagram)),
                Err(error) => self.report(error),
            }
        }
    }

    fn flush(&mut self) {
        let mut attempts = 0;
        // Before each send, or a queue could fill and drain unannounced while its handler waits.
        self.announce_writability();
        while attempts < SENDS_PER_TURN && self.state.may_send() {
            self.has_sent = true;
            attempts += self.state.send_batch().map_err(|error| self.report(error)).unwrap_or(1);
            self.announce_writability();
        }
    }

    fn announce_writability(&mut self) {
        if self.has_news_of_writability() {
            self.was_writable = !self.was_writable;
            if self.was_writable {
                mem::take(&mut self.state.awaiting_room).complete(&Ok(()));
            }
            self.fire(Event::WritabilityChanged);
        }
    }

    fn has_news_of_writability(&self) -> bool {
        self.state.is_open() && self.state.is_writable() != self.was_writable
    }

    /// A connected socket that does not read is out of the poll set, where its errors go unseen.
    fn plan_error_check(&mut self) {
        let is_deaf = self.state.shared.peer.is_some() && !self.state.may_read();
        if is_deaf && self.error_check.is_none() && mem::take(&mut self.has_sent) {
            let key = self.state.key;
            let check = move |local: &LocalLoop| Self::visit(local, key, Self::check_for_error);
            self.error_check = Some(self.state.schedule(ERROR_CHECK_DELAY, check));
        }
    }

    fn check_for_error(&mut self) {
        self.error_check = None;
        if let Some(error) = self.state.socket.take_error() {
            self.report(error.into());
        }
    }
}

impl Resident for Endpoint {
    fn writable(&mut self, local: &LocalLoop) {
        self.state.note_room();
        local.settle_later(self.state.key);
    }

    fn readable(&mut self, local: &LocalLoop) {
        local.settle_later(self.state.key);
        self.deliver();
        for _ in 0..RECEIVES_PER_TURN / BATCH {
            let count = if self.state.may_read() { self.state.receive_batch() } else { 0 };
            self.deliver();
            if count < BATCH {
                break;
            }
        }
    }

    fn settle(&mut self, local: &LocalLoop) {
        let key = self.state.key;
        self.flush();
        self.deliver();
        if self.state.has_drained() {
            return local.remove(key, None);
        }
        self.plan_error_check();
        if self.state.may_send() || self.has_news_of_writability() {
            local.settle_later(key);
        }
        // A failure closes the channel, which is how its owner hears of it.
        _ = local.watch_or_remove(key, self.state.interest());
    }

    fn report_blocking(&self, took: Duration) {
        let local = self.state.shared.local;
        tracing::warn!(target: BLOCKED, %local, ?took, "a UDP channel blocked its event loop");
    }

    fn shutdown(&mut self, local: &LocalLoop) {
        let key = self.state.key;
        // Not now, since a channel that opens during a shutdown has yet to get `active`.
        local.at_end_of_turn(move |local| Self::visit(local, key, |it| it.fire(Event::Shutdown)));
    }

    fn removed(self: Box<Self>, _: &LocalLoop, cause: Option<Error>) {
        let Self { mut state, mut handler, .. } = *self;
        cause.into_iter().for_each(|error| state.fail(error));
        let closed = state.outcome();
        _ = contain(|| handler.handle(&mut state, Event::Inactive(&closed)));
        state.finish(&closed);
    }
}
