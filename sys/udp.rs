//! Creates UDP sockets, and sets their options and their multicast groups.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::sys::socket::{self, SockType, SockaddrStorage, getsockopt, sockopt};

use super::datagram::MAX_LEN;
use super::options::{self, ListenOptions, set, set_int};
use super::socket::{family_of, new_socket};

/// Takes the largest datagram and its overhead. The BSDs' default buffers do not.
const SMALLEST_BUFFER: usize = 2 * MAX_LEN;

/// A network interface, for multicast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interface {
    /// The one that the routing table picks.
    #[default]
    Any,
    /// For IPv4: the one that has this address.
    Address(Ipv4Addr),
    /// For IPv6: the one that has this index.
    Index(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Membership {
    Join,
    Leave,
}

/// `None` leaves an option as the socket has it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DatagramOptions {
    pub broadcast: Option<bool>,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub multicast_interface: Interface,
    pub multicast_hops: Option<u8>,
    pub multicast_loop: Option<bool>,
    pub segmentation: bool,
}

pub(crate) fn bind(address: SocketAddr, options: &ListenOptions) -> io::Result<UdpSocket> {
    let fd = new_socket(family_of(address), SockType::Datagram)?;
    options::configure_listener(&fd, address, options)?;
    socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(address))?;
    Ok(fd.into())
}

pub(crate) fn adopt(socket: UdpSocket) -> io::Result<UdpSocket> {
    if getsockopt(&socket, sockopt::SockType)? != SockType::Datagram {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a datagram socket"));
    }
    socket.set_nonblocking(true).map(|()| socket)
}

pub(crate) fn configure(socket: &UdpSocket, options: &DatagramOptions) -> io::Result<()> {
    let at_least = |current| (current < SMALLEST_BUFFER).then_some(SMALLEST_BUFFER);
    let send = options.send_buffer.or(at_least(getsockopt(socket, sockopt::SndBuf)?));
    let receive = options.receive_buffer.or(at_least(getsockopt(socket, sockopt::RcvBuf)?));
    options::set_buffers(socket, send, receive)?;
    options.broadcast.map_or(Ok(()), |enabled| socket.set_broadcast(enabled))?;
    send_multicast_by(socket, options.multicast_interface)?;
    if socket.local_addr()?.is_ipv4() {
        return configure_multicast_v4(socket, options);
    }
    // Linux applies IPv4's options to the IPv4 traffic of an IPv6 socket. Others refuse them.
    _ = configure_multicast_v4(socket, options);
    if let Some(hops) = options.multicast_hops {
        set_int(socket, libc::IPPROTO_IPV6, libc::IPV6_MULTICAST_HOPS, hops)?;
    }
    options.multicast_loop.map_or(Ok(()), |enabled| socket.set_multicast_loop_v6(enabled))
}

fn configure_multicast_v4(socket: &UdpSocket, options: &DatagramOptions) -> io::Result<()> {
    options.multicast_hops.map_or(Ok(()), |hops| socket.set_multicast_ttl_v4(hops.into()))?;
    options.multicast_loop.map_or(Ok(()), |enabled| socket.set_multicast_loop_v4(enabled))
}

fn send_multicast_by(socket: &UdpSocket, interface: Interface) -> io::Result<()> {
    match interface {
        Interface::Any => Ok(()),
        Interface::Address(ip) => {
            set(socket, libc::IPPROTO_IP, libc::IP_MULTICAST_IF, &ip.octets())
        }
        Interface::Index(index) => set(socket, libc::IPPROTO_IPV6, libc::IPV6_MULTICAST_IF, &index),
    }
}

pub(crate) fn set_membership(
    socket: &UdpSocket,
    change: Membership,
    group: IpAddr,
    interface: Interface,
) -> io::Result<()> {
    let v4 = |group, ip| match change {
        Membership::Join => socket.join_multicast_v4(&group, &ip),
        Membership::Leave => socket.leave_multicast_v4(&group, &ip),
    };
    let v6 = |group, index| match change {
        Membership::Join => socket.join_multicast_v6(&group, index),
        Membership::Leave => socket.leave_multicast_v6(&group, index),
    };
    match (group, interface) {
        (IpAddr::V4(group), Interface::Any) => v4(group, Ipv4Addr::UNSPECIFIED),
        (IpAddr::V4(group), Interface::Address(ip)) => v4(group, ip),
        (IpAddr::V6(group), Interface::Any) => v6(group, 0),
        (IpAddr::V6(group), Interface::Index(index)) => v6(group, index),
        _ => {
            let why = "IPv4 names an interface by its address, and IPv6 by its index";
            Err(io::Error::new(io::ErrorKind::InvalidInput, why))
        }
    }
}
