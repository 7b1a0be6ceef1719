//! `tokio_client ADDR TEXT...`: a tokio program that asks a `hello_server` about each `TEXT` from a
//! task of its own, all through one eddyline channel, and prints the answers.

use std::collections::VecDeque;
use std::time::Duration;

use eddyline::codec::{LengthField, Utf8};
use eddyline::{
    Bootstrap, Channel, Closed, Context, Error, ErrorKind, EventLoopGroup, Handler, Promise, Result,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Answers come in the order of the questions.
#[derive(Default)]
struct Asker(VecDeque<Promise<String>>);

impl Handler for Asker {
    type In = String;
    type Out = String;

    fn read(&mut self, _: &mut Context<'_, Self>, answer: String) -> Result<()> {
        let promise = self.0.pop_front().ok_or_else(|| Error::protocol("nothing was asked"))?;
        promise.complete(Ok(answer));
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        let error = closed.error.clone().unwrap_or_else(|| ErrorKind::Closed.into());
        self.0.drain(..).for_each(|promise| promise.complete(Err(error.clone())));
    }
}

async fn ask(channel: Channel<String>, question: String) -> Result<String> {
    channel.writable().await?;
    let answer = channel.ask(|asker: &mut Asker, cx, promise| {
        cx.write(question).map(|()| asker.0.push_back(promise))
    });
    tokio::time::timeout(TIMEOUT, answer).await.map_err(Error::other)?
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let address =
        arguments.next().ok_or_else(|| Error::other("usage: tokio_client ADDR TEXT..."))?;
    // Made and dropped outside the runtime, since dropping it waits for its threads.
    let group = EventLoopGroup::new()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let connecting = Bootstrap::new(&group).connect(address, |p| {
            p.codec(LengthField::u32_be()).stage(Utf8::new()).handler(Asker::default())
        });
        let channel = connecting.await?;
        let tasks = Vec::from_iter(arguments.map(|text| tokio::spawn(ask(channel.clone(), text))));
        for task in tasks {
            println!("{}", task.await.map_err(Error::other)??);
        }
        channel.close().await
    })
}
