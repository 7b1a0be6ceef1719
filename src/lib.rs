//! Netty's reactor model for Rust, built directly on epoll and kqueue.
//!
//! An [`EventLoopGroup`] runs event loops. Each connection is a *channel* that lives on one of
//! them, with a *pipeline*: [codecs](codec) and [stages](Stage) under your [`Handler`]. A
//! [`ServerBootstrap`] accepts channels and a [`Bootstrap`] connects them. Other threads reach one
//! through a [`Channel`] handle.
//!
//! ```no_run
#![doc = include_str!("../examples/frames.rs")]
//! ```
//!
//! | Feature | Module | Brings in |
//! |---|---|---|
//! | `testing` | `testing` | Nothing. Turn it on in your dev-dependencies. |
//! | `tls` | `tls` | rustls |
//! | `http` | `http` | httparse, http, httpdate, itoa |
//! | `websocket` | `websocket` | `http`, and sha1, base64, rand |
//!
//! The manual is in the package's `docs` folder. Start with `guide.md`.

#![deny(unsafe_code)]
#![cfg_attr(
    not(feature = "testing"),
    allow(dead_code, unused_imports, reason = "some seams serve only the test kit")
)]

// Each module uses only those above it.
#[allow(unsafe_code)]
#[path = "../sys/mod.rs"]
mod sys;

mod error;
mod hint;
mod random;
mod sync;

mod promise;

mod blocking;
mod buffer;
mod clock;
#[allow(unsafe_code)]
mod queue;
mod slab;

mod timer;
mod transport;

mod event_loop;

mod signal;
mod state;

#[allow(missing_debug_implementations, reason = "its sealed types are `pub` only in name")]
mod pipeline;

mod channel;

mod bootstrap;

pub mod codec;
#[cfg(feature = "http")]
pub mod http;
pub mod stage;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "tls")]
pub mod tls;
pub mod udp;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use bootstrap::{Bootstrap, Incoming, Server, ServerBootstrap, Target};
pub use buffer::{Backlog, FileRegion, Frame, Input, Parcel, Payload, Sink};
pub use channel::{Channel, ChannelGroup, Message, WriteError};
pub use error::{Error, ErrorKind, Fault, Result};
pub use event_loop::{
    BusyPoll, CloseCounts, EmbeddedLoop, EventLoop, EventLoopGroup, LocalLoop, LoopBuilder,
    LoopState, Metrics, Outlook, Rejected, Select, SelectStrategy, Source, SourceContext, SourceId,
    Timer, TimerId,
};
pub use pipeline::{
    Context, Decoder, Encoder, Event, Framed, Handler, Layers, Pipeline, PipelineBuilder, Stacked,
    Stage, StageContext, StageKey, Start, TimerContext, WriteContext, WritesAs,
};
pub use promise::{Completion, Promise};
pub use signal::Signal;
pub use state::{
    ChannelId, ChannelOptions, ChannelState, CloseReason, Closed, FlushMode, ReadMode,
};
pub use sys::{Address, Credentials, Interest};

/// Compiles the code in the pages of the manual that no item includes.
#[cfg(doctest)]
#[doc = include_str!("../docs/async.md")]
#[doc = include_str!("../docs/unix-sockets.md")]
struct Manual;

/// Private data structures, for this repository's benchmarks and fuzz targets.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::buffer::{ChannelOutboundBuffer, CheckedBuffer, Chunk};
    pub use crate::queue::Queue;
    pub use crate::slab::Slab;
    pub use crate::timer::Timers;
    pub use crate::timer::model::CheckedTimers;
}
