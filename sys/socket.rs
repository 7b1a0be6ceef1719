//! Creates sockets, all of them non-blocking and close-on-exec.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::c_int;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrLike, SockaddrStorage};

use super::errno::nonblocking;
use super::options::{self, ListenOptions, StreamOptions};

#[cfg(accept4)]
const FLAGS: SockFlag = SockFlag::SOCK_NONBLOCK.union(SockFlag::SOCK_CLOEXEC);
#[cfg(not(accept4))]
const FLAGS: SockFlag = SockFlag::empty();

pub(crate) fn listen(
    address: SocketAddr,
    options: &ListenOptions,
    inherited: &StreamOptions,
) -> io::Result<TcpListener> {
    let fd = new_tcp_socket(address, inherited)?;
    options::configure_listener(&fd, address, options)?;
    socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(address))?;
    start_listening(&fd, options)?;
    Ok(fd.into())
}

pub(crate) fn start_listening(fd: &impl AsRawFd, options: &ListenOptions) -> io::Result<()> {
    // The kernel lowers this to its own maximum. nix would refuse more than the header's, often
    // 128.
    let backlog = options.backlog.and_then(|len| len.try_into().ok()).unwrap_or(c_int::MAX);
    // SAFETY: the call takes no pointers.
    Errno::result(unsafe { libc::listen(fd.as_raw_fd(), backlog) })?;
    Ok(())
}

/// Takes the next connection and its peer's address. `None` means that the backlog is empty.
pub(crate) fn accept(listener: &TcpListener) -> io::Result<Option<(TcpStream, SocketAddr)>> {
    // nix's `accept4` drops the address, and `getpeername` fails once the peer has reset.
    nonblocking(|| {
        // SAFETY: all zeros is a valid `sockaddr_storage`.
        let mut storage: libc::sockaddr_storage = unsafe { std::mem::zeroed() };
        let mut len = SockaddrStorage::size();
        let address = (&raw mut storage).cast::<libc::sockaddr>();
        #[cfg(accept4)]
        // SAFETY: `address` points to `len` writable bytes.
        let fd = unsafe { libc::accept4(listener.as_raw_fd(), address, &mut len, FLAGS.bits()) };
        #[cfg(not(accept4))]
        // SAFETY: `address` points to `len` writable bytes.
        let fd = unsafe { libc::accept(listener.as_raw_fd(), address, &mut len) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        let stream = with_flags(unsafe { OwnedFd::from_raw_fd(Errno::result(fd)?) })?.into();
        // SAFETY: the kernel has written an address of `len` bytes there.
        let peer = unsafe { SockaddrStorage::from_raw(address, Some(len)) };
        // The BSDs may give no address for a connection that has been reset.
        Ok((stream, peer.as_ref().and_then(to_std).ok_or(Errno::ECONNABORTED)?))
    })
}

pub(super) fn to_std(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&v4| v4.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
}

/// Starts to connect. The socket turns writable when the outcome is known.
pub(crate) fn connect(
    remote: SocketAddr,
    local: Option<SocketAddr>,
    options: &StreamOptions,
) -> io::Result<TcpStream> {
    let fd = new_tcp_socket(remote, options)?;
    if let Some(local) = local {
        options::reuse_address(&fd, true)?;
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

/// False for a TCP socket, and an error for anything but the two.
pub(crate) fn is_unix_stream(fd: &OwnedFd) -> io::Result<bool> {
    if socket::getsockopt(fd, socket::sockopt::SockType)? != SockType::Stream {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a stream socket"));
    }
    let address = socket::getsockname::<SockaddrStorage>(fd.as_raw_fd())?;
    Ok(!matches!(address.family(), Some(AddressFamily::Inet | AddressFamily::Inet6)))
}

pub(super) fn new_socket(family: AddressFamily, kind: SockType) -> nix::Result<OwnedFd> {
    with_flags(socket::socket(family, kind, FLAGS, None)?)
}

pub(super) fn family_of(address: SocketAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn new_tcp_socket(address: SocketAddr, options: &StreamOptions) -> io::Result<OwnedFd> {
    let fd = new_socket(family_of(address), SockType::Stream)?;
    options::configure(&fd, options)?;
    Ok(fd)
}

/// Sets what [`FLAGS`] could not. A fork on another thread can come just before that.
fn with_flags(fd: OwnedFd) -> nix::Result<OwnedFd> {
    if FLAGS.is_empty() {
        fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    }
    Ok(fd)
}
