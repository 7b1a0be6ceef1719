//! `hello_client ADDR TEXT`: sends `TEXT` to a `hello_server` and prints the answer.

use std::time::Duration;

use eddyline::codec::{LengthField, Utf8};
use eddyline::stage::Timeouts;
use eddyline::{Bootstrap, Context, Error, EventLoopGroup, Handler, Result};

struct Asker {
    question: String,
}

impl Handler for Asker {
    type In = String;
    type Out = String;

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.write(std::mem::take(&mut self.question))
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, answer: String) -> Result<()> {
        println!("{answer}");
        cx.close();
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        Err(Error::protocol("the server closed without an answer"))
    }
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (address, question) = arguments
        .next()
        .zip(arguments.next())
        .ok_or_else(|| Error::other("usage: hello_client ADDR TEXT"))?;
    let group = EventLoopGroup::new()?;
    let connecting = Bootstrap::new(&group).connect(address, |p| {
        p.stage(Timeouts::new().read_timeout(Duration::from_secs(30)))
            .codec(LengthField::u32_be())
            .stage(Utf8::new())
            .handler(Asker { question })
    });
    connecting.wait()?.closed().wait()
}
