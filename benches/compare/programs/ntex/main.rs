//! The headline programs on ntex. `encode` only queues: ntex writes once a turn.

mod server;

use std::cell::RefCell;
use std::net::SocketAddr;

use anyhow::{Error, Result, bail, ensure};
use compare::{MAX_FRAME, argument, whole_frame};
use futures_util::future::try_join;
use ntex::codec::{BytesCodec, Decoder, Encoder};
use ntex::io::{Io, IoRef};
use ntex::rt;
use ntex::service::fn_service;
use ntex::util::{BytePages, Bytes, BytesMut};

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

fn serve(connection: impl AsyncFn(Io) -> Result<()> + Copy + Send + Sync + 'static) -> Result<()> {
    let service = move || fn_service(async move |io: Io| connection(io).await);
    server::run(server::configuration().into(), service)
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
