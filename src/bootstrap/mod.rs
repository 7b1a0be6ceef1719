//! Listening, accepting, handing over and connecting.

mod client;
mod connector;
mod listener;
mod listening;
mod server;
mod target;

pub use client::Bootstrap;
pub use listener::Incoming;
pub use listening::Server;
pub use server::ServerBootstrap;
pub use target::Target;
