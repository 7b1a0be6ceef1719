//! Listening, accepting, handing over and connecting.

mod client;
mod connector;
mod listener;
mod server;
mod target;

pub use client::Bootstrap;
pub use listener::Incoming;
pub use server::{Server, ServerBootstrap};
pub use target::Target;
