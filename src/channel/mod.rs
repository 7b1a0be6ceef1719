//! A channel: a resident of a loop that joins a transport, an outbound buffer and a pipeline.

mod connection;
mod group;
mod handle;
mod message;
mod settle;
mod splice;
mod watchdog;

pub(crate) use connection::{Connection, Tap};
pub use group::ChannelGroup;
pub use handle::Channel;
pub use message::{Message, WriteError};
