//! The headline programs on ntex, with one worker. `encode` only queues: ntex writes once a turn.

use std::any::Any;
use std::cell::RefCell;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Error, Result, bail, ensure};
use compare::{MAX_FRAME, argument, listen, tuning, whole_frame};
use futures_util::future::try_join;
use ntex::codec::{BytesCodec, Decoder, Encoder};
use ntex::io::{Io, IoConfig, IoRef};
use ntex::rt::{self, Driver, Reactor};
use ntex::service::{cfg::SharedCfg, fn_service};
use ntex::util::{BytePageSize, BytePages, Bytes, BytesMut};

fn main() -> Result<()> {
    match argument::<String>(1)?.as_str() {
        "echo" => serve(async |io| relay(&io, &io, BytesCodec).await),
        "frames" => serve(async |io| relay(&io, &io, Frames).await),
        "chat" => serve(chat),
        "proxy" => {
            let upstream = argument(3)?;
            serve(async move |io| proxy(io, upstream).await)
        }
        other => bail!("no program {other}"),
    }
}

/// Large pages and watermarks, and no write before the end of a batch.
fn configuration() -> SharedCfg {
    let watermark = BytePageSize::Size256.capacity();
    let io = IoConfig::new()
        .set_read_size(BytePageSize::Size4, BytePageSize::Size256)
        .set_read_backpressure(watermark)
        .set_write_size(BytePageSize::Size64)
        .set_write_backpressure(watermark)
        .set_write_buf_threshold(0);
    SharedCfg::new("compare").add(io).into()
}

fn serve(connection: impl AsyncFn(Io) -> Result<()> + Copy + Send + Sync + 'static) -> Result<()> {
    let listener = listen(argument(2)?)?;
    let service = async move |_: &_| fn_service(async move |io: Io| connection(io).await);
    rt::System::new("compare", ChosenReactor).block_on(async move {
        let builder = ntex::server::build().workers(1).disable_signals();
        Ok(builder.listen("compare", listener, configuration(), service)?.run().await?)
    })
}

/// ntex chooses its reactor by Cargo feature; choosing at run time lets one build serve for both.
#[derive(Clone, Copy, Debug)]
struct ChosenReactor;

impl rt::Runner for ChosenReactor {
    fn block_on(&self, future: rt::BlockFuture) -> Result<(), Box<dyn Any + Send>> {
        if tuning() == "uring" {
            return rt::DefaultRuntime.block_on(future);
        }
        let epoll: Box<dyn Reactor> = Box::new(rt::polling::Reactor::new().expect("an epoll"));
        let run = || rt::Runtime::new(Driver::handle(&*epoll)).block_on(future, &*epoll);
        rt::with_reactor(&epoll, || catch_unwind(AssertUnwindSafe(run)))
    }
}

async fn relay<C>(from: &Io, to: &Io, codec: C) -> Result<()>
where
    C: Decoder<Item = Bytes> + Encoder<Item = Bytes>,
{
    while let Ok(Some(message)) = from.recv(&codec).await {
        ensure!(to.encode(message, &codec).is_ok(), "the connection has closed");
        if to.is_wr_backpressure() {
            to.write_ready().await?;
        }
    }
    to.close();
    Ok(())
}

async fn proxy(front: Io, upstream: SocketAddr) -> Result<()> {
    let back = rt::tcp_connect(upstream, front.shared()).await?;
    try_join(relay(&front, &back, BytesCodec), relay(&back, &front, BytesCodec)).await.map(drop)
}

async fn chat(io: Io) -> Result<()> {
    thread_local!(static ROOM: RefCell<Vec<IoRef>> = const { RefCell::new(Vec::new()) });
    ROOM.with_borrow_mut(|room| room.push(io.get_ref()));
    while let Ok(Some(line)) = io.recv(&Lines).await {
        ROOM.with_borrow(|room| {
            let others = room.iter().filter(|member| member.id() != io.id());
            others.for_each(|member| _ = member.encode_slice(&line));
        });
    }
    ROOM.with_borrow_mut(|room| room.retain(|member| member.id() != io.id()));
    Ok(())
}

struct Frames;

impl Decoder for Frames {
    type Item = Bytes;
    type Error = Error;

    fn decode(&self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        let Some(size) = whole_frame(input)? else { return Ok(None) };
        input.advance_to(4);
        Ok(Some(input.split_to(size - 4)))
    }
}

impl Encoder for Frames {
    type Item = Bytes;
    type Error = Error;

    fn encode(&self, payload: Bytes, output: &mut BytePages) -> Result<()> {
        output.put_slices(&[&(payload.len() as u32).to_be_bytes(), &payload]);
        Ok(())
    }
}

/// Leaves the newline on, since the line is only passed along.
struct Lines;

impl Decoder for Lines {
    type Item = Bytes;
    type Error = Error;

    fn decode(&self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        ensure!(input.len() <= MAX_FRAME, "a line is too long");
        Ok(memchr::memchr(b'\n', input).map(|last| input.split_to(last + 1)))
    }
}
