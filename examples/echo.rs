//! `echo ADDR`: returns every byte.

use eddyline::{Context, Error, EventLoopGroup, Frame, Handler, Result, ServerBootstrap};

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        cx.write(bytes)
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: echo ADDR"))?;
    let group = EventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group).pipeline(|p| p.handler(Echo)).bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
