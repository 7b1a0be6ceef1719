//! The programs that no example covers, on the public API with default settings.

mod in_process;

use std::marker::PhantomData;
use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread;

use anyhow::bail;
use compare::in_process::TimerOperation;
use compare::{CLIENT_CONNECTIONS, DELIMITER, FIXED_LEN, IDLE_TIMEOUT, argument};
use eddyline::codec::{Delimited, FixedLength, LengthField, Lines, Map, Utf8, VarintLength};
use eddyline::stage::Timeouts;
use eddyline::tls::Acceptor;
use eddyline::{
    Bootstrap, Channel, Context, Error, EventLoopGroup, Frame, Handler, Pipeline, PipelineBuilder,
    Result, ServerBootstrap,
};

fn main() -> anyhow::Result<()> {
    match argument::<String>(1)?.as_str() {
        "varint" => serve(|p| p.codec(VarintLength::new()).handler(Echo::new())),
        "lines" => serve(|p| p.codec(Lines::new()).handler(Echo::new())),
        "delimited" => serve(|p| p.codec(Delimited::new(DELIMITER)).handler(Echo::new())),
        "fixed" => serve(|p| p.codec(FixedLength::new(FIXED_LEN)).handler(Echo::new())),
        "utf8" => serve(|p| p.codec(LENGTH).stage(Utf8::new()).handler(Echo::new())),
        "stages" => serve(five_stages),
        "timeouts" => serve(|p| {
            let timeouts = Timeouts::new().read_timeout(IDLE_TIMEOUT);
            p.stage(timeouts).codec(LENGTH).handler(Echo::new())
        }),
        "tls_frames" => {
            let acceptor = Acceptor::from_pem(argument::<String>(3)?, argument::<String>(4)?)?;
            serve(move |p| p.stage(acceptor.stage()).codec(LENGTH).handler(Echo::new()))
        }
        "handles" => echo_from_another_thread(),
        "client" => keep_connections(argument(2)?),
        "tasks" => in_process::tasks(argument(2)?),
        "timers-cancel" => in_process::timers(argument(2)?, TimerOperation::SetAndCancel),
        "timers-reset" => in_process::timers(argument(2)?, TimerOperation::Reset),
        "lateness" => in_process::lateness(argument(2)?),
        other => bail!("no program {other}"),
    }
}

const LENGTH: LengthField = LengthField::u32_be();

fn serve<M: 'static>(
    build: impl Fn(PipelineBuilder) -> Pipeline<M> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let address: SocketAddr = argument(2)?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?).pipeline(build).bind(address)?;
    println!("listening on {}", server.local_addr());
    Ok(server.closed().wait()?)
}

struct Echo<M>(PhantomData<M>);

impl<M> Echo<M> {
    fn new() -> Self {
        Self(PhantomData)
    }
}

impl<M: 'static> Handler for Echo<M> {
    type In = M;
    type Out = M;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: M) -> Result<()> {
        cx.write(message)
    }
}

/// A codec, and four stages that each look at every frame in both directions.
fn five_stages(pipeline: PipelineBuilder) -> Pipeline<Frame> {
    let check = |frame: Frame| match frame.first() {
        Some(1..) => Ok(frame),
        _ => Err(Error::protocol("a frame has no tag")),
    };
    let lowest = Map::new(check, move |frame| check(frame).map(Into::into));
    let stage = || Map::new(check, check);
    let stages = pipeline.codec(LENGTH).stage(lowest).stage(stage()).stage(stage()).stage(stage());
    stages.handler(Echo::new())
}

struct HandOver(mpsc::Sender<(Channel<Frame>, Frame)>);

impl Handler for HandOver {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        self.0.send((cx.channel(), frame)).map_err(|_| Error::other("the worker has gone"))
    }
}

fn echo_from_another_thread() -> anyhow::Result<()> {
    let (worker, jobs) = mpsc::channel::<(Channel<Frame>, Frame)>();
    thread::spawn(|| jobs.into_iter().try_for_each(|(channel, frame)| channel.write(frame)));
    serve(move |p| p.codec(LENGTH).handler(HandOver(worker.clone())))
}

/// Echoes on a connection of its own making, and makes another when the peer closes it.
struct Caller(SocketAddr);

impl Caller {
    fn pipeline(self) -> impl FnOnce(PipelineBuilder) -> Pipeline<Frame> {
        |p| p.codec(LENGTH).handler(self)
    }
}

impl Handler for Caller {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        cx.write(frame)
    }

    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.close();
        cx.connect(self.0, Self(self.0).pipeline()).map(drop)
    }
}

fn keep_connections(peer: SocketAddr) -> anyhow::Result<()> {
    let group = EventLoopGroup::new()?;
    for _ in 0..CLIENT_CONNECTIONS {
        Bootstrap::new(&group).connect(peer, Caller(peer).pipeline()).wait()?;
    }
    println!("ready");
    Ok(group.terminated().wait()?)
}
