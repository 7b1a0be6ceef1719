//! The programs on tokio.

mod by_hand;
mod codecs;
mod framed;
#[cfg(feature = "hyper")]
mod http;
mod in_process;
#[cfg(feature = "tokio-rustls")]
mod tls;
mod udp;
#[cfg(feature = "tokio-tungstenite")]
mod websocket;

use std::fs::File;
use std::net::SocketAddr;

use anyhow::{Result, bail};
use codecs::Format;
use compare::in_process::TimerOperation;
use compare::{CLIENT_CONNECTIONS, MAX_FRAME, argument, listen, tuning};
use nix::sys::sendfile::sendfile;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio_util::codec::LinesCodec;

/// Each program is built alone, as a user's would be. Sharing its codec with others costs `frames`
/// a third of its speed, since the compiler then inlines less.
const PROGRAM: &str = if let Some(program) = option_env!("PROGRAM") { program } else { "" };
/// In bytes, unless the tuning names another size.
const BUFFER: usize = 128 << 10;
/// Lines that a subscriber may lag by.
const ROOM_CAPACITY: usize = 4096;

fn main() -> Result<()> {
    let lines = || LinesCodec::new_with_max_length(MAX_FRAME);
    let tuning = tuning();
    let buffer = tuning.parse().unwrap_or(BUFFER);
    match (PROGRAM, tuning.as_str()) {
        ("echo", _) => serve(move |stream| echo(stream, buffer)),
        ("frames", "hand") => serve(by_hand::frames),
        ("frames", _) => serve(move |stream| framed::frames(stream, buffer)),
        ("chat", "hand") => {
            let room = broadcast::Sender::new(ROOM_CAPACITY);
            serve(move |stream| by_hand::chat(stream, room.clone(), room.subscribe()))
        }
        ("chat", _) => {
            let room = broadcast::Sender::new(ROOM_CAPACITY);
            serve(move |stream| framed::chat(stream, buffer, room.clone(), room.subscribe()))
        }
        ("proxy", _) => {
            let upstream = argument(3)?;
            serve(move |stream| proxy(stream, upstream, buffer))
        }
        ("varint", _) => serve(move |s| framed::answer(s, buffer, Format::Varint, Ok)),
        ("lines", _) => serve(move |s| framed::answer(s, buffer, lines(), Ok)),
        ("delimited", _) => serve(move |s| framed::answer(s, buffer, Format::Delimited, Ok)),
        ("fixed", _) => serve(move |s| framed::answer(s, buffer, Format::Fixed, Ok)),
        ("utf8", _) => serve(move |stream| framed::utf8(stream, buffer)),
        ("stages", _) => serve(move |stream| framed::five_stages(stream, buffer)),
        ("timeouts", _) => serve(move |stream| framed::with_idle_timeout(stream, buffer)),
        ("slow_hello", _) => serve(move |stream| framed::slow_hello(stream, buffer)),
        ("handles", _) => {
            let worker = framed::start_worker();
            serve(move |stream| framed::through_worker(stream, buffer, worker.clone()))
        }
        ("send_file", _) => {
            let file = &*Box::leak(Box::new(File::open(argument::<String>(3)?)?));
            let len = file.metadata()?.len().try_into()?;
            serve(move |stream| send_file(stream, file, len))
        }
        #[cfg(feature = "tokio-rustls")]
        ("tls_echo", _) => tls::serve(buffer, tls::echo),
        #[cfg(feature = "tokio-rustls")]
        ("tls_frames", _) => tls::serve(buffer, tls::frames),
        #[cfg(feature = "hyper")]
        ("hyper", tuning) => {
            let pipeline_flush = tuning != "eager";
            serve(move |stream| http::plaintext(stream, pipeline_flush))
        }
        #[cfg(feature = "tokio-tungstenite")]
        ("tokio-tungstenite", _) => serve(move |stream| websocket::echo(stream, buffer)),
        ("udp_echo", "try") => udp::serve(udp::echo_by_trying),
        ("udp_echo", _) => udp::serve(udp::echo),
        ("client", _) => runtime()?.block_on(keep_connections(argument(2)?, buffer)),
        ("tasks", "mpsc") => in_process::tasks_by_channel(argument(2)?),
        ("tasks", _) => in_process::tasks_by_spawn(argument(2)?),
        ("timers-cancel", _) => in_process::timers(argument(2)?, TimerOperation::SetAndCancel),
        ("timers-reset", _) => in_process::timers(argument(2)?, TimerOperation::Reset),
        ("lateness", _) => in_process::lateness(argument(2)?),
        (other, _) => bail!("built with PROGRAM={other:?}, which is no program"),
    }
}

/// As many threads as eddyline has loops. For one, the runtime that never steals work is faster.
fn runtime() -> Result<Runtime> {
    Ok(match std::env::var("EDDYLINE_THREADS").map_or(Ok(1), |count| count.parse())? {
        1 => Builder::new_current_thread().enable_all().build()?,
        count => Builder::new_multi_thread().worker_threads(count).enable_all().build()?,
    })
}

fn serve<F>(connection: impl Fn(TcpStream) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (runtime, listener) = (runtime()?, listen(argument(2)?)?);
    listener.set_nonblocking(true)?;
    runtime.block_on(runtime.spawn(async move {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(connection(stream));
        }
    }))?
}

async fn echo(mut stream: TcpStream, buffer: usize) -> Result<()> {
    let mut bytes = Vec::with_capacity(buffer);
    while stream.read_buf(&mut bytes).await? != 0 {
        stream.write_all(&bytes).await?;
        bytes.clear();
    }
    Ok(())
}

async fn connect(peer: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(peer).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn proxy(mut front: TcpStream, upstream: SocketAddr, buffer: usize) -> Result<()> {
    let mut back = connect(upstream).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut front, &mut back, buffer, buffer).await?;
    Ok(())
}

async fn send_file(stream: TcpStream, file: &File, len: i64) -> Result<()> {
    let mut sent = 0;
    while sent < len {
        let left = (len - sent) as usize;
        let send = || Ok(sendfile(&stream, file, Some(&mut sent), left)?);
        stream.async_io(Interest::WRITABLE, send).await?;
    }
    Ok(())
}

async fn keep_connections(peer: SocketAddr, buffer: usize) -> Result<()> {
    let call_forever = move || async move {
        loop {
            framed::frames(connect(peer).await?, buffer).await?;
        }
    };
    let mut callers: JoinSet<_> = (0..CLIENT_CONNECTIONS).map(|_| call_forever()).collect();
    println!("ready");
    callers.join_next().await.expect("there are callers")?
}
