//! A server on ntex, with one worker.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use compare::{argument, listen, tuning};
use ntex::io::{Io, IoConfig};
use ntex::rt::{self, Driver, Reactor};
use ntex::service::Service;
use ntex::service::cfg::{SharedCfg, SharedCfgBuilder};
use ntex::util::BytePageSize;

/// Large pages and watermarks, and no write before the end of a batch.
pub fn configuration() -> SharedCfgBuilder {
    let watermark = BytePageSize::Size256.capacity();
    let io = IoConfig::new()
        .set_read_size(BytePageSize::Size4, BytePageSize::Size256)
        .set_read_backpressure(watermark)
        .set_write_size(BytePageSize::Size64)
        .set_write_backpressure(watermark)
        .set_write_buf_threshold(0);
    SharedCfg::new("compare").add(io)
}

pub fn run<S>(
    configuration: SharedCfg,
    service: impl Fn() -> S + Copy + Send + 'static,
) -> Result<()>
where
    S: Service<(), Io> + 'static,
{
    let (listener, service) = (listen(argument(2)?)?, async move |_: &_| service());
    rt::System::new("compare", ChosenReactor).block_on(async move {
        let builder = ntex::server::build().workers(1).disable_signals();
        Ok(builder.listen("compare", listener, configuration, service)?.run().await?)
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
