//! What a stage's callbacks get.

use std::ops::DerefMut;
use std::time::Duration;

use super::down::{Operation, Outbound, encode_into};
use super::node::StageCall;
use super::wiring::{TimerContext, Wired};
use super::{Event, Stage, StageKey};
use crate::buffer::{Payload, Sink};
use crate::error::Result;
use crate::event_loop::TimerId;
use crate::state::ChannelState;

/// A [`Stage`]'s way down. It has no way up, so a write can never call back into a handler.
///
/// It derefs to [`ChannelState`]. It is a trait so that each stage is compiled for its neighbours,
/// which makes a hop cost nothing. Only this crate implements it.
pub trait WriteContext<S: Stage>: DerefMut<Target = ChannelState> + Wired<S::WriteOut> {
    /// Passes `message` down.
    ///
    /// # Errors
    /// As for [`Context::write`](crate::Context::write).
    #[inline(always)]
    fn write(&mut self, message: S::WriteOut) -> Result<()> {
        self.before_write()?;
        let (state, below) = self.way_down();
        below.write(state, message)?;
        self.after_write()
    }

    /// Passes down what `encode` puts, or nothing if it fails. Directly above the socket this
    /// writes into the outbound buffer.
    ///
    /// # Errors
    /// That of `encode`, or as for [`write`](Self::write).
    #[inline(always)]
    fn encode(&mut self, encode: impl FnOnce(&mut Sink<'_>) -> Result<()>) -> Result<()>
    where
        Self: Wired<Payload>,
    {
        Wired::<Payload>::before_write(self)?;
        let (state, below) = Wired::<Payload>::way_down(self);
        encode_into(below, state, encode)?;
        Wired::<Payload>::after_write(self)
    }

    /// Flushes the stages below and the channel, for output of the stage's own that must not wait
    /// for a [manual](crate::FlushMode::Manual) flush.
    ///
    /// # Errors
    /// If a stage below fails.
    fn flush(&mut self) -> Result<()> {
        let (state, below) = self.way_down();
        let result = below.pass(state, Operation::Flush);
        state.flush_outbound();
        result
    }

    /// Calls `callback` with this stage after `delay`, unless it has left or the channel has
    /// closed.
    fn schedule(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut S, &mut TimerContext<'_, '_, S>) -> Result<()> + 'static,
    ) -> TimerId {
        let id = self.link_id();
        self.deref_mut().schedule::<StageCall<S>>(delay, id, Box::new(callback))
    }

    /// This stage's key, with which it can edit the pipeline around itself.
    fn key(&self) -> StageKey<S> {
        StageKey::new(self.link_id())
    }
}

/// A [`Stage`]'s way up, as well as down.
pub trait StageContext<S: Stage>: WriteContext<S> {
    /// Passes `message` up. Lend the stage itself, so that replies can come down through it.
    fn fire_read(&mut self, stage: &mut S, message: S::ReadOut);

    /// Passes `event` up, as [`fire_read`](Self::fire_read) does a message.
    fn fire(&mut self, stage: &mut S, event: Event);
}
