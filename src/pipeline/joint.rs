//! What joins a link to the one above it.
//!
//! As built, a pipeline is one value of one type, so the compiler can inline a decoder, a handler
//! and an encoder into one loop. An edit turns just the joint that it touches into a trait object.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;

use super::down::{Below, Outbound};
use super::link::{Inbound, Letter, Link, Order, take};
use super::top::Top;
use super::{Context, Event, Handler};
use crate::buffer::Room;
use crate::error::Result;
use crate::hint::out_of_line;
use crate::state::{ChannelState, Place};

pub(super) enum Joint<A, R, W> {
    Built(A),
    Spliced(Spliced<R, W>),
}

pub(super) struct Spliced<R, W> {
    pub link: Box<dyn Link<R, W>>,
    /// Input that an edit has left for `link`, oldest first.
    pub carried: Carried<R>,
}

#[expect(clippy::box_collection, reason = "every channel has room for several, and few use any")]
pub(super) struct Carried<R>(Option<Box<VecDeque<R>>>);

impl<R> Carried<R> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|queue| queue.is_empty())
    }

    pub(super) fn queue(&mut self) -> &mut VecDeque<R> {
        self.0.get_or_insert_default()
    }

    pub(super) fn prepend(&mut self, earlier: impl DoubleEndedIterator<Item = R>) {
        earlier.rev().for_each(|input| self.queue().push_front(input));
    }
}

/// Checks first and changes second, so that a failure leaves the pipeline as it was.
pub(super) type Edit<R, W> = Box<dyn FnOnce(&mut Spliced<R, W>) -> Result<()>>;

impl<A: Link<R, W>, R: 'static, W: 'static> Joint<A, R, W> {
    pub(super) fn link(&self) -> &dyn Link<R, W> {
        match self {
            Self::Built(link) => link,
            Self::Spliced(spliced) => &*spliced.link,
        }
    }

    pub(super) fn has_unread(&self) -> bool {
        match self {
            Self::Built(link) => link.unread().anywhere(),
            Self::Spliced(spliced) => spliced.has_unread(),
        }
    }

    pub(super) fn room(&mut self) -> Option<Room<'_>> {
        match self {
            Self::Built(link) => link.room(),
            Self::Spliced(spliced) => spliced.room(),
        }
    }

    pub(super) fn splice(&mut self) -> &mut Spliced<R, W> {
        *self = match mem::replace(self, Self::Spliced(Spliced::vacant())) {
            Self::Built(link) => Self::Spliced(Spliced::new(Box::new(link))),
            spliced => spliced,
        };
        let Self::Spliced(spliced) = self else { unreachable!("it has just been made so") };
        spliced
    }

    pub(super) fn open(
        &mut self,
        state: &mut ChannelState,
        below: Below<'_, W>,
        letter: &mut Letter<'_>,
    ) {
        if matches!(letter, Letter::Edit(place, ..) if *place == Place::Below(self.link().id())) {
            self.splice();
        }
        match self {
            Self::Built(link) => link.open(state, below, letter),
            Self::Spliced(spliced) => spliced.open(state, below, letter),
        }
    }
}

impl<A: Inbound<R, W>, R: 'static, W: 'static> Inbound<R, W> for Joint<A, R, W> {
    #[inline(always)]
    fn read(&mut self, state: &mut ChannelState, below: &mut impl Outbound<W>, message: R) {
        match self {
            Self::Built(link) => link.read(state, below, message),
            Self::Spliced(spliced) => {
                let mut below = below.relend();
                out_of_line(move || spliced.read(state, below.erased(), message));
            }
        }
    }

    fn event(&mut self, state: &mut ChannelState, below: Below<'_, W>, event: Event) {
        match self {
            Self::Built(link) => link.event(state, below, event),
            Self::Spliced(spliced) => spliced.link.event_any(state, below, event),
        }
    }

    #[inline]
    fn send_down(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<W>,
        order: Order<'_>,
    ) -> Option<Result<()>> {
        match self {
            Self::Built(link) => link.send_down(state, below, order),
            Self::Spliced(spliced) => spliced.link.send_down_any(state, below.erased(), order),
        }
    }
}

impl<R: 'static, W: 'static> Spliced<R, W> {
    pub(super) fn new(link: Box<dyn Link<R, W>>) -> Self {
        Self { link, carried: Carried(None) }
    }

    fn vacant() -> Self {
        Self::new(Box::new(Top::new(Vacant(PhantomData))))
    }

    pub(super) fn take(&mut self) -> Self {
        mem::replace(self, Self::vacant())
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.carried.is_empty() || self.link.unread().anywhere()
    }

    pub(super) fn room(&mut self) -> Option<Room<'_>> {
        self.link.room().filter(|_| self.carried.is_empty())
    }

    #[inline]
    pub(super) fn read(&mut self, state: &mut ChannelState, below: Below<'_, W>, message: R) {
        if self.carried.is_empty() {
            self.link.read_any(state, below, message);
        } else {
            // The resume that follows every edit is still to come.
            self.carried.queue().push_back(message);
        }
    }

    pub(super) fn open(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, W>,
        letter: &mut Letter<'_>,
    ) {
        match letter {
            Letter::Edit(place, edit, result) if *place == Place::Below(self.link.id()) => {
                **result = self.edit(*edit)
            }
            Letter::Resume(had_input) => {
                self.link.open(state, below.erased(), &mut Letter::Resume(had_input));
                while state.lets_input_move()
                    && let Some(input) = self.carried.0.as_mut().and_then(|queue| queue.pop_front())
                {
                    **had_input = true;
                    self.link.read_any(state, below.erased(), input);
                }
            }
            _ => self.link.open(state, below, letter),
        }
    }

    pub(super) fn edit(&mut self, edit: &mut dyn Any) -> Option<Result<()>> {
        take::<Edit<R, W>>(edit).map(|edit| edit(self))
    }
}

/// Holds a link's place for the moment of an edit.
pub(super) struct Vacant<R, W>(PhantomData<fn(R, W)>);

impl<R: 'static, W: 'static> Handler for Vacant<R, W> {
    type In = R;
    type Out = W;

    fn read(&mut self, _: &mut Context<'_, Self>, _: R) -> Result<()> {
        unreachable!("an edit fills the place before it returns")
    }
}
