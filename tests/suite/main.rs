//! The library as its users see it, grouped by subject.

#![allow(clippy::unit_arg, reason = "`Ok(cx.close())` keeps a scripted callback on one line")]

mod awaiting;
mod back_pressure;
mod clients;
mod closing;
mod codecs;
mod compiler;
mod edits;
mod embedding;
mod examples;
mod groups;
mod handles;
#[cfg(feature = "http")]
mod http;
mod layers;
mod loops;
mod metrics;
mod misuse;
mod pipelines;
mod promises;
mod proxy_protocol;
#[path = "../../src/random.rs"]
mod random;
mod reading;
mod relays;
mod replies;
mod servers;
mod shutdown;
mod signals;
mod sources;
mod stages;
mod support;
mod timers;
#[cfg(feature = "tls")]
mod tls;
mod udp;
mod unix;
#[cfg(feature = "websocket")]
mod websocket;
mod writing;
