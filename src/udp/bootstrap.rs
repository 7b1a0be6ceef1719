//! Sets a UDP socket up.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use super::endpoint::Endpoint;
use super::shared::{Limits, Shared};
use super::state::set_membership;
use super::{Channel, Handler, Interface};
use crate::bootstrap::Target;
use crate::buffer::ENTRY_OVERHEAD;
use crate::error::{Error, Result};
use crate::event_loop::EventLoopGroup;
use crate::sys::datagram::MAX_LEN;
use crate::sys::options::ListenOptions;
use crate::sys::udp::{DatagramOptions, Membership};
use crate::transport::{DatagramSocket, System, adopt_datagram_socket};

/// Sets up UDP sockets. A bad setting is reported by [`bind`](Self::bind).
#[derive(Clone, Debug)]
#[must_use]
pub struct Bootstrap {
    loops: EventLoopGroup,
    binding: ListenOptions,
    options: DatagramOptions,
    limits: Limits,
    peer: Option<Target>,
    groups: Vec<(IpAddr, Interface)>,
}

impl Bootstrap {
    /// Puts each socket on the next of `loops`: a group, or one loop.
    pub fn new(loops: impl Into<EventLoopGroup>) -> Self {
        Self {
            loops: loops.into(),
            binding: ListenOptions {
                backlog: None,
                reuse_address: false,
                reuse_port: false,
                v6_only: false,
                file_mode: None,
            },
            options: DatagramOptions { segmentation: true, ..DatagramOptions::default() },
            limits: Limits {
                max_len: MAX_LEN,
                max_pending: 1024 * 1024,
                back_pressure: true,
                linger: Duration::from_secs(5),
            },
            peer: None,
            groups: Vec::new(),
        }
    }

    /// Exchanges datagrams with `peer` alone, and hears of its ICMP errors. Of a name's addresses,
    /// the first that the socket can connect to is used.
    pub fn connect(mut self, peer: impl Into<Target>) -> Self {
        self.peer = Some(peer.into());
        self
    }

    /// `SO_BROADCAST`, which allows sending to a broadcast address. Default: off.
    pub fn broadcast(mut self, enabled: bool) -> Self {
        self.options.broadcast = Some(enabled);
        self
    }

    /// `SO_REUSEADDR`, which lets the members of a multicast group share a port. Default: off.
    pub fn reuse_address(mut self, enabled: bool) -> Self {
        self.binding.reuse_address = enabled;
        self
    }

    /// `SO_REUSEPORT`, which lets sockets that set it share the port. Linux and FreeBSD spread the
    /// peers over them. Default: off.
    pub fn reuse_port(mut self, enabled: bool) -> Self {
        self.binding.reuse_port = enabled;
        self
    }

    /// `IPV6_V6ONLY`. Default: off whatever the system's is, so `[::]` takes IPv4 too.
    /// On OpenBSD it is always on.
    pub fn v6_only(mut self, enabled: bool) -> Self {
        self.binding.v6_only = enabled;
        self
    }

    /// `SO_SNDBUF`. Default: the system's, or 128 KiB if that is more.
    pub fn send_buffer(mut self, bytes: usize) -> Self {
        self.options.send_buffer = Some(bytes);
        self
    }

    /// `SO_RCVBUF`, beyond which the kernel drops datagrams. Default: the system's, or 128 KiB if
    /// that is more.
    pub fn receive_buffer(mut self, bytes: usize) -> Self {
        self.options.receive_buffer = Some(bytes);
        self
    }

    /// Joins a multicast group, besides those named before.
    pub fn join(mut self, group: impl Into<IpAddr>, interface: Interface) -> Self {
        self.groups.push((group.into(), interface));
        self
    }

    /// Where multicast datagrams leave. Default: where the routing table says.
    pub fn multicast_interface(mut self, interface: Interface) -> Self {
        self.options.multicast_interface = interface;
        self
    }

    /// The time to live of multicast datagrams. Default: 1, which no router forwards.
    pub fn multicast_hops(mut self, hops: u8) -> Self {
        self.options.multicast_hops = Some(hops);
        self
    }

    /// Whether members on this machine get the multicast datagrams that it sends. Default: on.
    pub fn multicast_loop(mut self, enabled: bool) -> Self {
        self.options.multicast_loop = Some(enabled);
        self
    }

    /// Whether Linux is handed a run of equal datagrams to one peer as one packet to cut up
    /// (`UDP_SEGMENT`). Peers see no difference, but a capture on this machine does. Default: on.
    pub fn segmentation_offload(mut self, enabled: bool) -> Self {
        self.options.segmentation = enabled;
        self
    }

    /// A longer datagram is dropped, and reported as
    /// [`FrameTooLong`](crate::ErrorKind::FrameTooLong). Default and maximum: 65,535, which every
    /// datagram fits.
    pub fn max_len(mut self, bytes: usize) -> Self {
        self.limits.max_len = bytes.min(MAX_LEN);
        self
    }

    /// The cap on the send queue, in which a datagram counts its length and 96 bytes. The channel
    /// is unwritable from over a quarter of this until it is down to an eighth. Default: 1 MiB.
    pub fn max_pending(mut self, bytes: usize) -> Self {
        self.limits.max_pending = bytes;
        self
    }

    /// Whether reading stops while the channel is unwritable. Default: on.
    pub fn back_pressure(mut self, enabled: bool) -> Self {
        self.limits.back_pressure = enabled;
        self
    }

    /// How long a close waits for the send queue to drain. Default: 5 seconds.
    pub fn linger(mut self, time: Duration) -> Self {
        self.limits.linger = time;
        self
    }

    /// Binds a socket to `address`, and has `make` build its handler on its loop. Peers can send as
    /// soon as this returns. Names are looked up in this call, and the first address that can be
    /// bound is used.
    ///
    /// # Errors
    /// If an address is not valid or is in use, a setting is not valid, or the loop cannot start.
    pub fn bind<H: Handler>(
        &self,
        address: impl Into<Target>,
        make: impl FnOnce() -> H + Send + 'static,
    ) -> Result<Channel> {
        let socket = self.first_of(&address.into(), |address| {
            let bound = self.system().bind(address, &self.binding, &self.options);
            bound.map_err(|error| Error::io(format!("bind to {address}"), error))
        })?;
        self.open(socket, make)
    }

    /// Like [`bind`](Self::bind), for a UDP socket that is bound already, and perhaps connected.
    /// `reuse_address`, `reuse_port` and `v6_only` do not apply.
    ///
    /// # Errors
    /// As for `bind`, and if it is another kind of socket.
    pub fn adopt<H: Handler>(
        &self,
        socket: impl Into<OwnedFd>,
        make: impl FnOnce() -> H + Send + 'static,
    ) -> Result<Channel> {
        let socket = adopt_datagram_socket(socket.into(), &self.options);
        self.open(socket.map_err(|error| Error::io("adopt a UDP socket", error))?, make)
    }

    fn open<H: Handler>(
        &self,
        mut socket: Box<dyn DatagramSocket>,
        make: impl FnOnce() -> H + Send + 'static,
    ) -> Result<Channel> {
        self.prepare(&mut *socket)?;
        let shared = Arc::new(Shared::new(self.loops.next().clone(), &*socket, self.limits));
        let start = move |shared, local: &_| Endpoint::start(local, &shared, socket, make);
        shared.event_loop.post(Arc::clone(&shared), start)?;
        Ok(Channel::new(shared, Some(self.loops.clone())))
    }

    fn prepare(&self, socket: &mut dyn DatagramSocket) -> Result<()> {
        if self.limits.max_pending < ENTRY_OVERHEAD {
            return Err(Error::invalid("max_pending is too small for even an empty datagram"));
        }
        for &(group, interface) in &self.groups {
            set_membership(socket, Membership::Join, group, interface)?;
        }
        let Some(peer) = &self.peer else { return Ok(()) };
        self.first_of(peer, |peer| {
            socket.connect(peer).map_err(|error| Error::io(format!("connect to {peer}"), error))
        })
    }

    /// The first success of `attempt` on the addresses of `target`, or else its first error.
    fn first_of<T>(
        &self,
        target: &Target,
        mut attempt: impl FnMut(SocketAddr) -> Result<T>,
    ) -> Result<T> {
        target.first_of(self.system(), |address| {
            let not_ip = || Error::invalid(format!("UDP needs an IP address, and not {address}"));
            attempt(address.as_ip().ok_or_else(not_ip)?)
        })
    }

    fn system(&self) -> &dyn System {
        &**self.loops.loops()[0].system()
    }
}
