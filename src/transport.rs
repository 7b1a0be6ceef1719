//! The seam between a channel and the kernel.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use crate::buffer::{Appender, Chunk};
use crate::sys::{file, options, stream};

/// A connected, non-blocking byte stream, which dropping closes. `None` means would-block.
pub(crate) trait Transport {
    /// What the loop's poller knows this stream by.
    fn descriptor(&self) -> RawFd;

    /// Appends input to `buffer`, which has room. Zero is the end of the stream.
    fn read(&mut self, buffer: &mut Appender) -> io::Result<Option<usize>>;

    /// Sends some of `chunk`. Zero means that its file has ended.
    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>>;

    /// Sends FIN after all that has been written.
    fn shut_output(&mut self) -> io::Result<()>;

    /// How much of what has been written the peer has yet to acknowledge.
    fn unacknowledged(&self) -> u64;

    /// The error that the next read or write would meet.
    fn take_error(&self) -> Option<io::Error>;

    /// Makes dropping reset the connection, so that the peer cannot take it for a clean end.
    fn reset_on_drop(&mut self);

    fn local_addr(&self) -> Option<SocketAddr>;

    fn peer_addr(&self) -> SocketAddr;
}

pub(crate) struct Tcp {
    pub stream: TcpStream,
    /// Kept, because the kernel forgets it on a reset, which is when logs want it.
    pub peer: SocketAddr,
    fin_sent: bool,
}

impl Tcp {
    pub(crate) fn new(stream: TcpStream, peer: SocketAddr) -> Self {
        Self { stream, peer, fin_sent: false }
    }
}

impl Transport for Tcp {
    fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    fn read(&mut self, buffer: &mut Appender) -> io::Result<Option<usize>> {
        stream::recv(self.stream.as_fd(), buffer)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        match chunk {
            Chunk::Slices(slices) => stream::write(self.stream.as_fd(), slices),
            Chunk::File(region, len) => {
                file::send(self.stream.as_fd(), region.file(), region.offset(), len)
            }
        }
    }

    fn shut_output(&mut self) -> io::Result<()> {
        // After a reset `shutdown` only says "not connected". The socket's error says why.
        let cause = |error| self.take_error().unwrap_or(error);
        self.stream.shutdown(Shutdown::Write).map_err(cause)?;
        self.fin_sent = true;
        Ok(())
    }

    fn unacknowledged(&self) -> u64 {
        stream::unacknowledged(self.stream.as_fd(), self.fin_sent).unwrap_or(0)
    }

    fn take_error(&self) -> Option<io::Error> {
        self.stream.take_error().unwrap_or_else(Some)
    }

    fn reset_on_drop(&mut self) {
        // Fails only on a socket that has been reset already.
        _ = options::reset_on_close(&self.stream);
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        self.stream.local_addr().ok()
    }

    fn peer_addr(&self) -> SocketAddr {
        self.peer
    }
}
