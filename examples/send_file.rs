//! `send_file ADDR PATH`: sends the file to each client by `sendfile`, then closes.

use eddyline::{
    Context, Error, EventLoopGroup, FileRegion, Frame, Handler, Result, ServerBootstrap,
};

struct Sender(FileRegion);

impl Handler for Sender {
    type In = Frame;
    type Out = FileRegion;

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.write(self.0.clone())?;
        cx.close();
        Ok(())
    }

    fn read(&mut self, _: &mut Context<'_, Self>, _: Frame) -> Result<()> {
        Ok(())
    }
}

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let (address, path) = arguments
        .next()
        .zip(arguments.next())
        .ok_or_else(|| Error::other("usage: send_file ADDR PATH"))?;
    let file = FileRegion::open(path)?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(move |p| p.handler(Sender(file.clone())))
        .bind(&*address.to_string_lossy())?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
