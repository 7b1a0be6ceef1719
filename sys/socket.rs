//! Creates and configures TCP sockets, all of them non-blocking and close-on-exec.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrLike, SockaddrStorage, setsockopt,
    sockopt,
};

use super::errno::nonblocking;

const FLAGS: SockFlag = SockFlag::SOCK_NONBLOCK.union(SockFlag::SOCK_CLOEXEC);

/// Options of a connection. Accepted sockets inherit them from their listener.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamOptions {
    pub no_delay: bool,
    pub keep_alive: Option<KeepAlive>,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeepAlive {
    pub idle: Duration,
    pub interval: Duration,
    pub probes: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ListenOptions {
    /// `None` asks for the system's maximum.
    pub backlog: Option<u32>,
    pub reuse_address: bool,
    pub reuse_port: bool,
    pub v6_only: bool,
}

pub(crate) fn listen(
    address: SocketAddr,
    options: &ListenOptions,
    inherited: &StreamOptions,
) -> io::Result<TcpListener> {
    let fd = new_socket(address, inherited)?;
    setsockopt(&fd, sockopt::ReuseAddr, &options.reuse_address)?;
    if options.reuse_port {
        setsockopt(&fd, sockopt::ReusePort, &true)?;
    }
    if address.is_ipv6() {
        setsockopt(&fd, sockopt::Ipv6V6Only, &options.v6_only)?;
    }
    socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(address))?;
    let backlog = options.backlog.and_then(|len| Backlog::new(i32::try_from(len).ok()?).ok());
    socket::listen(&fd, backlog.unwrap_or(Backlog::MAXALLOWABLE))?;
    Ok(fd.into())
}

/// Takes the next connection and its peer's address. `None` means that the backlog is empty.
pub(crate) fn accept(listener: &TcpListener) -> io::Result<Option<(TcpStream, SocketAddr)>> {
    // nix's `accept4` drops the address, and `getpeername` fails once the peer has reset.
    nonblocking(|| {
        // SAFETY: all zeros is a valid `sockaddr_storage`.
        let mut storage: libc::sockaddr_storage = unsafe { std::mem::zeroed() };
        let mut len = SockaddrStorage::size();
        let address = (&raw mut storage).cast::<libc::sockaddr>();
        // SAFETY: `address` points to `len` writable bytes.
        let fd = unsafe { libc::accept4(listener.as_raw_fd(), address, &mut len, FLAGS.bits()) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        let stream = unsafe { TcpStream::from_raw_fd(Errno::result(fd)?) };
        // SAFETY: the kernel has written an address of `len` bytes there.
        let peer = unsafe { SockaddrStorage::from_raw(address, Some(len)) };
        Ok((stream, peer.as_ref().and_then(to_std).ok_or(Errno::EAFNOSUPPORT)?))
    })
}

fn to_std(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&v4| v4.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
}

/// Starts to connect. The socket turns writable when the outcome is known.
pub(crate) fn connect(
    remote: SocketAddr,
    local: Option<SocketAddr>,
    options: &StreamOptions,
) -> io::Result<TcpStream> {
    let fd = new_socket(remote, options)?;
    if let Some(local) = local {
        setsockopt(&fd, sockopt::ReuseAddr, &true)?;
        socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(local))?;
    }
    match socket::connect(fd.as_raw_fd(), &SockaddrStorage::from(remote)) {
        // An interrupted `connect` carries on in the background, so it is not retried.
        Ok(()) | Err(Errno::EINPROGRESS | Errno::EINTR) => Ok(fd.into()),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether a socket that has turned writable is connected. False means that it is still trying.
pub(crate) fn connect_outcome(stream: &TcpStream) -> io::Result<bool> {
    match stream.peer_addr() {
        // With no listener on a port in the ephemeral range, a socket can be given that very port
        // and connect to itself.
        Ok(peer) if peer == stream.local_addr()? => Err(Errno::ECONNREFUSED.into()),
        Ok(_) => Ok(true),
        Err(_) => stream.take_error()?.map_or(Ok(false), Err),
    }
}

fn new_socket(address: SocketAddr, options: &StreamOptions) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let fd = socket::socket(family, SockType::Stream, FLAGS, None)?;
    configure(&fd, options)?;
    Ok(fd)
}

pub(crate) fn configure(fd: &impl AsFd, options: &StreamOptions) -> io::Result<()> {
    setsockopt(fd, sockopt::TcpNoDelay, &options.no_delay)?;
    if let Some(KeepAlive { idle, interval, probes }) = options.keep_alive {
        let seconds = |time: Duration| time.as_secs().try_into().unwrap_or(u32::MAX);
        setsockopt(fd, sockopt::KeepAlive, &true)?;
        setsockopt(fd, sockopt::TcpKeepIdle, &seconds(idle))?;
        setsockopt(fd, sockopt::TcpKeepInterval, &seconds(interval))?;
        setsockopt(fd, sockopt::TcpKeepCount, &probes)?;
    }
    // The kernel takes an `int`, and lowers it to its own maximum.
    let as_int = |size: usize| size.min(i32::MAX as usize);
    if let Some(size) = options.send_buffer {
        setsockopt(fd, sockopt::SndBuf, &as_int(size))?;
    }
    if let Some(size) = options.receive_buffer {
        setsockopt(fd, sockopt::RcvBuf, &as_int(size))?;
    }
    Ok(())
}

/// Makes the coming `close` drop the send queue and reset the connection.
pub(crate) fn reset_on_close(fd: &impl AsFd) -> io::Result<()> {
    Ok(setsockopt(fd, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?)
}
