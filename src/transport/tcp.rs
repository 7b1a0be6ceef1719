//! The seams, on the system's TCP sockets.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use super::{Acceptor, Transport, cannot_pass_descriptors};
use crate::buffer::{Chunk, Room};
use crate::sys::errno::Errno;
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::{Address, file, options, socket, stream};

pub(super) struct TcpAcceptor {
    socket: TcpListener,
    /// `None` if accepted sockets inherit them.
    to_set: Option<StreamOptions>,
}

impl TcpAcceptor {
    pub(super) fn listen(
        address: SocketAddr,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Self> {
        let socket = socket::listen(address, options, accepted)?;
        Ok(Self { socket, to_set: (!options::ARE_INHERITED).then_some(*accepted) })
    }

    pub(super) fn adopt(socket: TcpListener, accepted: &StreamOptions) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // Options set on it now would miss the connections that are in its backlog already.
        Ok(Self { socket, to_set: Some(*accepted) })
    }
}

impl Acceptor for TcpAcceptor {
    fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    fn accept(&self) -> io::Result<Option<Box<dyn Transport>>> {
        let Some((stream, peer)) = socket::accept(&self.socket)? else { return Ok(None) };
        let tcp = Tcp::new(stream, peer);
        // macOS refuses options on a connection that has been reset.
        if self.to_set.is_some_and(|to_set| options::configure(&tcp.stream, &to_set).is_err()) {
            return Err(Errno::ECONNABORTED.into());
        }
        Ok(Some(Box::new(tcp)))
    }

    fn local_addr(&self) -> io::Result<Address> {
        self.socket.local_addr().map(Address::Ip)
    }
}

pub(super) struct Tcp {
    stream: TcpStream,
    /// Kept, because the kernel forgets it on a reset, which is when logs want it.
    peer: SocketAddr,
    phase: Phase,
}

#[derive(PartialEq, Eq)]
enum Phase {
    Open,
    FinSent,
    Closed,
}

impl Tcp {
    pub(super) fn new(stream: TcpStream, peer: SocketAddr) -> Self {
        Self { stream, peer, phase: Phase::Open }
    }

    pub(super) fn adopt(stream: TcpStream, options: &StreamOptions) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        options::configure(&stream, options)?;
        stream.peer_addr().map(|peer| Self::new(stream, peer))
    }
}

impl Transport for Tcp {
    fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    fn socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.stream.as_fd())
    }

    fn has_connected(&self) -> io::Result<bool> {
        socket::connect_outcome(&self.stream)
    }

    fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>> {
        stream::recv(self.stream.as_fd(), room)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        match chunk {
            Chunk::Slices(slices) => stream::write(self.stream.as_fd(), slices),
            Chunk::File(region, len) => {
                file::send(self.stream.as_fd(), region.file(), region.offset(), len)
            }
            Chunk::Parcel(_) => Err(cannot_pass_descriptors()),
        }
    }

    fn shut_output(&mut self) -> io::Result<()> {
        // After a reset `shutdown` only says "not connected". The socket's error says why.
        let cause = |error| self.take_error().unwrap_or(error);
        self.stream.shutdown(Shutdown::Write).map_err(cause)?;
        self.phase = Phase::FinSent;
        Ok(())
    }

    fn unacknowledged(&self) -> u64 {
        stream::unacknowledged(self.stream.as_fd(), self.phase == Phase::FinSent).unwrap_or(0)
    }

    fn take_error(&self) -> Option<io::Error> {
        self.stream.take_error().unwrap_or_else(Some)
    }

    fn close(mut self: Box<Self>) {
        self.phase = Phase::Closed;
    }

    fn local_addr(&self) -> Option<Address> {
        self.stream.local_addr().ok().map(Address::Ip)
    }

    fn peer_addr(&self) -> Address {
        self.peer.into()
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        if self.phase != Phase::Closed {
            // Fails only on a socket that has been reset already.
            _ = options::reset_on_close(&self.stream);
        }
    }
}
