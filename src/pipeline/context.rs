//! What a handler's callbacks get.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::down::{Operation, Outbound};
use super::{Call, Handler, Pipeline, PipelineBuilder, Start};
use crate::error::Result;
use crate::event_loop::TimerId;
use crate::promise::{Completion, Promise};
use crate::state::{ChannelState, LinkId};

/// A [`Handler`]'s way to its channel. It derefs to [`ChannelState`] for closing, pausing and
/// edits.
pub struct Context<'a, H: Handler> {
    state: &'a mut ChannelState,
    below: &'a mut dyn Outbound<H::Out>,
    id: LinkId,
}

impl<'a, H: Handler> Context<'a, H> {
    #[inline(always)]
    pub(super) fn new(
        state: &'a mut ChannelState,
        below: &'a mut dyn Outbound<H::Out>,
        id: LinkId,
    ) -> Self {
        Self { state, below, id }
    }

    /// Encodes `message` and queues it. By default it is sent before the loop sleeps again.
    ///
    /// # Errors
    /// If the channel is closing, or a stage refuses the message, which then leaves no bytes
    /// behind. A write past [the cap](crate::ChannelOptions::max_pending) also aborts the channel.
    #[inline(always)]
    pub fn write(&mut self, message: H::Out) -> Result<()> {
        self.below.write_checked(self.state, message)
    }

    /// Sends what has been written, as far as the kernel takes it now. The rest follows by itself.
    ///
    /// # Errors
    /// If a stage fails.
    pub fn flush(&mut self) -> Result<()> {
        let result = self.below.pass(self.state, Operation::Flush);
        self.mark_flushed();
        self.send();
        result
    }

    /// Flushes, and completes once everything written so far is with the kernel.
    pub fn flushed(&mut self) -> Completion<()> {
        let (promise, completion) = Promise::new();
        match self.flush() {
            Ok(()) => self.await_sent(promise),
            Err(error) => promise.complete(Err(error)),
        }
        completion
    }

    /// Calls `callback` with this handler after `delay`, unless the channel has closed by then.
    pub fn schedule(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<()> + 'static,
    ) -> TimerId {
        self.state.schedule::<Call<H>>(delay, self.id, Box::new(callback))
    }

    /// Calls `callback` with this handler and the result of `completion`, unless the channel has
    /// closed by then.
    pub fn when_done<T: 'static>(
        &mut self,
        completion: Completion<T>,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>, Result<T>) -> Result<()> + 'static,
    ) {
        self.state.schedule_after(completion, self.id, |completion| bind(completion, callback));
    }

    /// Like [`when_done`](Self::when_done), for a reply that the peer is owed.
    ///
    /// Such callbacks run in the order in which they were registered, so replies leave in request
    /// order. Closing waits for them, and reading pauses while
    /// [too many](crate::ChannelOptions::max_owed_replies) are owed. What such a callback owes in
    /// turn keeps its place. A plain `write` does not wait for them; [`reply`](Self::reply) does.
    pub fn reply_when<T: 'static>(
        &mut self,
        completion: Completion<T>,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>, Result<T>) -> Result<()> + 'static,
    ) {
        self.state.owe(completion, self.id, |completion| bind(completion, callback));
    }

    /// Writes `message` after all replies that are owed: at once, if there are none.
    ///
    /// # Errors
    /// As for [`write`](Self::write).
    pub fn reply(&mut self, message: H::Out) -> Result<()> {
        if self.is_turn_to_reply() {
            return self.write(message);
        }
        self.reply_later().complete(Ok(message));
        Ok(())
    }

    /// A token for a reply that is [owed](Self::reply_when), to be completed from any thread.
    /// An error in its place, or dropping it, goes to [`Handler::error`] in its turn.
    #[must_use = "the channel fails if the token is dropped"]
    pub fn reply_later(&mut self) -> Promise<H::Out> {
        let (promise, completion) = Promise::new();
        self.reply_when(completion, |_, cx, message| cx.write(message?));
        promise
    }

    /// Runs `work` on the pool for blocking work, and then `callback` as an
    /// [owed reply](Self::reply_when). A panic in `work` goes to [`Handler::error`].
    ///
    /// # Errors
    /// If the pool's queue is full, or a thread cannot start.
    pub fn offload<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>, T) -> Result<()> + 'static,
    ) -> Result<()> {
        let completion = self.local_loop().handle().offload(work)?;
        self.reply_when(completion, |handler, cx, result| callback(handler, cx, result?));
        Ok(())
    }

    /// Replaces this handler by what `build` makes, as [an edit](ChannelState#edits).
    /// Its timers end with it.
    pub fn replace_handler<M>(
        &mut self,
        build: impl FnOnce(
            PipelineBuilder<Start<H::In, H::Out>, H::In, H::Out>,
        ) -> Pipeline<M, H::In, H::Out>,
    ) {
        self.state.replace_link(self.id, build);
    }
}

/// For a call that is made only once `completion` is complete, so that `wait` does not block.
fn bind<H: Handler, T: 'static>(
    completion: Completion<T>,
    callback: impl FnOnce(&mut H, &mut Context<'_, H>, Result<T>) -> Result<()> + 'static,
) -> Call<H> {
    Box::new(|handler, cx| callback(handler, cx, completion.wait()))
}

impl<H: Handler> Deref for Context<'_, H> {
    type Target = ChannelState;

    #[inline(always)]
    fn deref(&self) -> &ChannelState {
        self.state
    }
}

impl<H: Handler> DerefMut for Context<'_, H> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ChannelState {
        self.state
    }
}

impl<H: Handler> fmt::Debug for Context<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&**self).finish()
    }
}
