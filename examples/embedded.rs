//! `embedded ADDR`: an echo server that lives inside a plain `poll` loop, on the main thread.
//! That loop also watches standard input: each line prints the bytes echoed so far, and `quit`
//! stops.

use std::cell::Cell;
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use eddyline::{Context, EmbeddedLoop, Error, Frame, Handler, Result, ServerBootstrap};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

#[derive(Default)]
struct Echoed(Cell<usize>);

struct Echo(Rc<Echoed>);

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        self.0.0.set(self.0.0.get() + bytes.len());
        cx.write(bytes)
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: embedded ADDR"))?;
    let mut inner = EmbeddedLoop::new()?;
    let echoed = inner.enter(|local| local.get_or_init(Echoed::default))?;
    let server = ServerBootstrap::new(inner.handle())
        .pipeline_per_loop(|local| {
            let echoed = local.get_or_init(Echoed::default);
            move |p| p.handler(Echo(Rc::clone(&echoed)))
        })
        .bind(address)?;
    println!("listening on {}", server.local_addr());

    let mut stdin = Some(io::stdin().lock());
    loop {
        let watched = [Some(inner.as_fd()), stdin.as_ref().map(AsFd::as_fd)];
        let mut watched: Vec<_> =
            watched.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut watched, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(io::Error::from(errno).into()),
        }
        let ready: Vec<_> = watched.iter().map(|fd| fd.any() == Some(true)).collect();
        if ready[0] {
            inner.turn(Some(Duration::ZERO))?;
        }
        if let (Some(true), Some(input)) = (ready.get(1), &mut stdin) {
            let bytes = input.fill_buf()?.to_vec();
            input.consume(bytes.len());
            let typed = String::from_utf8_lossy(&bytes);
            if typed.lines().any(|line| line.trim().eq_ignore_ascii_case("quit")) {
                return Ok(());
            }
            typed.lines().for_each(|_| println!("{} bytes echoed", echoed.0.get()));
            stdin.take_if(|_| typed.is_empty());
        }
    }
}
