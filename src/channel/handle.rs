//! The handle through which any thread, or another handler, acts on a channel.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::message::weight;
use super::{Connection, Message, WriteError};
use crate::buffer::ENTRY_OVERHEAD;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{EventLoop, LocalLoop, Rejected, Resident};
use crate::pipeline::{Call, Context, Event, Handler};
use crate::promise::{Completion, Promise};
use crate::state::{ChannelId, ChannelState, Shared};

/// A cheap handle to a channel whose handler writes `M`, for use from any thread.
///
/// What one thread does through handles takes effect in that order. A handler's own `cx.write` is
/// not queued, so it overtakes writes through a handle that are still on their way to the loop.
/// No call runs a handler before it returns. Dropping a handle leaves the channel open.
///
/// ```
/// # use eddyline::{Context, Frame, Handler, Result};
/// # struct Echo;
/// # impl Handler for Echo {
/// #     type In = Frame;
/// #     type Out = Frame;
/// #     fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
/// #         cx.write(bytes)
/// #     }
/// # }
/// let test = eddyline::testing::TestLoop::new();
/// let peer = test.open(|p| p.handler(Echo));
///
/// let channel = peer.channel().clone();
/// std::thread::spawn(move || channel.write("from afar".into())).join().unwrap().unwrap();
/// test.run();
/// assert_eq!(peer.receive(), "from afar");
///
/// let written = peer.channel().call(|_: &mut Echo, cx| Ok(cx.bytes_written()));
/// assert_eq!(test.result(written)?, 9);
/// # Ok::<(), eddyline::Error>(())
/// ```
pub struct Channel<M> {
    pub(super) shared: Arc<Shared>,
    type_version: u64,
    writes: PhantomData<fn(M)>,
}

impl<H: Handler> Context<'_, H> {
    /// A handle to this channel.
    pub fn channel(&mut self) -> Channel<H::Out> {
        Channel::new(self)
    }
}

impl<M: Message> Channel<M> {
    /// Writes `message` from the top of the pipeline, without blocking. On the channel's own loop
    /// it is encoded in this call.
    ///
    /// A close waits for messages that were accepted. If one cannot be encoded, the error goes to
    /// the channel's handler. If an edit changes the pipeline's type first, it counts as
    /// [unsent](crate::Closed::unsent).
    ///
    /// # Errors
    /// Hands the message back if the channel is closing, is at
    /// [its cap](crate::ChannelOptions::max_pending), or has been edited to take another type.
    pub fn write(&self, message: M) -> Result<(), WriteError<M>> {
        if self.shared.type_version() != self.type_version {
            let error = Error::invalid("the channel's pipeline takes another type now");
            return Err(WriteError { message, error });
        }
        let (weight, cap) = (weight(&message), self.shared.options.max_pending);
        let mut message = Some(message);
        if self.shared.ledger.admits_at_once(weight, cap) {
            self.try_directly(|channel| {
                if let Some(message) = message.take_if(|_| channel.has_caught_up()) {
                    channel.write_accepted(weight, |chain, state| chain.write(state, message));
                }
            });
        }
        message.map_or(Ok(()), |message| self.queue_write(message, weight))
    }

    /// Like [`write`](Self::write), but first waits until the channel is writable.
    ///
    /// # Errors
    /// As for `write`. On a thread that runs an event loop, also if it would have to wait.
    pub fn write_blocking(&self, message: M) -> Result<(), WriteError<M>> {
        if !self.is_writable()
            && let Err(error) = self.writable().wait()
        {
            return Err(WriteError { message, error });
        }
        self.write(message)
    }

    /// Like [`write`](Self::write), but first awaits room. Cancelling it drops the message.
    ///
    /// # Errors
    /// As for `write`.
    pub async fn write_async(&self, message: M) -> Result<(), WriteError<M>> {
        if !self.is_writable()
            && let Err(error) = self.writable().await
        {
            return Err(WriteError { message, error });
        }
        self.write(message)
    }

    fn queue_write(&self, message: M, weight: usize) -> Result<(), WriteError<M>> {
        let shared = &self.shared;
        if let Err(error) = shared.ledger.reserve(weight, shared.options.max_pending) {
            return Err(WriteError { message, error });
        }
        let key = shared.key;
        let posted = shared.event_loop.post(message, move |message, local| {
            // A channel that was aborted meanwhile has counted this among its unsent bytes.
            local.visit_as(key, |channel: &mut Connection| {
                channel.catch_up();
                channel.state.note_fullness();
                channel.write_accepted(weight, |pipeline, state| pipeline.write(state, message));
                channel.touch();
                channel.state.release_weight(weight);
            });
        });
        posted.map_err(|Rejected { task: message, error }| {
            shared.ledger.release(weight);
            WriteError { message, error }
        })
    }
}

impl<M> Channel<M> {
    pub(crate) fn new(state: &mut ChannelState) -> Self {
        Self::of(Arc::clone(state.shared()))
    }

    pub(super) fn of(shared: Arc<Shared>) -> Self {
        Self { type_version: shared.type_version(), shared, writes: PhantomData }
    }

    /// The channel's identity.
    pub fn id(&self) -> ChannelId {
        self.shared.id()
    }

    /// The loop that the channel lives on.
    pub fn event_loop(&self) -> &EventLoop {
        &self.shared.event_loop
    }

    /// Whether the channel still takes writes.
    pub fn is_open(&self) -> bool {
        !self.shared.ledger.is_closed()
    }

    /// Whether the channel is open and below its watermarks, writes on their way included.
    pub fn is_writable(&self) -> bool {
        self.shared.is_writable()
    }

    /// Completes when the channel is writable, or with an error when it closes first.
    pub fn writable(&self) -> Completion<()> {
        self.request(|channel, promise| channel.state.await_room(promise))
    }

    /// Flushes, and completes once everything written before this call is with the kernel.
    pub fn flush(&self) -> Completion<()> {
        self.request(|channel, promise| {
            channel.flush_stages();
            channel.state.await_sent(promise);
        })
    }

    /// See [`ChannelState::pause_reading`].
    pub fn pause_reading(&self) {
        self.control(|channel| channel.state.pause_reading());
    }

    /// See [`ChannelState::resume_reading`].
    pub fn resume_reading(&self) {
        self.control(|channel| channel.state.resume_reading());
    }

    /// See [`ChannelState::close`]. The result is [`closed`](Self::closed).
    pub fn close(&self) -> Completion<()> {
        self.end_with(ChannelState::close);
        self.closed()
    }

    /// See [`ChannelState::close_output`].
    pub fn close_output(&self) {
        self.end_with(ChannelState::close_output);
    }

    /// See [`ChannelState::close_and_reset`].
    pub fn close_and_reset(&self) {
        self.end_with(ChannelState::close_and_reset);
    }

    /// See [`ChannelState::abort`].
    pub fn abort(&self) {
        self.end_with(ChannelState::abort);
    }

    /// Completes after `inactive`, with [`Closed::to_result`](crate::Closed::to_result).
    pub fn closed(&self) -> Completion<()> {
        self.shared.closed.subscribe()
    }

    /// Has each of the two channels read only while the other is writable, as a relay needs.
    /// That replaces their own back-pressure and any earlier link, until the other closes.
    pub fn link<N>(&self, other: &Channel<N>) {
        let (this, that) = (Arc::clone(&self.shared), Arc::clone(&other.shared));
        self.control(|channel| channel.state.link(that));
        other.control(|channel| channel.state.link(this));
    }

    /// Runs `callback` on the channel's handler, which has to be an `H`.
    ///
    /// The result, an error included, goes to the caller and not to the pipeline. The completion
    /// fails if the channel has closed, or has more calls waiting than its cap allows at 96 bytes
    /// each.
    pub fn call<H: Handler, T: Send + 'static>(
        &self,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<T> + Send + 'static,
    ) -> Completion<T> {
        let limit = self.shared.options.max_pending / ENTRY_OVERHEAD;
        if self.shared.posted.load(Relaxed) > limit {
            return Completion::ready(Err(ErrorKind::Full { what: "queued calls", limit }.into()));
        }
        self.request(|channel, promise| {
            let (inner, answer) = Promise::new();
            let call: Call<H> = Box::new(|handler, cx| {
                inner.complete(callback(handler, cx));
                Ok(())
            });
            let mut delivered = true;
            channel.run(|pipeline, state| delivered = pipeline.call(state, None, &mut Some(call)));
            let mismatch = || {
                Error::invalid(format!(
                    "the channel's handler is not a `{}`",
                    std::any::type_name::<H>()
                ))
            };
            promise.complete(if delivered { answer.wait() } else { Err(mismatch()) });
        })
    }

    /// Like [`call`](Self::call), for an answer that the handler does not have yet. It keeps the
    /// promise, and completes it when, say, the peer's reply has come.
    pub fn ask<H: Handler, T: Send + 'static>(
        &self,
        start: impl FnOnce(&mut H, &mut Context<'_, H>, Promise<T>) -> Result<()> + Send + 'static,
    ) -> Completion<T> {
        let asked = self.call(|handler, cx| {
            let (promise, answer) = Promise::new();
            start(handler, cx, promise).map(|()| answer)
        });
        asked.flatten()
    }

    /// Sends a user event up the pipeline, from the bottom.
    pub fn fire_user_event(&self, event: impl Any + Send) {
        self.post(|channel| _ = channel.map(|channel| channel.fire(Event::User(Box::new(event)))));
    }

    /// See [`ChannelState::attribute`].
    pub fn attribute<T: Clone + Send + Sync + 'static>(&self) -> Option<T> {
        self.shared.attribute()
    }

    /// See [`ChannelState::set_attribute`].
    pub fn set_attribute<T: Clone + Send + Sync + 'static>(&self, value: T) {
        self.shared.set_attribute(value);
    }

    fn end_with(&self, end: fn(&mut ChannelState)) {
        self.control(move |channel| end(&mut channel.state));
        self.shared.ledger.close();
    }

    /// Changes the channel's state, at once if that overtakes nothing.
    pub(super) fn control(&self, change: impl FnOnce(&mut Connection) + Send + 'static) {
        let mut change = Some(change);
        if self.shared.ledger.queued() == 0 {
            self.try_directly(|channel| change.take().map(|change| change(channel)));
        }
        if let Some(change) = change {
            self.post(|channel| _ = channel.map(change));
        }
    }

    /// Does nothing unless the caller is on the channel's loop, the channel is not the one that is
    /// running, and no operation is queued.
    pub(super) fn try_directly<T>(&self, action: impl FnOnce(&mut Connection) -> T) {
        if self.shared.posted.load(Relaxed) == 0 {
            self.shared.event_loop.if_current(|local| {
                local.visit_as(self.shared.key, |channel: &mut Connection| {
                    action(channel);
                    channel.touch();
                })
            });
        }
    }

    fn request<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Connection, Promise<T>) + Send + 'static,
    ) -> Completion<T> {
        let (promise, completion) = Promise::new();
        self.post(|channel| match channel {
            Some(channel) => action(channel, promise),
            None => promise.complete(Err(ErrorKind::Closed.into())),
        });
        completion
    }

    /// Calls `action` exactly once: on the loop with the channel, or with `None` if either is gone.
    pub(super) fn post(&self, action: impl FnOnce(Option<&mut Connection>) + Send + 'static) {
        let shared = Arc::clone(&self.shared);
        shared.posted.fetch_add(1, Relaxed);
        let posted = self.shared.event_loop.post(action, move |action, local: &LocalLoop| {
            shared.posted.fetch_sub(1, Relaxed);
            let mut action = Some(action);
            local.lap_after("a task");
            local.visit_as(shared.key, |channel: &mut Connection| {
                channel.catch_up();
                if let Some(action) = action.take() {
                    action(Some(channel));
                }
                channel.touch();
                local.lap().into_iter().for_each(|took| channel.report_blocking(took));
            });
            if let Some(action) = action {
                action(None);
            }
        });
        if let Err(Rejected { task: action, .. }) = posted {
            self.shared.posted.fetch_sub(1, Relaxed);
            action(None);
        }
    }
}

impl<M> Clone for Channel<M> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            type_version: self.type_version,
            writes: PhantomData,
        }
    }
}

impl<M> fmt::Debug for Channel<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.id()).finish()
    }
}
