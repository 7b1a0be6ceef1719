//! One of the generator's connections, over any transport. Only connecting blocks.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use anyhow::Result;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn, sockopt};

use super::http::Responses;
use super::tls::Tls;
use super::udp::Udp;
use super::{Traffic, Transport, Wire, websocket};

pub enum Stream {
    Tcp(TcpStream),
    Http(TcpStream, Box<Responses>),
    Tls(Box<Tls>),
    Udp(Box<Udp>),
}

impl Stream {
    pub fn connect(traffic: Traffic, server: SocketAddr) -> Result<Self> {
        Ok(match traffic.transport {
            Transport::Tcp => match traffic.wire {
                Wire::Plaintext | Wire::File => {
                    Self::Http(dial(server)?, Responses::new(traffic).into())
                }
                Wire::WebSocket => Self::Tcp(websocket::upgrade(dial(server)?)?),
                _ => Self::Tcp(dial(server)?),
            },
            Transport::Tls => Self::Tls(Tls::new(dial(server)?)?.into()),
            Transport::Udp => Self::Udp(Udp::connect(server, traffic.smallest)?.into()),
        })
    }

    pub fn accepted(stream: TcpStream) -> Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self::Tcp(stream))
    }

    /// Returns how many bytes it took, which is none if there is no room.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = match self {
            Self::Tcp(stream) | Self::Http(stream, _) => stream.write(bytes),
            Self::Tls(tls) => tls.send(bytes),
            Self::Udp(udp) => udp.send(bytes),
        };
        Ok(unless_blocked(sent)?.unwrap_or(0))
    }

    /// Whether it holds bytes of its own for the next `send`.
    pub fn has_backlog(&self) -> bool {
        matches!(self, Self::Tls(tls) if tls.has_backlog())
    }

    /// Reads once, shows `check` all that came, and returns whether the stream is still open.
    pub fn receive(&mut self, buffer: &mut [u8], mut check: impl Check) -> Result<bool> {
        match self {
            Self::Tcp(stream) => read_once(stream, buffer, |bytes| check(bytes).map(|()| true)),
            Self::Http(stream, responses) => {
                read_once(stream, buffer, |bytes| responses.receive(bytes, check).map(|()| true))
            }
            Self::Tls(tls) => tls.receive(buffer, check),
            Self::Udp(udp) => udp.receive(buffer, check).map(|()| true),
        }
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(stream) | Self::Http(stream, _) => stream.as_fd(),
            Self::Tls(tls) => tls.socket.as_fd(),
            Self::Udp(udp) => udp.socket.as_fd(),
        }
    }
}

/// Compares the next bytes of a reply with the expected ones.
pub trait Check: FnMut(&[u8]) -> Result<()> {}

impl<F: FnMut(&[u8]) -> Result<()>> Check for F {}

/// Returns whether the stream is still open, as `take` does.
pub fn read_once(
    mut stream: &TcpStream,
    buffer: &mut [u8],
    take: impl FnOnce(&[u8]) -> Result<bool>,
) -> Result<bool> {
    match unless_blocked(stream.read(buffer))? {
        None => Ok(true),
        Some(0) => Ok(false),
        Some(count) => take(&buffer[..count]),
    }
}

pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

/// Connects from one of many loopback addresses: under churn, one would run out of ports.
fn dial(server: SocketAddr) -> Result<TcpStream> {
    let stream = socket::socket(AddressFamily::Inet, SockType::Stream, SockFlag::empty(), None)?;
    socket::setsockopt(&stream, sockopt::TcpNoDelay, &true)?;
    socket::setsockopt(&stream, sockopt::IpBindAddressNoPort, &true)?;
    socket::bind(stream.as_raw_fd(), &SockaddrIn::new(127, 0, 0, fastrand::u8(2..255), 0))?;
    socket::connect(stream.as_raw_fd(), &socket::SockaddrStorage::from(server))?;
    let stream = TcpStream::from(stream);
    stream.set_nonblocking(true)?;
    Ok(stream)
}
