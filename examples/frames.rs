//! `frames ADDR`: echoes frames of a 4-byte big-endian length and a payload of up to 16 MiB.

use eddyline::codec::LengthField;
use eddyline::{Context, Error, EventLoopGroup, Frame, Handler, Result, ServerBootstrap};

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        cx.write(frame)
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: frames ADDR"))?;
    let group = EventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group)
        .pipeline(|p| p.codec(LengthField::u32_be()).handler(Echo))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
