//! Bytes on their way in and out. Nothing here does I/O.

mod backlog;
#[allow(unsafe_code)]
mod block;
#[allow(unsafe_code)]
mod frame;
mod frame_traits;
mod input;
mod large;
mod outbound;
mod parcel;
mod payload;
mod pool;
mod read;
mod sink;
#[allow(unsafe_code)]
mod view;

pub use backlog::Backlog;
pub(crate) use block::{Arena, Block, Spent};
pub use frame::Frame;
pub use input::Input;
pub(crate) use large::Sweeper;
pub(crate) use outbound::ENTRY_OVERHEAD;
#[cfg(feature = "internals")]
pub use outbound::model::CheckedBuffer;
pub use outbound::{ChannelOutboundBuffer, Chunk};
pub use parcel::Parcel;
pub use payload::{FileRegion, Payload};
pub(crate) use pool::LARGEST as LARGEST_READ;
pub(crate) use read::ReadSize;
pub use sink::Sink;
pub(crate) use view::{Appender, Room, View};
