//! The seams, on the system's Unix stream sockets.

use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use super::socket_file::SocketFile;
use super::{Acceptor, Transport, check_descriptor_count};
use crate::buffer::{Chunk, Room};
use crate::sys::errno::{self, Errno};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::{Address, Credentials, file, options, socket, stream, unix};

pub(super) struct UnixAcceptor {
    /// Dropped first. A file that outlived its socket could be replaced, and then wrongly removed.
    file: Option<SocketFile>,
    socket: UnixListener,
    accepted: StreamOptions,
}

impl UnixAcceptor {
    pub(super) fn listen(
        address: &Address,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Self> {
        let (socket, file) = match address {
            Address::Path(path) => SocketFile::bind(path).map(|(fd, file)| (fd, Some(file)))?,
            _ => (unix::bind(address)?, None),
        };
        let acceptor = Self { file, socket: socket.into(), accepted: *accepted };
        // Before it listens, so that nobody gets in under the old mode.
        if let Some((file, mode)) = acceptor.file.as_ref().zip(options.file_mode) {
            file.set_mode(mode)?;
        }
        socket::start_listening(&acceptor.socket, options)?;
        Ok(acceptor)
    }

    pub(super) fn adopt(socket: UnixListener, accepted: &StreamOptions) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { file: None, socket, accepted: *accepted })
    }
}

impl Acceptor for UnixAcceptor {
    fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    fn accept(&self) -> io::Result<Option<Box<dyn Transport>>> {
        let accept = || self.socket.accept().map_err(|error| errno::of(&error));
        let Some((stream, peer)) = errno::nonblocking(accept)? else { return Ok(None) };
        // macOS refuses options on a connection whose peer has gone.
        let unix = Unix::new(stream, peer.into(), &self.accepted).or(Err(Errno::ECONNABORTED))?;
        Ok(Some(Box::new(unix)))
    }

    fn local_addr(&self) -> io::Result<Address> {
        Ok(self.socket.local_addr()?.into())
    }
}

/// It has no reset, so its peer cannot tell a drop from a clean end.
pub(super) struct Unix {
    stream: UnixStream,
    peer: Address,
    received: VecDeque<OwnedFd>,
    /// `None` while they are discarded.
    max_descriptors: Option<usize>,
}

impl Unix {
    pub(super) fn new(
        stream: UnixStream,
        peer: Address,
        options: &StreamOptions,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        options::configure_any(&stream, options)?;
        let (received, max_descriptors) = (VecDeque::new(), Some(options.max_descriptors));
        Ok(Self { stream, peer, received, max_descriptors })
    }
}

impl Transport for Unix {
    fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    fn has_connected(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>> {
        let socket = self.stream.as_fd();
        let Some(limit) = self.max_descriptors else {
            return unix::recv(socket, room, &mut Vec::new());
        };
        let count = unix::recv(socket, room, &mut self.received)?;
        check_descriptor_count(self.received.len(), limit).map(|()| count)
    }

    fn discard_descriptors(&mut self) {
        self.max_descriptors = None;
    }

    fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.received.pop_front()
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        let socket = self.stream.as_fd();
        match chunk {
            Chunk::Slices(slices) => stream::write(socket, slices),
            Chunk::File(region, len) => file::send(socket, region.file(), region.offset(), len),
            Chunk::Parcel(parcel) => unix::send(socket, parcel.bytes(), parcel.descriptors()),
        }
    }

    fn shut_output(&mut self) -> io::Result<()> {
        match self.stream.shutdown(Shutdown::Write) {
            // The BSDs, once the peer has closed. It has had all the output.
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
            result => result,
        }
    }

    /// A write goes straight into the peer's queue.
    fn unacknowledged(&self) -> u64 {
        0
    }

    fn take_error(&self) -> Option<io::Error> {
        self.stream.take_error().unwrap_or_else(Some)
    }

    fn close(self: Box<Self>) {}

    fn local_addr(&self) -> Option<Address> {
        self.stream.local_addr().ok().map(Into::into)
    }

    fn peer_addr(&self) -> Address {
        self.peer.clone()
    }

    fn peer_credentials(&self) -> Option<Credentials> {
        unix::credentials(self.stream.as_fd()).ok()
    }
}
