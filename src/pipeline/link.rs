//! What all links of a pipeline have in common.

use std::any::{Any, TypeId};
use std::ops::RangeInclusive;

use super::Event;
use super::down::{Below, Operation, Outbound};
use crate::buffer::Room;
use crate::error::Result;
use crate::state::{ChannelState, Closed, LinkId, Place};

/// Takes what travels up: messages `R`, and events. Replies are `W`.
pub trait Inbound<R, W> {
    fn read(&mut self, state: &mut ChannelState, below: &mut impl Outbound<W>, message: R);
    fn event(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event);
}

/// [`Inbound`] in a form that can be a trait object.
pub trait AnyInbound<R, W>: 'static {
    fn read_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, message: R);
    fn event_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event);
}

impl<T: Inbound<R, W> + 'static, R, W> AnyInbound<R, W> for T {
    fn read_any(&mut self, state: &mut ChannelState, mut below: Below<'_, W>, message: R) {
        self.read(state, &mut below, message);
    }

    fn event_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event) {
        self.event(state, below, event);
    }
}

impl<R: 'static, W: 'static> Inbound<R, W> for dyn AnyInbound<R, W> {
    fn read(&mut self, state: &mut ChannelState, below: &mut impl Outbound<W>, message: R) {
        self.read_any(state, below.erased(), message);
    }

    fn event(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event) {
        self.event_any(state, below, event);
    }
}

/// A stage and everything above it, or the handler.
pub trait Link<R, W>: AnyInbound<R, W> {
    fn id(&self) -> LinkId;

    /// Carries `letter` up to the links that it is for, building the way down as it climbs.
    fn open(&mut self, state: &mut ChannelState, below: Below<'_, W>, letter: &mut Letter<'_>);

    /// The type of message that the handler at the top writes.
    fn top_type(&self) -> TypeId;

    fn unread(&self) -> Unread;

    fn take_unread(&mut self) -> Option<R>;

    fn takes_earlier_input(&self) -> bool;

    /// Whether every stage from here up is.
    fn is_transparent(&self) -> bool {
        true
    }

    fn room(&mut self) -> Option<Room<'_>> {
        None
    }

    /// Detaches what is above a stage, as a `Spliced` whose types only the stage's key knows.
    fn take_above(&mut self) -> Option<Box<dyn Any>>;
}

/// Where there is input that has been taken and not passed on.
#[derive(Clone, Copy, Default)]
pub struct Unread {
    pub here: bool,
    pub above: bool,
}

/// Whatever enters a pipeline from outside a callback.
///
/// Each `dyn Any` is an `Option` that its addressee takes, so that nothing has to be boxed. The
/// last field is for the answer, and stays as it is if there was no addressee.
pub enum Letter<'a> {
    /// An `Option<Handler::Out>` to write from the top.
    Write(&'a mut dyn Any, &'a mut Option<Result<()>>),
    /// An `Option<Payload>` to write from the stage of the given type, which has encoded it
    /// already.
    WriteEncoded(TypeId, &'a mut dyn Any, &'a mut Option<Result<()>>),
    Pass(Operation, &'a mut Result<()>),
    /// A closure for the given link, or for the handler, whichever that is.
    Call(Option<LinkId>, &'a mut dyn Any, &'a mut bool),
    Edit(Place, &'a mut dyn Any, &'a mut Option<Result<()>>),
    Register(RangeInclusive<LinkId>),
    /// Notes whether any link had input to go on with.
    Resume(&'a mut bool),
    Inactive(&'a Closed),
}

pub(super) fn take<T: 'static>(content: &mut dyn Any) -> Option<T> {
    content.downcast_mut::<Option<T>>()?.take()
}

impl Unread {
    pub(super) fn anywhere(self) -> bool {
        self.here || self.above
    }
}
