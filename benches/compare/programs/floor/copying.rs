//! One read for each event, and one write of its whole messages straight from the read buffer.

use std::io::ErrorKind::WouldBlock;
use std::io::{Read, Write};
use std::mem;
use std::net::TcpStream;
use std::os::fd::AsRawFd;

use anyhow::Result;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};

use crate::Service;

/// Also the longest message.
const READ_SIZE: usize = 256 << 10;

/// The kernel copies much faster to and from aligned memory on some processors.
#[repr(align(4096))]
struct Buffer([u8; READ_SIZE]);

pub enum Audience {
    Sender,
    Others,
}

pub struct Server {
    audience: Audience,
    /// How many of these bytes are whole messages.
    whole: fn(&[u8]) -> Result<usize>,
    /// By descriptor.
    connections: Vec<Option<Connection>>,
    buffer: Box<Buffer>,
}

struct Connection {
    stream: TcpStream,
    partial_message: Vec<u8>,
    /// While there is any, the socket is not read.
    unsent: Vec<u8>,
}

impl Server {
    pub fn new(audience: Audience, whole: fn(&[u8]) -> Result<usize>) -> Self {
        Self { audience, whole, connections: Vec::new(), buffer: Box::new(Buffer([0; READ_SIZE])) }
    }
}

impl Service for Server {
    fn accepted(&mut self, epoll: &Epoll, stream: TcpStream) -> Result<()> {
        let token = stream.as_raw_fd() as usize;
        epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, token as u64))?;
        self.connections.resize_with(self.connections.len().max(token + 1), || None);
        self.connections[token] =
            Some(Connection { stream, partial_message: Vec::new(), unsent: Vec::new() });
        Ok(())
    }

    fn ready(&mut self, epoll: &Epoll, token: usize) -> Result<()> {
        let Some(sender) = &mut self.connections[token] else { return Ok(()) };
        if !sender.unsent.is_empty() {
            return sender.send_rest(epoll);
        }
        let (buffer, kept) = (&mut self.buffer.0, sender.partial_message.len());
        let end = match sender.stream.read(&mut buffer[kept..]) {
            Ok(count @ 1..) => kept + count,
            Err(error) if error.kind() == WouldBlock => return Ok(()),
            _ => {
                self.connections[token] = None;
                return Ok(());
            }
        };
        buffer[..kept].copy_from_slice(&mem::take(&mut sender.partial_message));
        let (messages, rest) = buffer[..end].split_at((self.whole)(&buffer[..end])?);
        sender.partial_message.extend(rest);
        match self.audience {
            Audience::Sender => sender.send(epoll, messages),
            Audience::Others => (self.connections.iter_mut().flatten())
                .filter(|other| other.stream.as_raw_fd() as usize != token)
                .try_for_each(|other| other.send(epoll, messages)),
        }
    }
}

impl Connection {
    fn send(&mut self, epoll: &Epoll, mut bytes: &[u8]) -> Result<()> {
        if self.unsent.is_empty() && !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)..];
            if !bytes.is_empty() {
                self.watch(epoll, EpollFlags::EPOLLOUT)?;
            }
        }
        self.unsent.extend(bytes);
        Ok(())
    }

    fn send_rest(&mut self, epoll: &Epoll) -> Result<()> {
        self.unsent.drain(..self.write(&self.unsent));
        if self.unsent.is_empty() { self.watch(epoll, EpollFlags::EPOLLIN) } else { Ok(()) }
    }

    /// A broken socket swallows everything, and the next read closes it.
    fn write(&self, bytes: &[u8]) -> usize {
        let written = (&self.stream).write(bytes);
        written.unwrap_or_else(|error| if error.kind() == WouldBlock { 0 } else { bytes.len() })
    }

    fn watch(&self, epoll: &Epoll, interest: EpollFlags) -> Result<()> {
        let mut event = EpollEvent::new(interest, self.stream.as_raw_fd() as u64);
        Ok(epoll.modify(&self.stream, &mut event)?)
    }
}
