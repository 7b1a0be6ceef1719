//! Changes to a live pipeline.

use std::fmt;
use std::marker::PhantomData;

use super::builder::Start;
use super::joint::{Edit, Joint, Spliced, Vacant};
use super::link::Link;
use super::node::Node;
use super::top::Top;
use super::{Pipeline, PipelineBuilder, Stage};
use crate::error::{Error, Result};
use crate::state::{ChannelState, Deferred, LinkId, Place};

/// Names one stage of one pipeline. Its type lets the compiler check an edit.
///
/// Get it from [`PipelineBuilder::key`], from the stage's own context, or from the edit that
/// brought the stage in.
pub struct StageKey<S>(LinkId, PhantomData<*const S>);

impl<S> StageKey<S> {
    pub(super) fn new(id: LinkId) -> Self {
        Self(id, PhantomData)
    }
}

impl<S> Clone for StageKey<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for StageKey<S> {}

impl<S> fmt::Debug for StageKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StageKey").field(&self.0.0).finish()
    }
}

/// # Edits
///
/// An edit takes effect when the current callback returns, before the next message. Input that the
/// displaced stage has not decoded goes to its successor. An edit that would lose input, or whose
/// key names nothing any more, changes nothing and raises an error in the pipeline. A pause
/// outlasts an edit.
impl ChannelState {
    /// Puts `stage` directly below the stage of `key`.
    pub fn insert_below<S: Stage, N>(&mut self, key: StageKey<S>, stage: N) -> StageKey<N>
    where
        N: Stage<
                ReadIn = S::ReadIn,
                ReadOut = S::ReadIn,
                WriteIn = S::WriteOut,
                WriteOut = S::WriteOut,
            >,
    {
        self.insert(Place::Below(key.0), stage)
    }

    /// Puts `stage` directly above the stage of `key`.
    pub fn insert_above<S: Stage, N>(&mut self, key: StageKey<S>, stage: N) -> StageKey<N>
    where
        N: Stage<
                ReadIn = S::ReadOut,
                ReadOut = S::ReadOut,
                WriteIn = S::WriteIn,
                WriteOut = S::WriteIn,
            >,
    {
        self.insert(Place::Above(key.0), stage)
    }

    /// Takes out a stage whose two sides have the same types.
    pub fn remove_stage<S>(&mut self, key: StageKey<S>)
    where
        S: Stage<ReadOut = <S as Stage>::ReadIn, WriteIn = <S as Stage>::WriteOut>,
    {
        let no_links = LinkId::next();
        self.edit(
            Place::Below(key.0),
            no_links,
            false,
            |joint: &mut Spliced<S::ReadIn, S::WriteOut>| {
                joint.reclaim_unread(true)?;
                let mut above = joint.take_above::<S>();
                joint.carried.prepend(above.carried.queue().drain(..));
                joint.link = above.link;
                Ok(())
            },
        );
    }

    /// Swaps one stage for another of the same types, and keeps all above it, timers included.
    /// To swap a codec, pass [`Framed::new(codec)`](crate::Framed::new).
    pub fn replace_stage<S: Stage, N>(&mut self, key: StageKey<S>, stage: N) -> StageKey<N>
    where
        N: Stage<
                ReadIn = S::ReadIn,
                ReadOut = S::ReadOut,
                WriteIn = S::WriteIn,
                WriteOut = S::WriteOut,
            >,
    {
        let id = LinkId::next();
        self.edit(
            Place::Below(key.0),
            id,
            !N::TAKES_EARLIER_INPUT,
            move |joint: &mut Spliced<S::ReadIn, S::WriteOut>| {
                joint.reclaim_unread(N::TAKES_EARLIER_INPUT)?;
                joint.link = beneath(stage, id, joint.take_above::<S>());
                Ok(())
            },
        );
        StageKey::new(id)
    }

    /// Replaces the stage of `key`, and all above it, by what `build` makes.
    ///
    /// The new pipeline gets the input that the lowest of them has not decoded, not counting
    /// [transparent](Stage::IS_TRANSPARENT) ones. If a stage above that holds any, the edit fails.
    ///
    /// ```
    /// use eddyline::codec::Lines;
    /// use eddyline::stage::Relay;
    /// use eddyline::{Context, Frame, Framed, Handler, Result, StageKey};
    /// use eddyline::{Pipeline, PipelineBuilder};
    ///
    /// /// Reads one line, and relays all that follows it.
    /// struct Gate(StageKey<Framed<Lines>>);
    ///
    /// impl Handler for Gate {
    ///     type In = Frame;
    ///     type Out = Frame;
    ///
    ///     fn read(&mut self, cx: &mut Context<'_, Self>, line: Frame) -> Result<()> {
    ///         let port = if line == "mail" { 25 } else { 80 };
    ///         let relay = Relay::to(("127.0.0.1", port))
    ///             .announcing(|outcome| if outcome.is_ok() { "ok\n" } else { "failed\n" });
    ///         cx.replace_from(self.0, |p| p.handler(relay));
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fn pipeline(p: PipelineBuilder) -> Pipeline<Frame> {
    ///     let p = p.codec(Lines::new());
    ///     let gate = Gate(p.key());
    ///     p.handler(gate)
    /// }
    /// ```
    pub fn replace_from<S: Stage, M>(
        &mut self,
        key: StageKey<S>,
        build: impl FnOnce(
            PipelineBuilder<Start<S::ReadIn, S::WriteOut>, S::ReadIn, S::WriteOut>,
        ) -> Pipeline<M, S::ReadIn, S::WriteOut>,
    ) {
        self.replace_link(key.0, build);
    }

    pub(super) fn replace_link<M, R: 'static, W: 'static>(
        &mut self,
        id: LinkId,
        build: impl FnOnce(PipelineBuilder<Start<R, W>, R, W>) -> Pipeline<M, R, W>,
    ) {
        let first = LinkId::next();
        let link = build(PipelineBuilder::new()).link;
        let is_vital = !link.takes_earlier_input();
        self.edit(Place::Below(id), first, is_vital, move |joint: &mut Spliced<R, W>| {
            joint.reclaim_unread(link.takes_earlier_input())?;
            joint.reclaim_from_above();
            if joint.link.unread().above {
                return Err(would_lose_input());
            }
            joint.link = link;
            Ok(())
        });
    }

    fn insert<N>(&mut self, place: Place, stage: N) -> StageKey<N>
    where
        N: Stage<ReadOut = <N as Stage>::ReadIn, WriteIn = <N as Stage>::WriteOut>,
    {
        let id = LinkId::next();
        self.edit(
            place,
            id,
            !N::TAKES_EARLIER_INPUT,
            move |joint: &mut Spliced<N::ReadIn, N::WriteOut>| {
                joint.reclaim_unread(N::TAKES_EARLIER_INPUT)?;
                let Spliced { link, carried } = joint.take();
                *joint = Spliced { link: beneath(stage, id, Spliced::new(link)), carried };
                Ok(())
            },
        );
        StageKey::new(id)
    }

    /// The edit's new links are those made since `first`.
    fn edit<R: 'static, W: 'static>(
        &mut self,
        place: Place,
        first: LinkId,
        is_vital: bool,
        edit: impl FnOnce(&mut Spliced<R, W>) -> Result<()> + 'static,
    ) {
        let edit = Box::new(Some(Box::new(edit) as Edit<R, W>));
        self.defer(Deferred::Edit { place, edit, new_links: first..=LinkId::next(), is_vital });
    }
}

impl<R: 'static, W: 'static> Spliced<R, W> {
    /// Moves the link's unread input into the joint, where the next link will find it.
    fn reclaim_unread(&mut self, successor_takes_it: bool) -> Result<()> {
        if !successor_takes_it && self.has_unread() {
            return Err(Error::protocol(
                "input arrived too early for the stage that was to be added",
            ));
        }
        self.carried.prepend(self.link.take_unread().into_iter());
        if self.link.unread().here { Err(would_lose_input()) } else { Ok(()) }
    }

    /// Likewise for input that has only passed transparent stages from here on.
    fn reclaim_from_above(&mut self) {
        self.carried.prepend(self.link.take_unread_above().into_iter());
    }

    /// Gives up all the input that is still as it came.
    pub(super) fn drain_unread(&mut self) -> Vec<R> {
        self.carried.prepend(self.link.take_unread().into_iter());
        self.reclaim_from_above();
        self.carried.queue().drain(..).collect()
    }

    /// Detaches what is above the link, whose stage is an `S`.
    fn take_above<S: Stage>(&mut self) -> Spliced<S::ReadOut, S::WriteIn> {
        let above = self.link.take_above().and_then(|above| above.downcast().ok());
        *above.expect("a key has its stage's type")
    }
}

pub(super) fn beneath<S: Stage>(
    stage: S,
    id: LinkId,
    above: Spliced<S::ReadOut, S::WriteIn>,
) -> Box<dyn Link<S::ReadIn, S::WriteOut>> {
    Box::new(Node::<S, Top<Vacant<_, _>>> { stage, id, above: Joint::Spliced(above) })
}

fn would_lose_input() -> Error {
    Error::invalid("the edit was not made, because it would discard input that a stage holds")
}
