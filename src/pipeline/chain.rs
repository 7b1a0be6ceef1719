//! A whole pipeline, as its channel drives it.

use std::any::{Any, TypeId};
use std::ops::RangeInclusive;

use super::down::{Operation, Outbound, Socket};
use super::edit::beneath;
use super::joint::Spliced;
use super::link::{Letter, Order};
use super::{Event, Framed, Pipeline, PipelineBuilder, Stage};
use crate::buffer::{Frame, Payload, Room};
use crate::error::{Error, Result};
use crate::state::{ChannelState, Closed, Deferred, LinkId, Place};

pub(crate) struct Chain(Spliced<Frame, Payload>);

impl Chain {
    pub(crate) fn build<M>(build: impl FnOnce(PipelineBuilder) -> Pipeline<M>) -> Self {
        Self(Spliced::new(build(PipelineBuilder::new()).link))
    }

    /// Puts `stage` at the bottom of a pipeline that has not been registered yet.
    pub(crate) fn on_top_of(
        self,
        stage: impl Stage<ReadIn = Frame, ReadOut = Frame, WriteIn = Payload, WriteOut = Payload>,
    ) -> Self {
        Self(Spliced::new(beneath(stage, LinkId::next(), self.0)))
    }

    pub(crate) fn register(&mut self, state: &mut ChannelState) {
        self.introduce(state, LinkId(0)..=LinkId(u64::MAX));
    }

    fn introduce(&mut self, state: &mut ChannelState, new_links: RangeInclusive<LinkId>) {
        let mut spooling = Vec::new();
        self.0.link.list_stages(&mut |id, spools| spooling.extend(spools.then_some(id)));
        state.assign_spool(&spooling);
        self.open(state, Letter::Register(new_links));
    }

    pub(crate) fn read(&mut self, state: &mut ChannelState, input: Frame) {
        self.0.read(state, Socket.erased(), input);
    }

    /// Whether bytes would go between the socket and the handler unchanged, and overtake nothing.
    pub(crate) fn is_transparent(&self) -> bool {
        self.0.link.is_transparent() && !self.0.has_unread()
    }

    pub(crate) fn top_type(&self) -> TypeId {
        self.0.link.top_type()
    }

    /// See [`Stage::room`].
    pub(crate) fn room(&mut self) -> Option<Room<'_>> {
        self.0.room()
    }

    pub(crate) fn fire(&mut self, state: &mut ChannelState, event: Event) {
        self.0.link.event_any(state, Socket.erased(), event);
    }

    /// Returns whether any stage had input to go on with.
    pub(crate) fn resume(&mut self, state: &mut ChannelState) -> bool {
        let mut had_input = false;
        self.open(state, Letter::Resume(&mut had_input));
        had_input
    }

    /// Writes from the top. `None` means that the pipeline takes another type.
    pub(crate) fn write<M: 'static>(
        &mut self,
        state: &mut ChannelState,
        message: M,
    ) -> Option<Result<()>> {
        self.0.link.send_down_any(state, Socket.erased(), Order::Write(&mut Some(message)))
    }

    /// Writes `payload` as if the codec `C` had encoded it. `None` means that there is no such
    /// codec.
    pub(crate) fn write_encoded<C: 'static>(
        &mut self,
        state: &mut ChannelState,
        payload: Payload,
    ) -> Option<Result<()>> {
        let mut result = None;
        self.open(
            state,
            Letter::WriteEncoded(TypeId::of::<Framed<C>>(), &mut Some(payload), &mut result),
        );
        result
    }

    pub(crate) fn flush(&mut self, state: &mut ChannelState) -> Result<()> {
        self.pass(state, Operation::Flush)
    }

    pub(crate) fn drain(&mut self, state: &mut ChannelState) -> Result<()> {
        self.pass(state, Operation::Drain)
    }

    pub(crate) fn close(&mut self, state: &mut ChannelState) -> Result<()> {
        self.pass(state, Operation::Close)
    }

    /// Gives `call` to the link `target`, or else to the handler. Returns whether that took it.
    pub(crate) fn call(
        &mut self,
        state: &mut ChannelState,
        target: Option<LinkId>,
        call: &mut dyn Any,
    ) -> bool {
        let mut delivered = false;
        self.open(state, Letter::Call(target, call, &mut delivered));
        delivered
    }

    pub(crate) fn inactive(&mut self, state: &mut ChannelState, closed: &Closed) {
        self.open(state, Letter::Inactive(closed));
    }

    pub(crate) fn apply(&mut self, state: &mut ChannelState, deferred: Deferred) {
        let outcome = match deferred {
            Deferred::Edit { place, mut edit, new_links, is_vital } => {
                self.edit(state, place, &mut *edit, new_links).inspect_err(|error| {
                    if is_vital {
                        state.close_with(error.clone());
                    }
                })
            }
            Deferred::Error(error) => Err(error),
        };
        if let Err(error) = outcome {
            self.fire(state, Event::Error(error));
        }
    }

    fn edit(
        &mut self,
        state: &mut ChannelState,
        place: Place,
        edit: &mut dyn Any,
        new_links: RangeInclusive<LinkId>,
    ) -> Result<()> {
        // Output that a stage has kept back was written for the pipeline as it is now.
        self.flush(state)?;
        state.set_splicing(None);
        let (top_type, mut result) = (self.top_type(), None);
        self.open(state, Letter::Edit(place, edit, &mut result));
        result.unwrap_or_else(|| {
            Err(Error::invalid("an edit names a stage that is not in the pipeline"))
        })?;
        if self.top_type() != top_type {
            state.retype();
        }
        let mut stages = Vec::new();
        self.0.link.list_stages(&mut |id, _| stages.push(id));
        state.drop_claims_except(&stages);
        self.introduce(state, new_links);
        Ok(())
    }

    fn pass(&mut self, state: &mut ChannelState, operation: Operation) -> Result<()> {
        self.0.link.send_down_any(state, Socket.erased(), Order::Pass(operation)).unwrap_or(Ok(()))
    }

    fn open(&mut self, state: &mut ChannelState, mut letter: Letter<'_>) {
        self.0.open(state, Socket.erased(), &mut letter);
    }
}
