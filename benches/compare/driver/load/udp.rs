//! A UDP socket of the generator's. Each message is a datagram, and a burst is one system call.

use std::array;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{MsgFlags, MultiHeaders, recvmmsg, sendmmsg};

use super::ANY_PORT;
use super::stream::{Check, unless_blocked};

/// The most datagrams in one system call.
const BURST: usize = 32;

pub struct Udp {
    pub socket: UdpSocket,
    /// Of every datagram, in bytes.
    size: usize,
    outgoing: MultiHeaders<()>,
    incoming: MultiHeaders<()>,
}

impl Udp {
    pub fn connect(server: SocketAddr, size: usize) -> Result<Self> {
        let socket = UdpSocket::bind(ANY_PORT)?;
        socket.connect(server)?;
        socket.set_nonblocking(true)?;
        let [outgoing, incoming] = [(); 2].map(|()| MultiHeaders::preallocate(BURST, None));
        Ok(Self { socket, size, outgoing, incoming })
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let datagrams = Vec::from_iter(bytes.chunks(self.size).map(|one| [IoSlice::new(one)]));
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let sent = sendmmsg(socket, &mut self.outgoing, &datagrams, [None; BURST], [], flags)?;
        Ok(sent.count() * self.size)
    }

    /// Loopback keeps datagrams in order, so a gap shows as a wrong reply.
    pub fn receive(&mut self, buffer: &mut [u8], mut check: impl Check) -> Result<()> {
        let count = self.read_burst(buffer)?;
        check(&buffer[..count * self.size]).context("a datagram was lost or altered")
    }

    /// Puts the datagrams end to end in `buffer`, and returns how many there were.
    fn read_burst(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut slots = buffer.chunks_exact_mut(self.size);
        let mut slots: [_; BURST] =
            array::from_fn(|_| [IoSliceMut::new(slots.next().expect("a burst fits"))]);
        // With this flag, a datagram that is too long for its slot reports its true length.
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::MSG_TRUNC);
        let burst = recvmmsg(socket, &mut self.incoming, &mut slots, flags, None);
        let mut datagrams = unless_blocked(burst.map_err(Into::into))?.into_iter().flatten();
        datagrams.try_fold(0, |count, datagram| {
            ensure!(datagram.bytes == self.size, "a datagram has {} bytes", datagram.bytes);
            Ok(count + 1)
        })
    }
}
