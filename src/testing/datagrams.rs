//! Datagram sockets in memory, and the network between them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;

use super::faults::{Disruption, Nuisance};
use super::kernel::{Kernel, covers};
use super::memory::Descriptor;
use super::socket::{Port, Socket, State};
use crate::slab::Key;
use crate::sys::datagram::{Arrival, BATCH, Scratch};
use crate::sys::errno::{self, Errno};
use crate::sys::udp::{Interface, Membership};
use crate::transport::{Datagram, DatagramSocket, canonical};

/// What 16 bits of length leave after the headers that they count.
const LONGEST_V4: usize = 65_507;
const LONGEST_V6: usize = 65_527;

impl Kernel {
    pub(super) fn bind(&mut self, address: SocketAddr, is_shared: bool) -> Result<Key, Errno> {
        let local = self.with_port(address);
        let collides = |(_, other): (Key, &Port)| {
            let (ours, theirs) = (local.into(), other.local.into());
            (covers(&ours, &theirs) || covers(&theirs, &ours)) && !(is_shared && other.is_shared)
        };
        if self.ports(local.port()).any(collides) {
            let picks_port = address.port() == 0;
            return if picks_port { self.bind(address, is_shared) } else { Err(Errno::EADDRINUSE) };
        }
        let state = State::Datagrams(Box::new(Port::new(local, is_shared)));
        Ok(self.sockets.insert(Socket::new(state, local.into(), local.into())))
    }

    fn port(&mut self, key: Key) -> &mut Port {
        let State::Datagrams(port) = &mut self.socket(key).state else {
            unreachable!("a socket keeps its kind")
        };
        port
    }

    fn ports(&self, number: u16) -> impl Iterator<Item = (Key, &Port)> {
        self.sockets.keys().into_iter().filter_map(move |key| {
            let State::Datagrams(port) = &self.sockets[key.index()].state else { return None };
            (port.local.port() == number).then_some((key, &**port))
        })
    }

    fn send_datagram(&mut self, sender: Key, datagram: &Datagram) -> Result<(), Errno> {
        let (port, to) = (self.port(sender), canonical(datagram.peer));
        port.error.take().map_or(Ok(()), Err)?;
        if datagram.bytes.len() > if to.is_ipv4() { LONGEST_V4 } else { LONGEST_V6 } {
            return Err(Errno::EMSGSIZE);
        }
        let from = source(port.local, to.ip());
        self.bytes_moved += 1 + datagram.bytes.len() as u64;
        if self.disrupts(Disruption::Loss, from) {
            return Ok(());
        }
        for _ in 0..=u8::from(self.disrupts(Disruption::Duplication, from)) {
            // Each has a delay of its own, which is what reorders them.
            let delay = self.faults.delay(Nuisance::Delay);
            let datagram = Datagram { bytes: datagram.bytes.clone(), peer: from };
            self.carry(delay, Box::new(move |kernel| kernel.arrive(sender, to, &datagram)));
        }
        Ok(())
    }

    fn arrive(&mut self, sender: Key, to: SocketAddr, datagram: &Datagram) {
        let takes = |port: &Port| {
            covers(&port.local.into(), &to.into())
                && port.peer.is_none_or(|peer| peer == datagram.peer)
                && (!to.ip().is_multicast() || port.groups.contains(&to.ip()))
        };
        let willing = self.ports(to.port()).filter(|(_, port)| takes(port));
        let mut receivers: Vec<_> = willing.map(|(key, _)| key).collect();
        if !to.ip().is_multicast() && to.ip() != Ipv4Addr::BROADCAST {
            if receivers.is_empty() {
                return self.bounce(sender);
            }
            // A peer stays with one of the sockets that share a port.
            receivers = vec![receivers[usize::from(datagram.peer.port()) % receivers.len()]];
        }
        for key in receivers {
            self.port(key).inbox.push_back(datagram.clone());
            self.stir(key);
        }
    }

    /// Port unreachable, of which only a connected socket hears.
    fn bounce(&mut self, sender: Key) {
        if self.sockets.get(sender).is_some() && self.port(sender).peer.is_some() {
            self.port(sender).error = Some(Errno::ECONNREFUSED);
            self.stir(sender);
        }
    }
}

/// The address that a datagram from a socket on `local` shows to `to`.
fn source(local: SocketAddr, to: IpAddr) -> SocketAddr {
    let ip = match to {
        _ if !local.ip().is_unspecified() => local.ip(),
        IpAddr::V4(to) if to.is_multicast() || to.is_broadcast() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(to) if to.is_multicast() => Ipv6Addr::LOCALHOST.into(),
        _ => to,
    };
    (ip, local.port()).into()
}

impl DatagramSocket for Descriptor {
    fn descriptor(&self) -> RawFd {
        self.number()
    }

    fn connect(&mut self, peer: SocketAddr) -> io::Result<()> {
        self.memory.kernel().port(self.key).peer = Some(canonical(peer));
        Ok(())
    }

    fn receive_batch(
        &mut self,
        _: &mut Scratch,
        each: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<Option<usize>> {
        let mut receive = |kernel: &mut Kernel| {
            kernel.port(self.key).error.take().map_or(Ok(()), Err)?;
            let most = kernel.port(self.key).inbox.len().min(BATCH);
            let count = kernel.faults.portion(most);
            for Datagram { bytes, peer } in kernel.port(self.key).inbox.drain(..count) {
                each(Arrival { bytes: &bytes, peer, is_cut: false });
            }
            kernel.bytes_moved += count as u64;
            if count == 0 { Err(Errno::EAGAIN) } else { Ok(count) }
        };
        errno::nonblocking(|| self.unreliably(&mut receive))
    }

    fn send_batch(&mut self, datagrams: &[Datagram]) -> io::Result<Option<usize>> {
        let send = |kernel: &mut Kernel| {
            let rest = &datagrams[1..kernel.faults.portion(datagrams.len().min(BATCH))];
            kernel.send_datagram(self.key, &datagrams[0])?;
            // As with `sendmmsg`, the error of a later datagram is lost.
            let sent = rest.iter().map_while(|next| kernel.send_datagram(self.key, next).ok());
            Ok(1 + sent.count())
        };
        errno::nonblocking(|| self.unreliably(send))
    }

    fn set_membership(&self, change: Membership, group: IpAddr, _: Interface) -> io::Result<()> {
        let mut kernel = self.memory.kernel();
        let groups = &mut kernel.port(self.key).groups;
        let outcome = match change {
            _ if !group.is_multicast() => Err(Errno::EINVAL),
            Membership::Join => groups.insert(group).then_some(()).ok_or(Errno::EADDRINUSE),
            Membership::Leave => groups.remove(&group).then_some(()).ok_or(Errno::EADDRNOTAVAIL),
        };
        Ok(outcome?)
    }

    fn take_error(&self) -> Option<io::Error> {
        self.memory.kernel().port(self.key).error.take().map(Into::into)
    }

    fn local_addr(&self) -> SocketAddr {
        self.memory.kernel().port(self.key).local
    }

    fn peer_addr(&self) -> Option<SocketAddr> {
        self.memory.kernel().port(self.key).peer
    }
}
