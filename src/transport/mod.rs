//! The seams between the library and the kernel's sockets. `None` always means would-block.

mod tcp;

use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};

pub(crate) use tcp::{SystemNetwork, Tcp, TcpAcceptor};

use crate::buffer::{Chunk, Room};
use crate::sys::options::{ListenOptions, StreamOptions};

/// Where a loop's sockets come from.
pub(crate) trait Network: Send + Sync {
    /// The addresses of `HOST:PORT`. It may block.
    fn look_up(&self, name: &str) -> io::Result<Vec<SocketAddr>>;

    fn listen(
        &self,
        address: SocketAddr,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Box<dyn Acceptor>>;

    /// Starts to connect. The stream turns writable when the outcome is known.
    fn connect(
        &self,
        remote: SocketAddr,
        local: Option<SocketAddr>,
        options: &StreamOptions,
    ) -> io::Result<Box<dyn Transport>>;
}

/// A non-blocking, listening socket, which dropping closes.
pub(crate) trait Acceptor: Send {
    /// What the loop's poller knows this socket by.
    fn descriptor(&self) -> RawFd;

    fn accept(&self) -> io::Result<Option<Box<dyn Transport>>>;

    fn local_addr(&self) -> io::Result<SocketAddr>;
}

/// A non-blocking byte stream. Dropping it resets the connection, so that no path of failure can
/// pass for a clean end.
pub(crate) trait Transport: Send {
    /// What the loop's poller knows this stream by.
    fn descriptor(&self) -> RawFd;

    /// The system's own socket, if reading and writing it is all that this does.
    fn socket(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// How a connect has gone. False means that it is still trying.
    fn has_connected(&self) -> io::Result<bool>;

    /// Reads into `room`, of which there is some. Zero is the end of the stream.
    fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>>;

    /// Sends some of `chunk`. Zero means that its file has ended.
    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>>;

    /// Sends FIN after all that has been written.
    fn shut_output(&mut self) -> io::Result<()>;

    /// How much of what has been written the peer has yet to acknowledge.
    fn unacknowledged(&self) -> u64;

    /// The error that the next read or write would meet.
    fn take_error(&self) -> Option<io::Error>;

    /// Ends it cleanly, with a FIN unless that has been sent.
    fn close(self: Box<Self>);

    fn local_addr(&self) -> Option<SocketAddr>;

    fn peer_addr(&self) -> SocketAddr;
}
