//! Builds a pipeline from the socket upwards, and has the compiler check each joint.

use std::fmt;
use std::marker::PhantomData;

use super::joint::Joint;
use super::link::{Inbound, Link};
use super::node::Node;
use super::top::Top;
use super::{Decoder, Encoder, Framed, Handler, Stage, StageContext, StageKey, WriteContext};
use crate::buffer::{Frame, Payload};
use crate::error::Result;
use crate::state::LinkId;

/// A pipeline under construction: the [`Layers`] so far, on a base that reads `R` and writes `W`.
///
/// Name it to build part of a pipeline in a function:
///
/// ```
/// use eddyline::codec::{Lines, Utf8};
/// use eddyline::{Layers, PipelineBuilder};
///
/// fn text(p: PipelineBuilder) -> PipelineBuilder<impl Layers<In = String, Out = String>> {
///     p.codec(Lines::new()).stage(Utf8::new())
/// }
/// ```
#[must_use = "a pipeline ends with `handler`"]
pub struct PipelineBuilder<L = Start, R = Frame, W = Payload>(L, PhantomData<fn(R, W)>);

/// A finished pipeline whose handler writes `M`.
#[must_use]
pub struct Pipeline<M, R = Frame, W = Payload> {
    pub(super) link: Box<dyn Link<R, W>>,
    writes: PhantomData<fn(M)>,
}

/// The stages of a [`PipelineBuilder`], by the types at their open end. Only this crate implements
/// it.
pub trait Layers<R = Frame, W = Payload> {
    /// What the next stage or the handler will read.
    type In: 'static;
    /// What it has to write.
    type Out: 'static;

    #[doc(hidden)]
    fn finish(
        self,
        above: impl Link<Self::In, Self::Out> + Inbound<Self::In, Self::Out>,
    ) -> Box<dyn Link<R, W>>;
}

/// No [`Layers`] yet.
#[derive(Debug)]
pub struct Start<R = Frame, W = Payload>(PhantomData<fn(R, W)>);

/// The [`Layers`] `L` with the stage `S` on top.
#[derive(Debug)]
pub struct Stacked<L, S> {
    below: L,
    stage: S,
    id: LinkId,
}

/// Messages that a handler may write to a pipeline that takes `W`: those that convert into it.
#[diagnostic::on_unimplemented(
    message = "the handler writes `{Self}`, but the pipeline below it takes `{W}`",
    label = "its `Out` does not convert into `{W}`",
    note = "change the handler's `Out`, or add a stage that turns `{Self}` into `{W}`"
)]
pub trait WritesAs<W> {
    /// The same as `into`.
    fn convert(self) -> W;
}

#[diagnostic::do_not_recommend]
impl<T: Into<W>, W> WritesAs<W> for T {
    #[inline(always)]
    fn convert(self) -> W {
        self.into()
    }
}

impl<R: 'static, W: 'static> Layers<R, W> for Start<R, W> {
    type In = R;
    type Out = W;

    fn finish(self, above: impl Link<R, W> + Inbound<R, W>) -> Box<dyn Link<R, W>> {
        Box::new(above)
    }
}

impl<R, W, L: Layers<R, W>, S: Stage<ReadIn = L::In, WriteOut = L::Out>> Layers<R, W>
    for Stacked<L, S>
{
    type In = S::ReadOut;
    type Out = S::WriteIn;

    fn finish(
        self,
        above: impl Link<Self::In, Self::Out> + Inbound<Self::In, Self::Out>,
    ) -> Box<dyn Link<R, W>> {
        self.below.finish(Node { stage: self.stage, id: self.id, above: Joint::Built(above) })
    }
}

impl<R, W> PipelineBuilder<Start<R, W>, R, W> {
    pub(super) fn new() -> Self {
        Self(Start(PhantomData), PhantomData)
    }
}

impl<R, W, L: Layers<R, W>> PipelineBuilder<L, R, W> {
    /// Adds a wire format.
    pub fn codec<C: Decoder + Encoder>(
        self,
        codec: C,
    ) -> PipelineBuilder<Stacked<L, Framed<C>>, R, W>
    where
        L: Layers<R, W, In = Frame, Out = Payload>,
    {
        self.stack(Framed::new(codec))
    }

    /// Adds a stage.
    pub fn stage<S>(self, stage: S) -> PipelineBuilder<Stacked<L, S>, R, W>
    where
        S: Stage<ReadIn = L::In, WriteOut = L::Out>,
    {
        self.stack(stage)
    }

    /// Adds a stage that leaves the types as they are, if there is one: logging by configuration,
    /// say.
    pub fn optional_stage<S>(
        self,
        stage: Option<S>,
    ) -> PipelineBuilder<impl Layers<R, W, In = L::In, Out = L::Out>, R, W>
    where
        S: Stage<ReadIn = L::In, ReadOut = L::In, WriteIn = L::Out, WriteOut = L::Out>,
    {
        PipelineBuilder(Optional { below: self.0, stage }, PhantomData)
    }

    /// Finishes the pipeline.
    pub fn handler<H>(self, handler: H) -> Pipeline<H::Out, R, W>
    where
        H: Handler<In = L::In, Out: WritesAs<L::Out>>,
    {
        let layers = self.stack(Convert::<L::In, H::Out, L::Out>(PhantomData)).0;
        Pipeline { link: layers.finish(Top::new(handler)), writes: PhantomData }
    }

    fn stack<S>(self, stage: S) -> PipelineBuilder<Stacked<L, S>, R, W> {
        PipelineBuilder(Stacked { below: self.0, stage, id: LinkId::next() }, PhantomData)
    }
}

impl<L, S, R, W> PipelineBuilder<Stacked<L, S>, R, W> {
    /// The key of the stage or codec that was added last, for editing the pipeline once it is live.
    pub fn key(&self) -> StageKey<S> {
        StageKey::new(self.0.id)
    }
}

struct Optional<L, S> {
    below: L,
    stage: Option<S>,
}

impl<R, W, L: Layers<R, W>, S> Layers<R, W> for Optional<L, S>
where
    S: Stage<ReadIn = L::In, ReadOut = L::In, WriteIn = L::Out, WriteOut = L::Out>,
{
    type In = L::In;
    type Out = L::Out;

    fn finish(
        self,
        above: impl Link<L::In, L::Out> + Inbound<L::In, L::Out>,
    ) -> Box<dyn Link<R, W>> {
        match self.stage {
            Some(stage) => Stacked { below: self.below, stage, id: LinkId::next() }.finish(above),
            None => self.below.finish(above),
        }
    }
}

/// Sits under every handler, and turns what it writes into what the pipeline takes.
struct Convert<R, M, W>(PhantomData<fn(R, M, W)>);

impl<R: 'static, M: WritesAs<W> + 'static, W: 'static> Stage for Convert<R, M, W> {
    type ReadIn = R;
    type ReadOut = R;
    type WriteIn = M;
    type WriteOut = W;

    // It matters only between bytes and bytes, where converting changes nothing.
    const IS_TRANSPARENT: bool = true;

    #[inline(always)]
    fn read(&mut self, cx: &mut impl StageContext<Self>, message: R) -> Result<()> {
        cx.fire_read(self, message);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: M) -> Result<()> {
        cx.write(message.convert())
    }
}

impl<L, R, W> fmt::Debug for PipelineBuilder<L, R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineBuilder").finish_non_exhaustive()
    }
}

impl<M, R, W> fmt::Debug for Pipeline<M, R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}
