//! One loop on a thread of its own, with real sockets.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use eddyline::{
    ChannelOptions, EventLoop, EventLoopGroup, Frame, LocalLoop, Pipeline, PipelineBuilder, Select,
    ServerBootstrap,
};

use super::{Log, Probe, connect, done, eventually, ms};

pub struct Rig {
    pub group: EventLoopGroup,
    pub log: Log,
    turns: Arc<AtomicUsize>,
}

impl Rig {
    pub fn new() -> Self {
        let turns = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&turns);
        let counting = move |_| {
            counter.fetch_add(1, Relaxed);
            Select::Sleep
        };
        let group = EventLoopGroup::builder().loops(1).select_strategy(counting).build().unwrap();
        Self { group, log: Log::default(), turns }
    }

    pub fn event_loop(&self) -> &EventLoop {
        self.group.next()
    }

    pub fn on_loop<T: Send + 'static>(
        &self,
        task: impl FnOnce(&LocalLoop) -> T + Send + 'static,
    ) -> T {
        done(self.event_loop().submit(task).unwrap())
    }

    /// A server whose handlers are made from probes that write to this rig's log.
    pub fn serve_with<O: 'static, M>(
        &self,
        options: ChannelOptions,
        build: impl Fn(PipelineBuilder, Probe<Frame, O>) -> Pipeline<M> + Send + Sync + 'static,
    ) -> SocketAddr {
        let log = self.log.clone();
        let bootstrap = ServerBootstrap::new(&self.group).child_options(options);
        bootstrap
            .pipeline(move |p| build(p, log.probe()))
            .bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .as_ip()
            .unwrap()
    }

    pub fn serve<O: 'static, M>(
        &self,
        build: impl Fn(PipelineBuilder, Probe<Frame, O>) -> Pipeline<M> + Send + Sync + 'static,
    ) -> SocketAddr {
        self.serve_with(ChannelOptions::new(), build)
    }

    /// The client of one such channel.
    pub fn client<O: 'static, M>(
        &self,
        build: impl Fn(PipelineBuilder, Probe<Frame, O>) -> Pipeline<M> + Send + Sync + 'static,
    ) -> TcpStream {
        connect(self.serve(build))
    }

    pub fn turns(&self) -> usize {
        self.turns.load(Relaxed)
    }

    /// A loop that spins never gets through a tenth of a second without a turn.
    #[track_caller]
    pub fn assert_idle(&self) {
        eventually(|| {
            let before = self.turns();
            thread::sleep(ms(100));
            self.turns() == before
        });
    }
}
