//! The types behind a stage's contexts.

use std::ops::{Deref, DerefMut};

use super::down::{Below, Lent, Outbound};
use super::link::{AnyInbound, Inbound};
use super::{Event, Stage, StageContext, WriteContext};
use crate::error::Result;
use crate::state::{ChannelState, LinkId};

/// Seals the context traits, and gives their methods what they need.
pub trait Wired<W> {
    fn link_id(&self) -> LinkId;
    fn before_write(&mut self) -> Result<()>;
    fn after_write(&mut self) -> Result<()>;
    fn way_down(&mut self) -> (&mut ChannelState, &mut impl Outbound<W>);
}

/// The context of something on its way down, whose writer answers for the limits.
pub struct Descent<'a, B> {
    pub(super) state: &'a mut ChannelState,
    pub(super) id: LinkId,
    pub(super) below: &'a mut B,
}

/// The context of something on its way up.
pub struct Ascent<'a, B, A: ?Sized> {
    pub(super) down: Descent<'a, B>,
    pub(super) above: &'a mut A,
}

/// The [`StageContext`] that a stage's timers get.
pub type TimerContext<'a, 'b, S> = Ascent<
    'a,
    Below<'b, <S as Stage>::WriteOut>,
    dyn AnyInbound<<S as Stage>::ReadOut, <S as Stage>::WriteIn>,
>;

impl<W, B: Outbound<W>> Wired<W> for Descent<'_, B> {
    fn link_id(&self) -> LinkId {
        self.id
    }

    #[inline(always)]
    fn before_write(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn after_write(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn way_down(&mut self) -> (&mut ChannelState, &mut impl Outbound<W>) {
        (self.state, &mut *self.below)
    }
}

impl<W, B: Outbound<W>, A: ?Sized> Wired<W> for Ascent<'_, B, A> {
    fn link_id(&self) -> LinkId {
        self.down.id
    }

    #[inline(always)]
    fn before_write(&mut self) -> Result<()> {
        self.down.state.begin_stage_write()
    }

    #[inline(always)]
    fn after_write(&mut self) -> Result<()> {
        self.down.state.end_write()
    }

    #[inline(always)]
    fn way_down(&mut self) -> (&mut ChannelState, &mut impl Outbound<W>) {
        (self.down.state, &mut *self.down.below)
    }
}

impl<S: Stage, B: Outbound<S::WriteOut>> WriteContext<S> for Descent<'_, B> {}

impl<S: Stage, B: Outbound<S::WriteOut>, A: ?Sized> WriteContext<S> for Ascent<'_, B, A> {}

impl<S: Stage, B: Outbound<S::WriteOut>, A: Inbound<S::ReadOut, S::WriteIn> + ?Sized>
    StageContext<S> for Ascent<'_, B, A>
{
    #[inline(always)]
    fn fire_read(&mut self, stage: &mut S, message: S::ReadOut) {
        let Descent { state, id, below } = &mut self.down;
        self.above.read(state, &mut Lent { stage, id: *id, below: below.relend() }, message);
    }

    #[inline(always)]
    fn fire(&mut self, stage: &mut S, event: Event) {
        let Descent { state, id, below } = &mut self.down;
        self.above.event(
            state,
            Lent { stage, id: *id, below: below.relend().erased() }.erased(),
            event,
        );
    }
}

impl<B> Deref for Descent<'_, B> {
    type Target = ChannelState;

    #[inline(always)]
    fn deref(&self) -> &ChannelState {
        self.state
    }
}

impl<B> DerefMut for Descent<'_, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ChannelState {
        self.state
    }
}

impl<B, A: ?Sized> Deref for Ascent<'_, B, A> {
    type Target = ChannelState;

    #[inline(always)]
    fn deref(&self) -> &ChannelState {
        &self.down
    }
}

impl<B, A: ?Sized> DerefMut for Ascent<'_, B, A> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ChannelState {
        &mut self.down
    }
}
