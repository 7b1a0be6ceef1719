//! Socket options, under the names that each system has for them.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use libc::c_int;
use nix::errno::Errno;

/// Whether [`ListenOptions::reuse_port`] spreads connections over the listeners that share a port.
pub(crate) const REUSE_PORT_BALANCES: bool = !cfg!(balanced_port = "none");
/// Whether an accepted socket is sure to have its listener's [`StreamOptions`].
pub(crate) const ARE_INHERITED: bool = cfg!(inherited_options);

#[cfg(balanced_port = "reuseport_lb")]
const REUSE_PORT: c_int = libc::SO_REUSEPORT_LB;
#[cfg(not(balanced_port = "reuseport_lb"))]
const REUSE_PORT: c_int = libc::SO_REUSEPORT;

/// The names of the idle time, the interval and the count of probes.
#[cfg(keep_alive_idle = "keepidle")]
const KEEP_ALIVE_TIMES: &[c_int] = &[libc::TCP_KEEPIDLE, libc::TCP_KEEPINTVL, libc::TCP_KEEPCNT];
#[cfg(keep_alive_idle = "keepalive")]
const KEEP_ALIVE_TIMES: &[c_int] = &[libc::TCP_KEEPALIVE, libc::TCP_KEEPINTVL, libc::TCP_KEEPCNT];
#[cfg(keep_alive_idle = "none")]
const KEEP_ALIVE_TIMES: &[c_int] = &[];

/// Options of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamOptions {
    pub no_delay: bool,
    pub keep_alive: Option<KeepAlive>,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub max_descriptors: usize,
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
    pub file_mode: Option<u32>,
}

pub(super) fn configure_listener(
    fd: &impl AsFd,
    address: SocketAddr,
    options: &ListenOptions,
) -> io::Result<()> {
    reuse_address(fd, options.reuse_address)?;
    if options.reuse_port {
        set_int(fd, libc::SOL_SOCKET, REUSE_PORT, true)?;
    }
    if address.is_ipv6() {
        set_int(fd, libc::IPPROTO_IPV6, libc::IPV6_V6ONLY, options.v6_only || !cfg!(dual_stack))?;
    }
    Ok(())
}

pub(super) fn reuse_address(fd: &impl AsFd, enabled: bool) -> io::Result<()> {
    set_int(fd, libc::SOL_SOCKET, libc::SO_REUSEADDR, enabled)
}

pub(crate) fn configure(fd: &impl AsFd, options: &StreamOptions) -> io::Result<()> {
    set_int(fd, libc::IPPROTO_TCP, libc::TCP_NODELAY, options.no_delay)?;
    if let Some(KeepAlive { idle, interval, probes }) = options.keep_alive {
        set_int(fd, libc::SOL_SOCKET, libc::SO_KEEPALIVE, true)?;
        for (&name, value) in
            KEEP_ALIVE_TIMES.iter().zip([idle.as_secs(), interval.as_secs(), probes.into()])
        {
            set_int(fd, libc::IPPROTO_TCP, name, value)?;
        }
    }
    configure_any(fd, options)
}

/// Sets the options that are not TCP's own.
pub(crate) fn configure_any(fd: &impl AsFd, options: &StreamOptions) -> io::Result<()> {
    #[cfg(sigpipe = "socket_option")]
    set_int(fd, libc::SOL_SOCKET, libc::SO_NOSIGPIPE, true)?;
    set_buffers(fd, options.send_buffer, options.receive_buffer)
}

pub(super) fn set_buffers(
    fd: &impl AsFd,
    send: Option<usize>,
    receive: Option<usize>,
) -> io::Result<()> {
    for (name, size) in [(libc::SO_SNDBUF, send), (libc::SO_RCVBUF, receive)] {
        size.map_or(Ok(()), |size| {
            at_most(size, |size| set_int(fd, libc::SOL_SOCKET, name, size))
        })?;
    }
    Ok(())
}

/// Linux lowers a buffer's size to its maximum. The BSDs refuse it with ENOBUFS.
fn at_most(size: usize, set_size: impl Fn(usize) -> io::Result<()>) -> io::Result<()> {
    match set_size(size) {
        Err(error) if size > 1 && error.raw_os_error() == Some(libc::ENOBUFS) => {
            at_most(size / 2, set_size)
        }
        result => result,
    }
}

/// Makes the coming `close` drop the send queue and reset the connection.
pub(crate) fn reset_on_close(fd: &impl AsFd) -> io::Result<()> {
    set(fd, libc::SOL_SOCKET, libc::SO_LINGER, &libc::linger { l_onoff: 1, l_linger: 0 })
}

pub(super) fn set_int(
    fd: &impl AsFd,
    level: c_int,
    name: c_int,
    value: impl TryInto<c_int>,
) -> io::Result<()> {
    set(fd, level, name, &value.try_into().unwrap_or(c_int::MAX))
}

/// nix has a type for each option, and lacks several of these on one system or another.
pub(super) fn set<T>(fd: &impl AsFd, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let (fd, len) = (fd.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel reads at most `len` bytes of `value`.
    Errno::result(unsafe {
        libc::setsockopt(fd, level, name, std::ptr::from_ref(value).cast(), len)
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_over_the_systems_maximum_is_halved_until_it_fits() {
        let granted = std::cell::Cell::new(0);
        let kernel =
            |size| if size > 300 { Err(Errno::ENOBUFS.into()) } else { Ok(granted.replace(size)) };
        at_most(1000, |size| kernel(size).map(drop)).unwrap();
        assert_eq!(granted.get(), 250);
        assert!(at_most(1000, |_| Err(Errno::ENOBUFS.into())).is_err());
    }
}
