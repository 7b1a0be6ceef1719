//! `slow_hello ADDR`: `hello_server`, but a `TEXT` that is a number first blocks for that many
//! milliseconds, up to a minute, off the loop. Answers still leave in the order of the requests.

use std::thread;
use std::time::Duration;

use eddyline::codec::{LengthField, Utf8};
use eddyline::{Context, Error, EventLoopGroup, Handler, Result, ServerBootstrap};

const LONGEST_SLEEP: Duration = Duration::from_secs(60);

struct SlowGreeter;

impl Handler for SlowGreeter {
    type In = String;
    type Out = String;

    fn read(&mut self, cx: &mut Context<'_, Self>, text: String) -> Result<()> {
        let greeting = format!("Hello, {text}");
        match text.parse().map(Duration::from_millis) {
            Ok(time) => cx.offload(
                move || thread::sleep(time.min(LONGEST_SLEEP)),
                |_, cx, ()| cx.write(greeting),
            ),
            Err(_) => cx.reply(greeting),
        }
    }
}

fn main() -> Result<()> {
    let address = std::env::args().nth(1).ok_or_else(|| Error::other("usage: slow_hello ADDR"))?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(|p| p.codec(LengthField::u32_be()).stage(Utf8::new()).handler(SlowGreeter))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
