//! What a stage's callbacks get.

use std::ops::DerefMut;
use std::time::Duration;

use super::down::{Operation, Outbound, encode_into};
use super::node::StageCall;
use super::wiring::{TimerContext, Wired};
use super::{Event, Stage, StageKey};
use crate::buffer::{Frame, Payload, Sink};
use crate::error::Result;
use crate::event_loop::TimerId;
use crate::state::{ChannelState, Claim};

/// A [`Stage`]'s way down. It has no way up, so a write can never call back into a handler.
///
/// It derefs to [`ChannelState`]. It is a trait so that each stage is compiled for its neighbours,
/// which makes a hop cost nothing. Only this crate implements it.
pub trait WriteContext<S: Stage>: DerefMut<Target = ChannelState> + Wired<S::WriteOut> {
    /// Passes `message` down.
    ///
    /// # Errors
    /// As for [`Context::write`](crate::Context::write), except that a stage can write for as long
    /// as a close is waiting.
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

    /// Adds `payload` to the [spool](Stage::SPOOLS_OUTPUT), which the stage has to have.
    ///
    /// # Errors
    /// As for [`write`](Self::write).
    #[inline(always)]
    fn spool(&mut self, payload: Payload) -> Result<()> {
        self.before_write()?;
        spooling(self).encode_spooled(|sink| {
            sink.put(payload);
            Ok(())
        })?;
        self.after_write()
    }

    /// Up to 128 KiB of what has been flushed into the spool, read from its file if need be. `None`
    /// if there is no more, or enough waits below.
    fn take_spooled(&mut self) -> Option<Frame> {
        spooling(self).take_spooled()
    }

    /// Gives up what is in the spool. It is reported as [unsent](crate::Closed::unsent).
    fn discard_spooled(&mut self) {
        spooling(self).discard_spooled();
    }

    /// Has the `flush` of this stage, which spools, called soon, in any flush mode and also while
    /// the channel closes. That is where it can write output of its own.
    fn request_drain(&mut self) {
        spooling(self).request_drain();
    }

    /// While a stage requires input, as in a handshake, the channel reads even if it is paused,
    /// pushed back or closing, and a half-close waits. The stage has to keep that input to itself,
    /// and to limit its time. One below it has to pass input on meanwhile, held or not. A channel
    /// that is held reads up to 1 MiB in this way.
    fn require_input(&mut self, is_required: bool) {
        let id = self.link_id();
        self.claim(id, Claim::Input, is_required);
    }

    /// Like [`pause_reading`](ChannelState::pause_reading), as a reason of this stage's own, which
    /// the handler's resume does not lift.
    fn pause_input(&mut self, is_paused: bool) {
        let id = self.link_id();
        self.claim(id, Claim::Pause, is_paused);
    }

    /// Says how many bytes of output this stage keeps back, because it cannot write them yet. They
    /// count towards the channel's limits, and flushes and a close wait for them, so the stage has
    /// to limit that time. It says zero once it has written and flushed them.
    ///
    /// # Errors
    /// Past [the cap](crate::ChannelOptions::max_pending), which also aborts the channel.
    fn keep_output(&mut self, bytes: usize) -> Result<()> {
        let id = self.link_id();
        self.deref_mut().keep_output(id, bytes)
    }

    /// Gives up what this stage [keeps](Self::keep_output), which is reported as
    /// [unsent](crate::Closed::unsent).
    fn discard_kept(&mut self) {
        let id = self.link_id();
        self.lose_kept_output(|stage| stage == id);
    }

    /// What is written from now on is a farewell, which a closing channel's peer need not wait for:
    /// if it resets the connection and has had all the rest, that is no error.
    fn rest_is_optional(&mut self) {
        self.deref_mut().rest_is_optional();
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

#[inline(always)]
fn spooling<S: Stage>(cx: &mut (impl WriteContext<S> + ?Sized)) -> &mut ChannelState {
    const { assert!(S::SPOOLS_OUTPUT, "only a stage that sets `SPOOLS_OUTPUT` has a spool") };
    cx
}

/// A [`Stage`]'s way up, as well as down.
pub trait StageContext<S: Stage>: WriteContext<S> {
    /// Passes `message` up. Lend the stage itself, so that replies can come down through it.
    fn fire_read(&mut self, stage: &mut S, message: S::ReadOut);

    /// Passes `event` up, as [`fire_read`](Self::fire_read) does a message.
    fn fire(&mut self, stage: &mut S, event: Event);
}
