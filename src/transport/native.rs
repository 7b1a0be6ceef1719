//! The real system behind the seams.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use super::tcp::{Tcp, TcpAcceptor};
use super::udp::Udp;
use super::unix::{Unix, UnixAcceptor};
use super::{Acceptor, DatagramSocket, SignalFeed, System, Transport};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::signal::{Signal, Subscription};
use crate::sys::udp::DatagramOptions;
use crate::sys::{Address, socket, udp, unix};

pub(crate) struct NativeSystem;

impl System for NativeSystem {
    fn look_up(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        Ok(name.to_socket_addrs()?.collect())
    }

    fn listen(
        &self,
        address: &Address,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Box<dyn Acceptor>> {
        Ok(match address {
            Address::Ip(address) => Box::new(TcpAcceptor::listen(*address, options, accepted)?),
            _ => Box::new(UnixAcceptor::listen(address, options, accepted)?),
        })
    }

    fn connect(
        &self,
        remote: &Address,
        local: Option<SocketAddr>,
        options: &StreamOptions,
    ) -> io::Result<Box<dyn Transport>> {
        Ok(match *remote {
            Address::Ip(peer) => Box::new(Tcp::new(socket::connect(peer, local, options)?, peer)),
            _ => Box::new(Unix::new(unix::connect(remote)?, remote.clone(), options)?),
        })
    }

    fn bind(
        &self,
        address: SocketAddr,
        binding: &ListenOptions,
        options: &DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        Ok(Box::new(Udp::new(udp::bind(address, binding)?, options)?))
    }

    fn subscribe(&self, signal: Signal) -> io::Result<Box<dyn SignalFeed>> {
        Ok(Box::new(Subscription::new(signal)?))
    }
}

impl SignalFeed for Subscription {
    fn descriptor(&self) -> RawFd {
        self.descriptor()
    }

    fn take(&self) -> usize {
        self.take()
    }
}

pub(crate) fn adopt_datagram_socket(
    socket: OwnedFd,
    options: &DatagramOptions,
) -> io::Result<Box<dyn DatagramSocket>> {
    Ok(Box::new(Udp::new(udp::adopt(socket.into())?, options)?))
}

pub(crate) fn adopt_listener(
    socket: OwnedFd,
    accepted: &StreamOptions,
) -> io::Result<Box<dyn Acceptor>> {
    Ok(if socket::is_unix_stream(&socket)? {
        Box::new(UnixAcceptor::adopt(socket.into(), accepted)?)
    } else {
        Box::new(TcpAcceptor::adopt(socket.into(), accepted)?)
    })
}

pub(crate) fn adopt_stream(
    socket: OwnedFd,
    options: &StreamOptions,
) -> io::Result<Box<dyn Transport>> {
    if !socket::is_unix_stream(&socket)? {
        return Ok(Box::new(Tcp::adopt(socket.into(), options)?));
    }
    let stream = UnixStream::from(socket);
    let peer = stream.peer_addr()?.into();
    Ok(Box::new(Unix::new(stream, peer, options)?))
}
