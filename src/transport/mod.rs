//! The seams between the library and the kernel's sockets. `None` always means would-block.

mod native;
mod socket_file;
mod tcp;
mod unix;

use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

pub(crate) use native::{NativeSystem, adopt_listener, adopt_stream};

use crate::buffer::{Chunk, Room};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::{Address, Credentials};

/// Where a loop's sockets come from.
pub(crate) trait System: Send + Sync {
    /// The addresses of `HOST:PORT`. It may block.
    fn look_up(&self, name: &str) -> io::Result<Vec<SocketAddr>>;

    fn listen(
        &self,
        address: &Address,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Box<dyn Acceptor>>;

    /// Starts to connect. The stream turns writable when the outcome is known. Would-block means
    /// that nothing was started, and that another try may succeed.
    fn connect(
        &self,
        remote: &Address,
        local: Option<SocketAddr>,
        options: &StreamOptions,
    ) -> io::Result<Box<dyn Transport>>;
}

/// A non-blocking, listening socket, which dropping closes.
pub(crate) trait Acceptor: Send {
    /// What the loop's poller knows this socket by.
    fn descriptor(&self) -> RawFd;

    fn accept(&self) -> io::Result<Option<Box<dyn Transport>>>;

    fn local_addr(&self) -> io::Result<Address>;
}

/// A non-blocking byte stream. Dropping it resets a TCP connection, so that no path of failure can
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

    /// The oldest of the descriptors that have come with the input.
    fn take_descriptor(&mut self) -> Option<OwnedFd> {
        None
    }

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

    fn local_addr(&self) -> Option<Address>;

    fn peer_addr(&self) -> Address;

    fn peer_credentials(&self) -> Option<Credentials> {
        None
    }
}

/// Fails a read after which `count` descriptors wait to be taken, if that is too many.
pub(crate) fn check_descriptor_count(count: usize, limit: usize) -> io::Result<()> {
    if count <= limit {
        return Ok(());
    }
    let why = format!("the peer sent more descriptors than max_descriptors ({limit}) allows");
    Err(io::Error::new(io::ErrorKind::ConnectionAborted, why))
}

pub(crate) fn cannot_pass_descriptors() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "only a plain Unix socket can pass descriptors")
}
