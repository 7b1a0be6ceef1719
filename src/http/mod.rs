//! HTTP/1.1 for servers and clients, as stages on the public API. Feature `http`.
//!
#![doc = include_str!("../../docs/http.md")]

mod aggregator;
mod body;
mod chunks;
mod client;
mod convert;
mod declared;
mod events;
pub(crate) mod head;
mod headers;
mod message;
mod parts;
mod refusal;
mod server;

pub use ::http::{Method, StatusCode, Version, header};
pub use aggregator::Aggregator;
pub use client::ClientCodec;
pub use events::{Draining, Interim};
pub use headers::Headers;
pub use message::{Request, Response};
pub use parts::{Head, Inbound, Outbound, Whole};
pub use server::ServerCodec;
