//! The seam for datagrams, on the system's UDP sockets.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use super::{Datagram, DatagramSocket, canonical};
use crate::sys::datagram::{self, Arrival, Manner, Scratch};
use crate::sys::segment;
use crate::sys::udp::{self, DatagramOptions, Interface, Membership};

pub(super) struct Udp {
    socket: UdpSocket,
    local: SocketAddr,
    peer: Option<SocketAddr>,
    sends_runs: bool,
}

impl Udp {
    pub(super) fn new(socket: UdpSocket, options: &DatagramOptions) -> io::Result<Self> {
        let (local, peer) = (socket.local_addr()?, socket.peer_addr().ok());
        udp::configure(&socket, options)?;
        // Broadcasts are copied as multicasts are, and cannot be told by their address.
        let sends_runs =
            options.segmentation && !socket.broadcast()? && segment::is_available(&socket);
        Ok(Self { socket, local, peer, sends_runs })
    }

    fn send(&self, datagrams: &[Datagram], sends_runs: bool) -> io::Result<Option<usize>> {
        let parts = datagrams.iter().map(|it| (&it.bytes[..], self.in_own_family(it.peer)));
        let manner = Manner { is_connected: self.peer.is_some(), sends_runs };
        datagram::send(self.socket.as_fd(), parts, manner)
    }

    /// Only Linux lets an IPv6 socket name an IPv4 peer as such.
    fn in_own_family(&self, peer: SocketAddr) -> SocketAddr {
        match peer {
            SocketAddr::V4(v4) if self.local.is_ipv6() => {
                (v4.ip().to_ipv6_mapped(), v4.port()).into()
            }
            _ => peer,
        }
    }
}

impl DatagramSocket for Udp {
    fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    fn connect(&mut self, peer: SocketAddr) -> io::Result<()> {
        self.socket.connect(self.in_own_family(peer))?;
        (self.local, self.peer) = (self.socket.local_addr()?, Some(self.socket.peer_addr()?));
        Ok(())
    }

    fn receive_batch(
        &mut self,
        scratch: &mut Scratch,
        each: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<Option<usize>> {
        datagram::receive(self.socket.as_fd(), scratch, each)
    }

    fn send_batch(&mut self, datagrams: &[Datagram]) -> io::Result<Option<usize>> {
        match self.send(datagrams, self.sends_runs) {
            Err(error)
                if self.sends_runs && datagrams.len() > 1 && segment::may_have_caused(&error) =>
            {
                // If they fail singly too, runs are not to blame.
                self.send(datagrams, false).inspect(|_| self.sends_runs = false)
            }
            outcome => outcome,
        }
    }

    fn set_membership(
        &self,
        change: Membership,
        group: IpAddr,
        interface: Interface,
    ) -> io::Result<()> {
        udp::set_membership(&self.socket, change, group, interface)
    }

    fn take_error(&self) -> Option<io::Error> {
        self.socket.take_error().unwrap_or_else(Some)
    }

    fn local_addr(&self) -> SocketAddr {
        canonical(self.local)
    }

    fn peer_addr(&self) -> Option<SocketAddr> {
        self.peer.map(canonical)
    }
}
