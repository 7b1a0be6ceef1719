//! The network between sockets in memory: handshakes, transmissions, resets, and their timing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::faults::{Disruption, Faults, Nuisance};
use super::socket::{Input, Output, Socket, State};
use crate::blocking::Job;
use crate::slab::{Key, Slab};
use crate::sys::Address;
use crate::sys::errno::Errno;
use crate::timer::Timers;

const FIRST_FREE_PORT: u16 = 32768;

pub(super) struct Kernel {
    pub faults: Faults,
    /// Those that have struck, in words.
    pub disruptions: Vec<String>,
    pub sockets: Slab<Socket>,
    /// For each poller, the indices of the sockets that may be ready.
    pub stirred: Vec<BTreeSet<u32>>,
    pub bytes_moved: u64,
    /// By [`wildcard`].
    listeners: BTreeMap<Address, Vec<Key>>,
    agenda: Timers<Happening>,
    time: Arc<AtomicU64>,
    last_port: u16,
}

enum Happening {
    On(Key, Action),
    Arrival(Arrival),
    Job(Job),
}

/// The end of a datagram's way, which does not depend on its sender.
type Arrival = Box<dyn FnOnce(&mut Kernel) + Send>;

/// Something that the network does to a socket, unless that is gone by then.
type Action = fn(&mut Kernel, Key);

impl Kernel {
    pub(super) fn new(faults: Faults, time: Arc<AtomicU64>) -> Self {
        let (disruptions, sockets, stirred, bytes_moved, listeners, agenda) = Default::default();
        let last_port = u16::MAX;
        Self {
            faults,
            disruptions,
            sockets,
            stirred,
            bytes_moved,
            listeners,
            agenda,
            time,
            last_port,
        }
    }

    pub(super) fn socket(&mut self, key: Key) -> &mut Socket {
        self.sockets.get_mut(key).expect("a socket stays until it is closed")
    }

    fn peer(&self, key: Key) -> Option<&Socket> {
        self.sockets.get(self.sockets.get(key)?.peer?)
    }

    /// Rolls the dice for `disruption`, which would hit `whom`.
    pub(super) fn disrupts(&mut self, disruption: Disruption, whom: impl Display) -> bool {
        let strikes = self.faults.disrupts(disruption);
        if strikes {
            let time = Duration::from_nanos(self.time.load(Relaxed));
            self.disruptions.push(format!("{disruption:?} of {whom} at {time:?}"));
        }
        strikes
    }

    pub(super) fn listen(&mut self, address: Address, shares_port: bool) -> Result<Key, Errno> {
        let address = address.as_ip().map_or(address, |ip| self.with_port(ip).into());
        let collides = |other: &Socket| {
            (covers(&address, &other.local) || covers(&other.local, &address))
                && !(shares_port
                    && matches!(other.state, State::Listening { shares_port: true, .. }))
        };
        if self.listeners_on(&address).any(|(_, other)| collides(other)) {
            return Err(Errno::EADDRINUSE);
        }
        let state = State::Listening { backlog: VecDeque::new(), shares_port };
        let key = self.sockets.insert(Socket::new(state, address.clone(), address.clone()));
        self.listeners.entry(wildcard(&address)).or_default().push(key);
        Ok(key)
    }

    pub(super) fn connect(&mut self, remote: Address, local: Option<SocketAddr>) -> Key {
        let local = remote.as_ip().map_or(Address::Unnamed, |remote| {
            self.with_port(local.unwrap_or((remote.ip(), 0).into())).into()
        });
        let key = self.new_stream(State::Connecting, local.clone(), remote);
        let delay = self.latency(local);
        self.after(delay, key, Self::shake_hands);
        key
    }

    /// Two connected sockets whose buffers have no limit.
    pub(super) fn pair(&mut self) -> (Key, Key) {
        let [near, far] = [(); 2].map(|()| self.with_port((Ipv4Addr::LOCALHOST, 0).into()));
        let near_end = self.sockets.insert(Socket::new(State::Connected, near.into(), far.into()));
        let far_end = self.sockets.insert(Socket::new(State::Connected, far.into(), near.into()));
        self.join(near_end, far_end);
        (near_end, far_end)
    }

    pub(super) fn with_port(&mut self, mut address: SocketAddr) -> SocketAddr {
        while address.port() == 0 {
            self.last_port = self.last_port.checked_add(1).unwrap_or(FIRST_FREE_PORT);
            let candidate = SocketAddr::new(address.ip(), self.last_port);
            if self.listeners_on(&candidate.into()).next().is_none() {
                address.set_port(self.last_port);
            }
        }
        address
    }

    fn new_stream(&mut self, state: State, local: Address, remote: Address) -> Key {
        let (window, send_buffer) = (self.faults.buffer_size(), self.faults.buffer_size());
        self.sockets.insert(Socket { window, send_buffer, ..Socket::new(state, local, remote) })
    }

    fn join(&mut self, one: Key, other: Key) {
        (self.socket(one).peer, self.socket(other).peer) = (Some(other), Some(one));
    }

    /// How much a write would take.
    pub(super) fn room(&self, key: Key) -> usize {
        let socket = &self.sockets[key.index()];
        let window = self.peer(key).map_or(usize::MAX, Socket::free_window);
        window.saturating_add(socket.send_buffer).saturating_sub(socket.outbox.len())
    }

    /// With unread input, or on request, it resets the connection. Otherwise FIN follows the data.
    pub(super) fn close(&mut self, key: Key, reset: bool) {
        let socket = self.socket(key);
        if socket.is_connected() && !reset && socket.inbox.is_empty() {
            (socket.orphaned, _) = (true, socket.shut_output());
            return self.stir(key);
        }
        let Some(Socket { state, local, peer, .. }) = self.sockets.remove(key) else { return };
        if let State::Listening { backlog, .. } = state {
            self.listeners.entry(wildcard(&local)).or_default().retain(|&other| other != key);
            backlog.into_iter().for_each(|waiting| self.close(waiting, true));
        }
        peer.into_iter().for_each(|peer| self.send_reset(peer));
    }

    /// Follows every change of a socket, which may have made it or its peer ready, or able to send.
    pub(super) fn stir(&mut self, key: Key) {
        let peer = self.sockets.get(key).and_then(|socket| socket.peer);
        for key in [Some(key), peer].into_iter().flatten() {
            let Some(socket) = self.sockets.get(key) else { continue };
            if let Some(watch) = socket.watch {
                self.stirred[watch.poller].insert(key.index());
            }
            if socket.orphaned && (!socket.is_connected() || socket.output == Output::FinSent) {
                self.sockets.remove(key);
            } else if !socket.transmitting && self.can_transmit(key) {
                let local = socket.local.clone();
                self.socket(key).transmitting = true;
                let delay = self.latency(local);
                self.after(delay, key, Self::transmit);
            }
        }
    }

    fn can_transmit(&self, key: Key) -> bool {
        let socket = &self.sockets[key.index()];
        let is_full =
            self.peer(key).is_some_and(|peer| peer.takes_input() && peer.free_window() == 0);
        socket.is_connected()
            && if socket.outbox.is_empty() { socket.output == Output::FinQueued } else { !is_full }
    }

    fn latency(&mut self, sender: impl Display) -> u64 {
        if self.disrupts(Disruption::Stall, sender) {
            self.faults.stall()
        } else {
            self.faults.delay(Nuisance::Delay)
        }
    }

    pub(super) fn send_reset(&mut self, to: Key) {
        let delay = self.faults.delay(Nuisance::Delay);
        self.after(delay, to, |kernel, key| kernel.socket(key).reset());
    }

    /// Never runs it in this call, whose caller may hold a lock that the job wants.
    pub(super) fn offload(&mut self, job: Job) {
        let delay = self.faults.delay(Nuisance::Delay);
        self.plan(delay, Happening::Job(job));
    }

    /// With no delay it happens inside the caller's system call, as on loopback.
    fn after(&mut self, delay: u64, key: Key, action: Action) {
        if delay == 0 {
            self.act(key, action)
        } else {
            self.plan(delay, Happening::On(key, action))
        }
    }

    /// Like [`after`](Self::after), for a datagram.
    pub(super) fn carry(&mut self, delay: u64, arrival: Arrival) {
        if delay == 0 { arrival(self) } else { self.plan(delay, Happening::Arrival(arrival)) }
    }

    fn plan(&mut self, delay: u64, happening: Happening) {
        self.agenda.insert(self.time.load(Relaxed).saturating_add(delay), happening);
    }

    pub(super) fn next_deadline(&self) -> Option<u64> {
        self.agenda.next_deadline()
    }

    /// Lets all happen that is due, as far as the first job, which it returns.
    pub(super) fn catch_up(&mut self) -> Option<Job> {
        loop {
            let (key, _) = self.agenda.expire(self.time.load(Relaxed))?;
            match self.agenda.remove(key)? {
                Happening::On(socket, action) => self.act(socket, action),
                Happening::Arrival(arrival) => arrival(self),
                Happening::Job(job) => return Some(job),
            }
        }
    }

    fn act(&mut self, key: Key, action: Action) {
        if self.sockets.get(key).is_some() {
            action(self, key);
            self.stir(key);
        }
    }

    fn shake_hands(&mut self, client: Key) {
        let Socket { local, remote, .. } = self.socket(client);
        let (local, remote) = (local.clone(), remote.clone());
        let listener = self.listener_for(&remote);
        let Some(listener) = listener.filter(|_| !self.disrupts(Disruption::FailedConnect, &local))
        else {
            return self.socket(client).reset();
        };
        let server = self.new_stream(State::Connected, remote, local);
        self.join(client, server);
        self.socket(client).state = State::Connected;
        if let State::Listening { backlog, .. } = &mut self.socket(listener).state {
            backlog.push_back(server);
        }
        self.stir(listener);
    }

    fn listeners_on(&self, address: &Address) -> impl Iterator<Item = (Key, &Socket)> {
        let keys = self.listeners.get(&wildcard(address)).into_iter().flatten();
        keys.map(|&key| (key, &self.sockets[key.index()]))
    }

    fn listener_for(&mut self, address: &Address) -> Option<Key> {
        let listeners = self.listeners_on(address);
        let willing = listeners.filter(|(_, listener)| covers(&listener.local, address));
        let keys: Vec<_> = willing.map(|(key, _)| key).collect();
        (!keys.is_empty()).then(|| *self.faults.random.pick(&keys))
    }

    fn transmit(&mut self, key: Key) {
        let socket = self.socket(key);
        let (local, peer) =
            (socket.local.clone(), socket.peer.expect("only connected sockets transmit"));
        if !socket.is_connected() {
            return;
        }
        // After each of these it stays `transmitting`, and so sends nothing more.
        if self.disrupts(Disruption::Reset, &local) {
            self.send_reset(key);
            return self.send_reset(peer);
        }
        let is_taken = self.sockets.get(peer).is_some_and(Socket::takes_input);
        if !is_taken && !self.socket(key).outbox.is_empty() {
            return self.send_reset(key);
        }
        self.socket(key).transmitting = false;
        let ending = if self.socket(key).outbox.is_empty() {
            self.socket(key).output = Output::FinSent;
            Some(Input::Ended)
        } else {
            self.move_bytes(key, peer);
            self.disrupts(Disruption::HalfClose, local).then_some(Input::Cut)
        };
        if let Some(ending) = ending.filter(|_| is_taken) {
            self.socket(peer).input = ending;
        }
    }

    fn move_bytes(&mut self, from: Key, to: Key) {
        let most = self.socket(from).outbox.len().min(self.socket(to).free_window());
        let count = self.faults.portion(most);
        let growth = self.faults.buffer_growth(count);
        let mut outbox = std::mem::take(&mut self.socket(from).outbox);
        self.socket(to).inbox.extend(&outbox.make_contiguous()[..count]);
        outbox.drain(..count);
        let sender = self.socket(from);
        sender.outbox = outbox;
        sender.acknowledged += count as u64;
        sender.send_buffer += growth;
    }
}

/// The same for all addresses that could collide: those with one port, or one name.
fn wildcard(address: &Address) -> Address {
    let any = |ip: SocketAddr| Address::Ip((Ipv4Addr::UNSPECIFIED, ip.port()).into());
    address.as_ip().map_or_else(|| address.clone(), any)
}

/// Whether a listener on `bound` takes connections to `address`, which has the same [`wildcard`].
pub(super) fn covers(bound: &Address, address: &Address) -> bool {
    bound.as_ip().zip(address.as_ip()).is_none_or(|(bound, address)| {
        bound.ip() == address.ip()
            || bound.ip().is_unspecified() && (bound.is_ipv6() || address.is_ipv4())
    })
}
