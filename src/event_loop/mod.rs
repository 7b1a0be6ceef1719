//! The event loop: it waits, dispatches I/O, fires timers and runs tasks. It knows no channels.

mod builder;
mod embedded;
mod group;
mod handle;
mod lifecycle;
mod local;
mod metrics;
#[cfg(all(test, loom))]
mod models;
mod reactor;
mod remote_timer;
mod residents;
mod shutdown;
mod source;
mod stopwatch;
mod strategy;
mod timers;
mod values;

pub use builder::LoopBuilder;
pub use embedded::EmbeddedLoop;
pub use group::EventLoopGroup;
pub(crate) use group::Loops;
pub(crate) use handle::Host;
pub use handle::{EventLoop, Rejected};
pub use lifecycle::LoopState;
pub use local::LocalLoop;
pub use metrics::{CloseCounts, Metrics};
pub(crate) use reactor::Reactor;
pub use remote_timer::Timer;
pub(crate) use residents::{OnShutdown, Resident};
pub use source::{Source, SourceContext, SourceId};
pub(crate) use stopwatch::BLOCKED;
pub use strategy::{BusyPoll, Outlook, Select, SelectStrategy};
pub(crate) use timers::OwnedTimers;
pub use timers::TimerId;
pub(crate) use values::PerLoop;
