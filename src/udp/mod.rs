//! Datagram sockets, connected or not.
//!
#![doc = include_str!("../../docs/udp.md")]

// Each group of modules uses only those above it.
mod outbox;
mod shared;

mod state;

mod endpoint;
mod handle;
mod handler;

mod bootstrap;

pub use bootstrap::Bootstrap;
pub use handle::Channel;
pub use handler::{Context, Handler};

pub use crate::sys::udp::Interface;
pub use crate::transport::Datagram;
