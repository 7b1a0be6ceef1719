//! `udp_echo ADDR`: returns every datagram.

use eddyline::udp::{Bootstrap, Context, Datagram, Handler};
use eddyline::{Error, EventLoopGroup, Result};

struct Echo;

impl Handler for Echo {
    fn receive(&mut self, cx: &mut Context<'_, Self>, datagram: Datagram) -> Result<()> {
        cx.send(datagram)
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: udp_echo ADDR"))?;
    let group = EventLoopGroup::new()?;
    let socket = Bootstrap::new(&group).bind(address, || Echo)?;
    println!("listening on {}", socket.local_addr());
    socket.closed().wait()
}
