//! `inside_tokio ADDR`: an echo server whose loop has no thread, and is driven by a tokio task
//! through its descriptor. Beside it, another task prints the loop's figures once a minute.

use std::time::Duration;

use eddyline::{Context, EmbeddedLoop, Error, Frame, Handler, LoopState, Result, ServerBootstrap};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        cx.write(bytes)
    }
}

async fn drive(inner: EmbeddedLoop) -> Result<()> {
    // SAFETY: an embedded loop owns its descriptor, which never changes.
    let registered = unsafe { AsyncFd::register_with_interest(inner, Interest::READABLE) };
    let mut inner = registered.map_err(std::io::Error::from)?;
    while inner.get_ref().handle().state() != LoopState::Terminated {
        let mut ready = inner.readable_mut().await?;
        // tokio reports only changes, so the descriptor counts as ready until a turn finds no work.
        if ready.get_inner_mut().turn(Some(Duration::ZERO))? {
            tokio::task::yield_now().await;
        } else {
            ready.clear_ready();
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let address =
        std::env::args().nth(1).ok_or_else(|| Error::other("usage: inside_tokio ADDR"))?;
    let inner = EmbeddedLoop::new()?;
    let handle = inner.handle().clone();
    let server = ServerBootstrap::new(&handle).pipeline(|p| p.handler(Echo)).bind(address)?;
    println!("listening on {}", server.local_addr());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(60)).await;
            eprintln!("{:?}", handle.metrics());
        }
    });
    runtime.block_on(drive(inner))
}
