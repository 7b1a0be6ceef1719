//! Counts allocations and system calls on real sockets and epoll, and makes system calls fail.
//!
//! This binary defines some of glibc's functions itself, so the library's calls land here.

#![cfg(all(epoll, target_env = "gnu"))]

mod allocations;
mod calls;
mod datagrams;
mod faults;
mod heap;
mod interposed;
#[cfg(feature = "websocket")]
mod protocols;
mod splicing;
#[allow(dead_code, unused_imports, reason = "this binary needs only some of the helpers")]
#[path = "../suite/support/mod.rs"]
mod support;

use std::net::{SocketAddr, TcpStream};

use eddyline::codec::LengthField;
use eddyline::{
    Context, EmbeddedLoop, Frame, Handler, Pipeline, PipelineBuilder, Result, ServerBootstrap,
};

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        cx.write(frame)
    }
}

/// A server on the test's own thread, whose counters therefore see all that it does.
struct Bench {
    embedded: EmbeddedLoop,
    address: SocketAddr,
}

impl Bench {
    fn new<M>(build: impl Fn(PipelineBuilder) -> Pipeline<M> + Send + Sync + 'static) -> Self {
        let embedded = EmbeddedLoop::new().unwrap();
        let server = ServerBootstrap::new(embedded.handle()).pipeline(build).bind("127.0.0.1:0");
        Self { address: support::ip_of(&server.unwrap()), embedded }
    }

    fn frames() -> Self {
        Self::new(|p| p.codec(LengthField::u32_be()).handler(Echo))
    }

    fn connect(&mut self) -> TcpStream {
        let client = support::connect(self.address);
        self.settle();
        client
    }

    fn settle(&mut self) {
        while self.embedded.turn(Some(support::ms(0))).unwrap() {}
    }

    /// Runs the loop while `client` runs on another thread.
    fn serve_during<T: Send>(&mut self, client: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let client = scope.spawn(client);
            while !client.is_finished() {
                self.embedded.turn(Some(support::ms(1))).unwrap();
            }
            self.settle();
            client.join().unwrap()
        })
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.embedded.handle().shutdown_gracefully(support::ms(0), support::ms(0));
    }
}
