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

    /// Climbs to the top, and carries `order` out from there. `None` means that the pipeline takes
    /// another type of message.
    fn send_down(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<W>,
        order: Order<'_>,
    ) -> Option<Result<()>>;
}

/// [`Inbound`] in a form that can be a trait object.
pub trait AnyInbound<R, W>: 'static {
    fn read_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, message: R);
    fn event_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event);
    fn send_down_any(
        &mut self,
        _: &mut ChannelState,
        _: Below<'_, W>,
        _: Order<'_>,
    ) -> Option<Result<()>>;
}

impl<T: Inbound<R, W> + 'static, R, W> AnyInbound<R, W> for T {
    fn read_any(&mut self, state: &mut ChannelState, mut below: Below<'_, W>, message: R) {
        self.read(state, &mut below, message);
    }

    fn event_any(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event) {
        self.event(state, below, event);
    }

    fn send_down_any(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, W>,
        order: Order<'_>,
    ) -> Option<Result<()>> {
        self.send_down(state, &mut below, order)
    }
}

impl<R: 'static, W: 'static> Inbound<R, W> for dyn AnyInbound<R, W> {
    fn read(&mut self, state: &mut ChannelState, below: &mut impl Outbound<W>, message: R) {
        self.read_any(state, below.erased(), message);
    }

    fn event(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event) {
        self.event_any(state, below, event);
    }

    fn send_down(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<W>,
        order: Order<'_>,
    ) -> Option<Result<()>> {
        self.send_down_any(state, below.erased(), order)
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

    /// If the stage is transparent, the unread input of those above it, oldest first.
    fn take_unread_above(&mut self) -> Vec<R> {
        Vec::new()
    }

    fn takes_earlier_input(&self) -> bool;

    /// Whether every stage from here up is.
    fn is_transparent(&self) -> bool {
        true
    }

    /// Tells of each stage from here up, and whether it spools.
    fn list_stages(&self, _note: &mut dyn FnMut(LinkId, bool)) {}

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

/// What the channel and its handles send down the whole pipeline.
pub enum Order<'a> {
    /// An `Option<Handler::Out>`, which the top takes.
    Write(&'a mut dyn Any),
    Pass(Operation),
}

/// The rarer things that enter a pipeline from outside a callback.
///
/// Each `dyn Any` is an `Option` that its addressee takes, so that nothing has to be boxed. The
/// last field is for the answer, and stays as it is if there was no addressee.
pub enum Letter<'a> {
    /// An `Option<Payload>` to write from the stage of the given type, which has encoded it
    /// already.
    WriteEncoded(TypeId, &'a mut dyn Any, &'a mut Option<Result<()>>),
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
