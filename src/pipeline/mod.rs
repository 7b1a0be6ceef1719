//! The typed pipeline: a chain of stages under one handler. It knows no socket.
//!
//! Each link owns the links above it. A message goes up by a call, and the stage that passes it on
//! lends itself to that call, which is how a reply gets back down with no shared ownership.

mod builder;
mod chain;
mod codec;
mod context;
mod down;
mod edit;
mod framed;
mod handler;
mod joint;
mod link;
mod node;
mod stage;
mod stage_context;
mod top;
mod wiring;

pub use builder::{Layers, Pipeline, PipelineBuilder, Stacked, Start, WritesAs};
pub(crate) use chain::Chain;
pub use codec::{Decoder, Encoder};
pub use context::Context;
pub use edit::StageKey;
pub use framed::Framed;
pub use handler::Handler;
pub use stage::{Event, Stage};
pub use stage_context::{StageContext, WriteContext};
pub(crate) use top::Call;
pub use wiring::TimerContext;
