//! WebSocket (RFC 6455) for servers and clients, as a stage. Feature `websocket`.
//!
#![doc = include_str!("../../docs/websocket.md")]

mod frame;
mod handshake;
mod message;
mod reader;
mod stage;

pub use handshake::accept;
pub use message::{Close, Message};
pub use stage::WebSocket;
