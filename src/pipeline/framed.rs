//! The stage that runs a wire format.

use std::ops::ControlFlow::{Break, Continue};
use std::{fmt, mem};

use super::{Decoder, Encoder, Event, Stage, StageContext, WriteContext};
use crate::buffer::{Backlog, Frame, Input, Payload, Room};
use crate::error::{Error, Result};

/// The [`Stage`] that [`PipelineBuilder::codec`](crate::PipelineBuilder::codec) makes of a codec.
pub struct Framed<C> {
    codec: C,
    backlog: Backlog,
}

impl<C: Decoder + Encoder> Framed<C> {
    /// Wraps `codec`.
    pub fn new(codec: C) -> Self {
        Self { codec, backlog: Backlog::default() }
    }

    #[inline(always)]
    fn decode_backlog(&mut self, cx: &mut impl StageContext<Self>) {
        let mut backlog = mem::take(&mut self.backlog);
        backlog.consume(
            #[inline(always)]
            |input| {
                if cx.is_held() {
                    return Break(());
                }
                self.decode_one(cx, input);
                Continue(())
            },
        );
        self.backlog = backlog;
    }

    #[inline(always)]
    fn decode_one(&mut self, cx: &mut impl StageContext<Self>, input: &mut Input) {
        let before = input.len();
        let decoded = self.codec.decode(input);
        let progressed = input.len() < before;
        match decoded {
            Ok(Some(item)) if progressed => cx.fire_read(self, item),
            Ok(None) => {}
            Err(error) if progressed => cx.fire(self, Event::Error(error)),
            stuck => {
                let no_input = || Error::invalid("a decoder made a message out of no input");
                let error = stuck.err().unwrap_or_else(no_input);
                cx.fire(self, Event::Error(error.clone()));
                cx.close_with(error);
            }
        }
    }

    fn finish(&mut self, cx: &mut impl StageContext<Self>) {
        match self.codec.finish(&mut self.backlog.take().into()) {
            Ok(Some(item)) => cx.fire_read(self, item),
            Ok(None) => {}
            Err(error) => cx.fire(self, Event::Error(error)),
        }
    }
}

impl<C: Decoder + Encoder> Stage for Framed<C> {
    type ReadIn = Frame;
    type ReadOut = <C as Decoder>::Item;
    type WriteIn = <C as Encoder>::Item;
    type WriteOut = Payload;

    #[inline(always)]
    fn read(&mut self, cx: &mut impl StageContext<Self>, input: Frame) -> Result<()> {
        self.backlog.push(input).inspect_err(|error| cx.close_with(error.clone()))?;
        self.decode_backlog(cx);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, item: Self::WriteIn) -> Result<()> {
        cx.encode(
            #[inline(always)]
            |sink| self.codec.encode(item, sink),
        )
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        if matches!(event, Event::InputClosed) {
            self.finish(cx);
        }
        cx.fire(self, event);
        Ok(())
    }

    #[inline(always)]
    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.decode_backlog(cx);
        Ok(())
    }

    fn room(&mut self) -> Option<Room<'_>> {
        self.backlog.room()
    }

    fn has_unread(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn take_unread(&mut self) -> Option<Frame> {
        Some(self.backlog.take()).filter(|unread| !unread.is_empty())
    }
}

impl<C: fmt::Debug> fmt::Debug for Framed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Framed").field("codec", &self.codec).finish_non_exhaustive()
    }
}
