//! Races a target's addresses for a channel that is waiting for its transport.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind::WouldBlock};
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use super::Target;
use crate::channel::{Channel, Connection};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{LocalLoop, OnShutdown, Resident, TimerId};
use crate::pipeline::{Pipeline, PipelineBuilder};
use crate::promise::{Completion, Promise};
use crate::slab::Key;
use crate::state::ChannelOptions;
use crate::sys::{Address, Interest};
use crate::transport::Transport;

/// RFC 8305's recommended Connection Attempt Delay.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// Nothing tells when the full backlog of a Unix listener has room again.
const RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub options: Arc<ChannelOptions>,
    pub timeout: Duration,
    pub local_addr: Option<SocketAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { options: Arc::default(), timeout: Duration::from_secs(30), local_addr: None }
    }
}

/// The channel owns it, and its timers and attempts refer to it weakly. So the race is over as
/// soon as the channel has connected or closed.
struct Connector {
    local: LocalLoop,
    channel: Key,
    settings: Settings,
    untried: RefCell<VecDeque<Address>>,
    attempts: RefCell<Vec<Key>>,
    first_error: Cell<Option<Error>>,
    deadline: Cell<Option<TimerId>>,
    /// Waits for the lookup, or until the next attempt is due.
    next_step: Cell<Option<TimerId>>,
    connected: Cell<Option<Promise<()>>>,
}

pub(super) fn start<M>(
    local: &LocalLoop,
    settings: Settings,
    target: Target,
    build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
) -> Result<(Channel<M>, Completion<()>)> {
    settings.options.validate()?;
    let channel = Connection::open(local, Arc::clone(&settings.options), None, None, build)?;
    let (promise, connected) = Promise::new();
    let (untried, attempts, first_error, deadline, next_step) = Default::default();
    let connector = Rc::new(Connector {
        local: local.share(),
        channel,
        settings,
        untried,
        attempts,
        first_error,
        deadline,
        next_step,
        connected: Cell::new(Some(promise)),
    });
    local.visit_as(channel, |channel: &mut Connection| {
        channel.attach(Box::new(Rc::clone(&connector)))
    });
    connector.begin(target);
    Ok((Connection::handle(local, channel), connected))
}

impl Connector {
    fn begin(self: &Rc<Self>, target: Target) {
        let after = self.settings.timeout;
        let timed_out = move |this: &Rc<Self>| {
            this.finish(Err(ErrorKind::TimedOut { waiting_for: "a connection", after }.into()))
        };
        self.deadline.set(Some(self.after(after, timed_out)));
        let system = self.local.handle().system();
        if !target.needs_lookup() {
            return self.race(target.resolve(&**system));
        }
        let system = Arc::clone(system);
        match self.local.handle().offload(move || target.resolve(&*system)) {
            Ok(lookup) => {
                let watcher = lookup.watcher();
                let timer = self.after(Duration::MAX, |this| {
                    this.race(lookup.wait().and_then(|addresses| addresses))
                });
                self.next_step.set(Some(timer));
                watcher.signal(self.local.timer_trigger(timer));
            }
            Err(error) => self.finish(Err(error)),
        }
    }

    fn after(
        self: &Rc<Self>,
        delay: Duration,
        action: impl FnOnce(&Rc<Self>) + 'static,
    ) -> TimerId {
        let this = Rc::downgrade(self);
        self.local.schedule(delay, move |_| _ = this.upgrade().map(|this| action(&this)))
    }

    fn race(self: &Rc<Self>, addresses: Result<Vec<Address>>) {
        match addresses {
            Ok(mut addresses) => {
                addresses.retain(|remote| {
                    self.settings.local_addr.is_none_or(|own| {
                        remote.as_ip().is_some_and(|remote| own.is_ipv4() == remote.is_ipv4())
                    })
                });
                self.untried.replace(alternate_families(addresses));
                self.try_next();
            }
            Err(error) => self.finish(Err(error)),
        }
    }

    fn try_next(self: &Rc<Self>) {
        self.cancel(&self.next_step);
        while let Some(address) = { self.untried.borrow_mut().pop_front() } {
            match self.attempt(&address) {
                Ok(attempt) => {
                    self.attempts.borrow_mut().push(attempt);
                    let has_more = !self.untried.borrow().is_empty();
                    return self
                        .next_step
                        .set(has_more.then(|| self.after(ATTEMPT_DELAY, Self::try_next)));
                }
                Err(error) if error.as_io().is_some_and(|io| io.kind() == WouldBlock) => {
                    self.untried.borrow_mut().push_back(address);
                    return self.next_step.set(Some(self.after(RETRY_DELAY, Self::try_next)));
                }
                Err(error) => self.note(error),
            }
        }
        if self.attempts.borrow().is_empty() {
            let no_address =
                || Error::invalid("the target has no address of the local address's family");
            self.finish(Err(self.first_error.take().unwrap_or_else(no_address)));
        }
    }

    fn attempt(self: &Rc<Self>, peer: &Address) -> Result<Key> {
        let Settings { options, local_addr, .. } = &self.settings;
        let started = self.local.handle().system().connect(peer, *local_addr, &options.socket);
        let transport = started.map_err(|error| failure(peer, error))?;
        let (fd, connector) = (transport.descriptor(), Rc::downgrade(self));
        // Only now, because a socket that has not begun to connect reports a hang-up.
        self.local.admit_watching(fd, Interest::WRITE, OnShutdown::Ignore, |key| Attempt {
            connector,
            transport,
            key,
        })
    }

    fn note(&self, error: Error) {
        self.first_error.set(self.first_error.take().or(Some(error)));
    }

    fn finish(&self, outcome: Result<Box<dyn Transport>>) {
        let result = outcome.as_ref().map(drop).map_err(Error::clone);
        self.local.visit_as(self.channel, |channel: &mut Connection| channel.connected(outcome));
        if let Some(promise) = self.connected.take() {
            promise.complete(result);
        }
    }

    fn cancel(&self, timer: &Cell<Option<TimerId>>) {
        if let Some(timer) = timer.take() {
            self.local.cancel_timer(timer);
        }
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.cancel(&self.deadline);
        self.cancel(&self.next_step);
        self.attempts.take().into_iter().for_each(|attempt| self.local.remove(attempt, None));
        if let Some(promise) = self.connected.take() {
            promise.complete(Err(ErrorKind::Closed.into()));
        }
    }
}

/// Keeps the resolver's order within each family, and starts with the family that it put first.
fn alternate_families(addresses: Vec<Address>) -> VecDeque<Address> {
    let is_v4 = |address: &Address| address.as_ip().is_some_and(|ip| ip.is_ipv4());
    let mut seen = [0, 0];
    let mut ranked: Vec<_> = addresses
        .into_iter()
        .map(|address| {
            let rank = &mut seen[usize::from(is_v4(&address))];
            *rank += 1;
            (*rank, address)
        })
        .collect();
    let first_is_v4 = ranked.first().is_some_and(|(_, address)| is_v4(address));
    ranked.sort_by_key(|(rank, address)| (*rank, is_v4(address) != first_is_v4));
    ranked.into_iter().map(|(_, address)| address).collect()
}

fn failure(peer: &Address, error: io::Error) -> Error {
    Error::io(format!("connect to {peer}"), error)
}

struct Attempt {
    connector: Weak<Connector>,
    transport: Box<dyn Transport>,
    key: Key,
}

impl Resident for Attempt {
    fn writable(&mut self, local: &LocalLoop) {
        match self.transport.has_connected() {
            Ok(false) => {}
            Ok(true) => local.remove(self.key, None),
            Err(error) => local.remove(self.key, Some(failure(&self.transport.peer_addr(), error))),
        }
    }

    fn removed(self: Box<Self>, _: &LocalLoop, cause: Option<Error>) {
        let Some(connector) = self.connector.upgrade() else { return };
        // One that failed to start is not on the list, and its caller has the error.
        if connector.attempts.borrow_mut().extract_if(.., |key| *key == self.key).count() == 0 {
            return;
        }
        match cause {
            None => connector.finish(Ok(self.transport)),
            Some(error) => {
                connector.note(error);
                connector.try_next();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_alternate_from_the_first_address() {
        let parse =
            |list: &str| list.split(' ').map(|text| text.parse().unwrap()).collect::<Vec<_>>();
        let ordered = alternate_families(parse("[::1]:1 [::1]:2 [::1]:3 127.0.0.1:4 127.0.0.1:5"));
        assert_eq!(ordered, parse("[::1]:1 127.0.0.1:4 [::1]:2 127.0.0.1:5 [::1]:3"));
    }
}
