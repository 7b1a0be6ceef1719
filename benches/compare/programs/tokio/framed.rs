//! Servers on tokio-util's `FramedRead` and `FramedWrite`. `forward` flushes only when its source
//! has nothing ready, so one read's replies leave in one write.

use std::os::fd::{AsRawFd, RawFd};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Error, Result, ensure};
use bytes::{Bytes, BytesMut};
use compare::{IDLE_TIMEOUT, MAX_FRAME};
use futures_util::{Sink, SinkExt, Stream, StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{broadcast, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::codec::{
    Decoder, Encoder, FramedRead, FramedWrite, LengthDelimitedCodec, LinesCodec,
};

/// As many as eddyline lets a channel owe.
const OFFLOADED_AT_ONCE: usize = 16;

fn halves<R: AsyncRead, W: AsyncWrite, C: Clone>(
    (reader, writer): (R, W),
    buffer: usize,
    codec: C,
) -> (FramedRead<R, C>, FramedWrite<W, C>) {
    let mut sink = FramedWrite::new(writer, codec.clone());
    sink.set_backpressure_boundary(buffer);
    (FramedRead::with_capacity(reader, codec, buffer), sink)
}

/// With one type for all errors, for programs that have some of their own.
fn split<C, Reply>(
    stream: &mut TcpStream,
    buffer: usize,
    codec: C,
) -> (impl Stream<Item = Result<C::Item>> + Unpin, impl Sink<Reply, Error = Error> + Unpin)
where
    C: Decoder<Error: Into<Error>> + Encoder<Reply, Error: Into<Error>> + Clone,
{
    let (requests, sink) = halves(stream.split(), buffer, codec);
    (requests.err_into(), sink.sink_err_into())
}

fn length_codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec()
}

pub async fn answer<C, Reply>(
    mut stream: TcpStream,
    buffer: usize,
    codec: C,
    reply: impl Fn(C::Item) -> Result<Reply>,
) -> Result<()>
where
    C: Decoder<Error: Into<Error>> + Encoder<Reply, Error: Into<Error>> + Clone,
{
    let (requests, sink) = split(&mut stream, buffer, codec);
    requests.map(|request| reply(request?)).forward(sink).await
}

pub async fn frames(mut stream: TcpStream, buffer: usize) -> Result<()> {
    echo_frames(stream.split(), buffer).await
}

pub async fn echo_frames(stream: (impl AsyncRead, impl AsyncWrite), buffer: usize) -> Result<()> {
    let (frames, sink) = halves(stream, buffer, length_codec());
    Ok(frames.map_ok(BytesMut::freeze).forward(sink).await?)
}

pub async fn utf8(stream: TcpStream, buffer: usize) -> Result<()> {
    let through_string = |frame: BytesMut| Ok(Bytes::from(str::from_utf8(&frame)?.to_owned()));
    answer(stream, buffer, length_codec(), through_string).await
}

/// A codec, and four checks of every frame in each direction.
pub async fn five_stages(stream: TcpStream, buffer: usize) -> Result<()> {
    let check = |frame: Bytes, _| {
        ensure!(matches!(frame.first(), Some(1..)), "a frame has no tag");
        Ok(frame)
    };
    answer(stream, buffer, length_codec(), |frame| (0..8).try_fold(frame.freeze(), check)).await
}

/// Resets the timer once for each batch of frames, not for each frame.
pub async fn with_idle_timeout(mut stream: TcpStream, buffer: usize) -> Result<()> {
    let (mut frames, sink) = split(&mut stream, buffer, length_codec());
    let (mut timer, mut heard) = (pin!(sleep(IDLE_TIMEOUT)), false);
    let until_idle = stream::poll_fn(|cx| {
        if let Poll::Ready(frame) = frames.poll_next_unpin(cx) {
            heard = true;
            return Poll::Ready(frame);
        }
        if mem::take(&mut heard) {
            timer.as_mut().reset(Instant::now() + IDLE_TIMEOUT);
        }
        timer.as_mut().poll(cx).map(|()| None)
    });
    until_idle.map_ok(BytesMut::freeze).forward(sink).await
}

pub async fn slow_hello(mut stream: TcpStream, buffer: usize) -> Result<()> {
    let (frames, sink) = split(&mut stream, buffer, length_codec());
    let greet = |frame: BytesMut| async move {
        let text = str::from_utf8(&frame)?;
        let time = Duration::from_millis(text.parse()?);
        tokio::task::spawn_blocking(move || thread::sleep(time)).await?;
        Ok(Bytes::from(format!("Hello, {text}")))
    };
    frames.map_ok(greet).try_buffered(OFFLOADED_AT_ONCE).forward(sink).await
}

type Worker = std::sync::mpsc::Sender<(mpsc::UnboundedSender<Bytes>, Bytes)>;

pub fn start_worker() -> Worker {
    let (worker, jobs): (Worker, _) = std::sync::mpsc::channel();
    thread::spawn(|| jobs.into_iter().try_for_each(|(connection, frame)| connection.send(frame)));
    worker
}

pub async fn through_worker(mut stream: TcpStream, buffer: usize, worker: Worker) -> Result<()> {
    let (mut frames, sink) = split(&mut stream, buffer, length_codec());
    let (connection, mut replies) = mpsc::unbounded_channel();
    let reading = async move {
        while let Some(frame) = frames.try_next().await? {
            worker.send((connection.clone(), frame.freeze()))?;
        }
        Ok(())
    };
    let writing = stream::poll_fn(|cx| replies.poll_recv(cx)).map(Ok).forward(sink);
    tokio::try_join!(reading, writing).map(drop)
}

pub async fn chat(
    mut stream: TcpStream,
    buffer: usize,
    room: broadcast::Sender<(RawFd, Arc<str>)>,
    mut inbox: broadcast::Receiver<(RawFd, Arc<str>)>,
) -> Result<()> {
    let (own, codec) = (stream.as_raw_fd(), LinesCodec::new_with_max_length(MAX_FRAME));
    let (mut lines, mut sink) = split(&mut stream, buffer, codec);
    loop {
        tokio::select! {
            biased;
            first = inbox.recv() => {
                let waiting = std::iter::from_fn(|| inbox.try_recv().ok());
                for (_, line) in [first?].into_iter().chain(waiting).filter(|m| m.0 != own) {
                    sink.feed(line).await?;
                }
                sink.flush().await?;
            }
            line = lines.try_next() => {
                let Some(line) = line? else { return Ok(()) };
                room.send((own, line.into()))?;
            }
        }
    }
}
