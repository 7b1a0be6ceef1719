//! The link that holds a stage.

use std::any::{Any, TypeId};

use super::down::{Below, Lent, Outbound};
use super::joint::Joint;
use super::link::{Inbound, Letter, Link, Order, Unread, take};
use super::wiring::{Ascent, Descent};
use super::{Event, Stage, StageContext, TimerContext};
use crate::buffer::Room;
use crate::error::{Result, contain};
use crate::state::{ChannelState, Deferred, LinkId, Place};

pub(super) type StageCall<S> = Box<dyn FnOnce(&mut S, &mut TimerContext<'_, '_, S>) -> Result<()>>;

pub(super) struct Node<S: Stage, A> {
    pub stage: S,
    pub id: LinkId,
    pub above: Joint<A, S::ReadOut, S::WriteIn>,
}

impl<S: Stage, A> Node<S, A>
where
    A: Link<S::ReadOut, S::WriteIn> + Inbound<S::ReadOut, S::WriteIn>,
{
    /// Runs `callback` with the context that is compiled once, and passes its error up.
    fn call(
        &mut self,
        state: &mut ChannelState,
        below: &mut Below<'_, S::WriteOut>,
        callback: impl FnOnce(&mut S, &mut TimerContext<'_, '_, S>) -> Result<()>,
    ) {
        let mut cx =
            Ascent { down: Descent { state, id: self.id, below }, above: &mut self.above as _ };
        if let Err(error) = callback(&mut self.stage, &mut cx) {
            cx.fire(&mut self.stage, Event::Error(error));
        }
    }

    fn forward(
        &mut self,
        state: &mut ChannelState,
        below: &mut Below<'_, S::WriteOut>,
        letter: &mut Letter<'_>,
    ) {
        self.above.open(
            state,
            Lent { stage: &mut self.stage, id: self.id, below: below.erased() }.erased(),
            letter,
        );
    }
}

impl<S: Stage, A> Inbound<S::ReadIn, S::WriteOut> for Node<S, A>
where
    A: Link<S::ReadOut, S::WriteIn> + Inbound<S::ReadOut, S::WriteIn>,
{
    #[inline(always)]
    fn read(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<S::WriteOut>,
        message: S::ReadIn,
    ) {
        let mut cx = Ascent { down: Descent { state, id: self.id, below }, above: &mut self.above };
        if let Err(error) = self.stage.read(&mut cx, message) {
            cx.fire(&mut self.stage, Event::Error(error));
        }
    }

    fn event(&mut self, state: &mut ChannelState, mut below: Below<'_, S::WriteOut>, event: Event) {
        self.call(state, &mut below, |stage, cx| stage.event(cx, event));
    }

    #[inline]
    fn send_down(
        &mut self,
        state: &mut ChannelState,
        below: &mut impl Outbound<S::WriteOut>,
        order: Order<'_>,
    ) -> Option<Result<()>> {
        let mut lent = Lent { stage: &mut self.stage, id: self.id, below: below.relend() };
        self.above.send_down(state, &mut lent, order)
    }
}

impl<S: Stage, A> Link<S::ReadIn, S::WriteOut> for Node<S, A>
where
    A: Link<S::ReadOut, S::WriteIn> + Inbound<S::ReadOut, S::WriteIn>,
{
    fn id(&self) -> LinkId {
        self.id
    }

    fn open(
        &mut self,
        state: &mut ChannelState,
        mut below: Below<'_, S::WriteOut>,
        letter: &mut Letter<'_>,
    ) {
        let below = &mut below;
        match letter {
            Letter::WriteEncoded(stage, payload, result) if *stage == TypeId::of::<S>() => {
                **result = take(*payload).map(|payload| below.write(state, payload));
            }
            Letter::Call(target, call, delivered) if *target == Some(self.id) => {
                if let Some(call) = take::<StageCall<S>>(*call) {
                    **delivered = true;
                    self.call(state, below, call);
                }
            }
            Letter::Edit(place, edit, result) if *place == Place::Above(self.id) => {
                **result = self.above.splice().edit(*edit);
            }
            Letter::Resume(had_input) => {
                self.forward(state, below, &mut Letter::Resume(had_input));
                if state.lets_input_move() {
                    **had_input |= self.stage.has_unread();
                    self.call(state, below, |stage, cx| stage.resume(cx));
                }
            }
            Letter::Register(new) if new.contains(&self.id) => {
                self.call(state, below, |stage, cx| {
                    // Deferred, because the links above have not been registered yet.
                    stage.registered(cx).unwrap_or_else(|error| cx.defer(Deferred::Error(error)));
                    Ok(())
                });
                self.forward(state, below, letter);
            }
            Letter::Inactive(closed) => {
                self.call(state, below, |stage, cx| contain(|| stage.inactive(cx, closed)));
                self.forward(state, below, letter);
            }
            _ => self.forward(state, below, letter),
        }
    }

    fn top_type(&self) -> TypeId {
        self.above.link().top_type()
    }

    fn unread(&self) -> Unread {
        Unread { here: self.stage.has_unread(), above: self.above.has_unread() }
    }

    fn take_unread(&mut self) -> Option<S::ReadIn> {
        self.stage.take_unread()
    }

    fn take_unread_above(&mut self) -> Vec<S::ReadIn> {
        if !S::IS_TRANSPARENT || TypeId::of::<S::ReadIn>() != TypeId::of::<S::ReadOut>() {
            return Vec::new();
        }
        take(&mut Some(self.above.splice().drain_unread())).expect("the types are the same")
    }

    fn takes_earlier_input(&self) -> bool {
        S::TAKES_EARLIER_INPUT
    }

    fn is_transparent(&self) -> bool {
        S::IS_TRANSPARENT && self.above.link().is_transparent()
    }

    fn list_stages(&self, note: &mut dyn FnMut(LinkId, bool)) {
        note(self.id, S::SPOOLS_OUTPUT);
        self.above.link().list_stages(note);
    }

    fn room(&mut self) -> Option<Room<'_>> {
        if S::IS_TRANSPARENT { self.above.room() } else { self.stage.room() }
    }

    fn take_above(&mut self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.above.splice().take()))
    }
}
