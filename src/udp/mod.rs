//! Datagram sockets, connected or not.
//!
#![doc = include_str!("../../docs/udp.md")]

// Each module uses only those above it, except that a handle and its endpoint know each other.
mod outbox;
mod shared;

mod state;

mod handler;

mod endpoint;
mod handle;

mod bootstrap;

pub use bootstrap::Bootstrap;
pub use handle::Channel;
pub use handler::{Context, Handler};

pub use crate::sys::udp::Interface;
pub use crate::transport::Datagram;
