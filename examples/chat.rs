//! `chat ADDR`: sends each line, of up to 64 KiB, to all other clients.

use eddyline::codec::Lines;
use eddyline::{
    ChannelGroup, Context, Error, EventLoopGroup, Frame, Handler, Result, ServerBootstrap,
};

struct Member(ChannelGroup<Frame>);

impl Handler for Member {
    type In = Frame;
    type Out = Frame;

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.0.insert(cx.channel());
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, line: Frame) -> Result<()> {
        self.0.write_from(cx, line);
        Ok(())
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: chat ADDR"))?;
    let room = ChannelGroup::encoding_once(Lines::new());
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(move |p| p.codec(Lines::new()).handler(Member(room.clone())))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
