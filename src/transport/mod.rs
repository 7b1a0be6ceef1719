//! The seams between the library and the kernel. `None` always means would-block.

mod native;
mod socket_file;
mod tcp;
mod udp;
mod unix;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

pub(crate) use native::{NativeSystem, adopt_datagram_socket, adopt_listener, adopt_stream};

use crate::buffer::{Chunk, Frame, Room};
use crate::sys::datagram::{Arrival, Scratch};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::signal::Signal;
use crate::sys::udp::{DatagramOptions, Interface, Membership};
use crate::sys::{Address, Credentials};

/// Where a loop's sockets and signals come from.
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

    fn bind(
        &self,
        address: SocketAddr,
        binding: &ListenOptions,
        options: &DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>>;

    fn subscribe(&self, signal: Signal) -> io::Result<Box<dyn SignalFeed>>;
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

    /// Closes those that come from now on.
    fn discard_descriptors(&mut self) {}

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

/// The payload of one UDP packet, and the other end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// The payload, which may be empty.
    pub bytes: Frame,
    /// Where it has come from, or is to go. An IPv4 peer has an IPv4 address on any socket.
    pub peer: SocketAddr,
}

/// A non-blocking, bound datagram socket, which dropping closes.
pub(crate) trait DatagramSocket: Send {
    /// What the loop's poller knows this socket by.
    fn descriptor(&self) -> RawFd;

    fn connect(&mut self, peer: SocketAddr) -> io::Result<()>;

    /// Shows `each` a batch of datagrams, and counts them.
    fn receive_batch(
        &mut self,
        scratch: &mut Scratch,
        each: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<Option<usize>>;

    /// Sends one or more of `datagrams` in order, and counts them. After an error none has gone.
    fn send_batch(&mut self, datagrams: &[Datagram]) -> io::Result<Option<usize>>;

    fn set_membership(
        &self,
        change: Membership,
        group: IpAddr,
        interface: Interface,
    ) -> io::Result<()>;

    /// The error that the next send or receive would meet.
    fn take_error(&self) -> Option<io::Error>;

    fn local_addr(&self) -> SocketAddr;

    fn peer_addr(&self) -> Option<SocketAddr>;
}

/// A subscription to one signal, which dropping ends.
pub(crate) trait SignalFeed: Send {
    /// What the loop's poller knows this feed by. It is readable while there are signals to take.
    fn descriptor(&self) -> RawFd;

    /// Takes some of the signals that have come, and counts them.
    fn take(&self) -> usize;
}

/// Turns the IPv6 form of an IPv4 address back.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    let ip = address.ip().to_canonical();
    if ip.is_ipv4() { (ip, address.port()).into() } else { address }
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
