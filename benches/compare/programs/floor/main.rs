//! The floor: what the kernel costs with no library in the way. It serves the load generator and
//! nothing else, so it handles neither half-closes nor a subscriber that falls behind for good.

mod copying;
mod splicing;

use std::net::{TcpListener, TcpStream};

use anyhow::{Result, bail};
use compare::{argument, listen, whole_frame};
use copying::Audience;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{SockFlag, accept4};

const LISTENER: u64 = u64::MAX;

trait Service {
    fn accepted(&mut self, epoll: &Epoll, stream: TcpStream) -> Result<()>;
    fn ready(&mut self, epoll: &Epoll, token: usize) -> Result<()>;
}

fn main() -> Result<()> {
    let listener = listen(argument(2)?)?;
    match argument::<String>(1)?.as_str() {
        "echo" => run(&listener, copying::Server::new(Audience::Sender, |input| Ok(input.len()))),
        "frames" => run(&listener, copying::Server::new(Audience::Sender, whole_frames)),
        "chat" => run(&listener, copying::Server::new(Audience::Others, whole_lines)),
        "proxy" => run(&listener, splicing::Proxy::new(argument(3)?)),
        other => bail!("no program {other}"),
    }
}

fn whole_frames(input: &[u8]) -> Result<usize> {
    let mut end = 0;
    while let Some(size) = whole_frame(&input[end..])? {
        end += size;
    }
    Ok(end)
}

fn whole_lines(input: &[u8]) -> Result<usize> {
    Ok(memchr::memrchr(b'\n', input).map_or(0, |last| last + 1))
}

fn run(listener: &TcpListener, mut service: impl Service) -> Result<()> {
    let epoll = Epoll::new(EpollCreateFlags::empty())?;
    listener.set_nonblocking(true)?;
    epoll.add(listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
    let mut events = [EpollEvent::empty(); 1024];
    loop {
        let count = match epoll.wait(&mut events, EpollTimeout::NONE) {
            Err(Errno::EINTR) => 0,
            result => result?,
        };
        for event in &events[..count] {
            if event.data() != LISTENER {
                service.ready(&epoll, event.data() as usize)?;
                continue;
            }
            while let Ok(descriptor) = accept4(listener, SockFlag::SOCK_NONBLOCK) {
                service.accepted(&epoll, descriptor.into())?;
            }
        }
    }
}
