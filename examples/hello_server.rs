//! `hello_server ADDR`: answers each length-prefixed UTF-8 `TEXT` with `Hello, TEXT`.

use eddyline::codec::{LengthField, Utf8};
use eddyline::{Context, Error, EventLoopGroup, Handler, Result, ServerBootstrap};

struct Greeter;

impl Handler for Greeter {
    type In = String;
    type Out = String;

    fn read(&mut self, cx: &mut Context<'_, Self>, name: String) -> Result<()> {
        cx.write(format!("Hello, {name}"))
    }
}

fn main() -> Result<()> {
    let address =
        std::env::args().nth(1).ok_or_else(|| Error::other("usage: hello_server ADDR"))?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(|p| p.codec(LengthField::u32_be()).stage(Utf8::new()).handler(Greeter))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
