//! A proxy whose bytes never leave the kernel.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;

use anyhow::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};

use crate::Service;

const PIPE_SIZE: usize = 256 << 10;

pub struct Proxy {
    upstream: SocketAddr,
    pairs: Vec<Option<[Side; 2]>>,
}

/// A socket, and the pipe that holds what has been read from it.
struct Side {
    stream: TcpStream,
    pipe_out: OwnedFd,
    pipe_in: OwnedFd,
    in_pipe: usize,
}

impl Proxy {
    pub fn new(upstream: SocketAddr) -> Self {
        Self { upstream, pairs: Vec::new() }
    }
}

impl Service for Proxy {
    fn accepted(&mut self, epoll: &Epoll, front: TcpStream) -> Result<()> {
        let back = TcpStream::connect(self.upstream)?;
        back.set_nodelay(true)?;
        back.set_nonblocking(true)?;
        let token = self.pairs.len();
        self.pairs.push(Some([Side::new(epoll, front, token)?, Side::new(epoll, back, token)?]));
        Ok(())
    }

    fn ready(&mut self, _: &Epoll, token: usize) -> Result<()> {
        let Some([front, back]) = &mut self.pairs[token] else { return Ok(()) };
        if [front.pump(&back.stream), back.pump(&front.stream)] != [Errno::EAGAIN; 2] {
            self.pairs[token] = None;
        }
        Ok(())
    }
}

impl Side {
    fn new(epoll: &Epoll, stream: TcpStream, token: usize) -> Result<Self> {
        let edges = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        epoll.add(&stream, EpollEvent::new(edges, token as u64))?;
        let (pipe_out, pipe_in) = nix::unistd::pipe()?;
        fcntl(&pipe_in, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32))?;
        Ok(Self { stream, pipe_out, pipe_in, in_pipe: 0 })
    }

    /// Moves bytes until something stops it, and returns what did.
    fn pump(&mut self, to: &TcpStream) -> Errno {
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        loop {
            let moved = match self.in_pipe {
                0 => splice(&self.stream, None, &self.pipe_in, None, PIPE_SIZE, flags),
                held => splice(&self.pipe_out, None, to, None, held, flags),
            };
            match moved {
                Ok(0) => return Errno::EPIPE,
                Ok(count) if self.in_pipe == 0 => self.in_pipe = count,
                Ok(count) => self.in_pipe -= count,
                Err(errno) => return errno,
            }
        }
    }
}
