//! A channel as its loop sees it: the events that come in, and the reads that they lead to.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::Channel;
use super::watchdog::Watchdog;
use crate::buffer::{Frame, LARGEST_READ, ReadSize, Room};
use crate::error::{Error, Result, contain};
use crate::event_loop::{BLOCKED, LocalLoop, OnShutdown, Resident};
use crate::pipeline::{Chain, Event, Pipeline, PipelineBuilder};
use crate::slab::Key;
use crate::state::{ChannelOptions, ChannelState, Deferred, Hold, Input, LinkId, Output};
use crate::transport::Transport;

pub(crate) struct Connection {
    pub(super) state: ChannelState,
    pub(super) pipeline: Chain,
    pub(super) watchdog: Option<Box<Watchdog>>,
    pub(super) shutdown_due: bool,
    told: Told,
    read_size: ReadSize,
    /// A bootstrap's claim that ends with the channel: a place under the connection limit, or the
    /// attempts to connect. Boxed twice, so that it costs other channels one word.
    attachment: Option<Box<Box<dyn Any>>>,
}

/// A loop with a value of this type passes each new pipeline through it. That is how the simulator
/// gets to watch channels that it does not make.
pub(crate) struct Tap(pub Box<dyn Fn(Chain) -> Chain>);

/// How much of its own beginning the pipeline has heard.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Registered,
    Active,
}

enum Read {
    /// The buffer came back full, so there may be more.
    Full,
    Short,
    Nothing,
    End,
}

impl Connection {
    /// Puts a channel on the loop. Its first callbacks come later in the turn, never in this call.
    pub(crate) fn open<M>(
        local: &LocalLoop,
        options: Arc<ChannelOptions>,
        transport: Option<Box<dyn Transport>>,
        attachment: Option<Box<dyn Any>>,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
    ) -> Result<Key> {
        let key = local.admit(OnShutdown::Drain, |key| Self {
            pipeline: local
                .get::<Tap>()
                .iter()
                .fold(Chain::build(build), |chain, tap| tap.0(chain)),
            state: ChannelState::new(local, key, options, transport),
            watchdog: None,
            shutdown_due: false,
            told: Told::Nothing,
            read_size: ReadSize::default(),
            attachment: attachment.map(Box::new),
        })?;
        local.settle_later(key);
        Ok(key)
    }

    /// The handle of a channel that [`open`](Self::open) has just made with the same `M`.
    pub(crate) fn handle<M>(local: &LocalLoop, key: Key) -> Channel<M> {
        let handle = local.visit_as(key, |channel: &mut Self| Channel::new(&mut channel.state));
        handle.expect("a new channel stays until it has settled")
    }

    pub(crate) fn attach(&mut self, attachment: Box<dyn Any>) {
        self.attachment = Some(Box::new(attachment));
    }

    /// Ends the wait of a channel that was opened without a transport.
    pub(crate) fn connected(&mut self, outcome: Result<Box<dyn Transport>>) {
        self.attachment = None;
        match outcome {
            Ok(transport) => self.state.connect(transport),
            Err(error) => self.state.abort_with(error),
        }
        self.touch();
    }

    /// Has the consequences of a change delivered later in this turn.
    pub(super) fn touch(&mut self) {
        self.state.publish();
        self.state.local_loop().settle_later(self.state.key());
    }

    /// The one way into the handler: runs `callbacks`, and then the edits that they asked for.
    pub(super) fn run(&mut self, callbacks: impl FnOnce(&mut Chain, &mut ChannelState)) {
        self.catch_up();
        self.guard(callbacks);
        self.apply_deferred();
    }

    /// Runs code of the user's. If that panics, the replies before it still go out.
    pub(super) fn guard(&mut self, callbacks: impl FnOnce(&mut Chain, &mut ChannelState)) {
        if let Err(panic) = contain(|| callbacks(&mut self.pipeline, &mut self.state)) {
            self.state.close_with(panic);
        }
    }

    /// Runs a write from outside the pipeline. It calls no handler, so its error has to wait.
    pub(super) fn write_with(
        &mut self,
        write: impl FnOnce(&mut Chain, &mut ChannelState) -> Result<()>,
    ) {
        self.guard(|pipeline, state| {
            if let Err(error) = write(pipeline, state) {
                state.defer(Deferred::Error(error));
            }
        });
    }

    /// Whether the pipeline can be written to without first being told of its beginning.
    pub(super) fn has_caught_up(&self) -> bool {
        self.told == if self.state.is_connected() { Told::Active } else { Told::Registered }
    }

    /// Writes what a handle or a group has accepted, with `write` giving `None` if the pipeline
    /// does not take it. Returns whether it did; if not, `weight` is reported as unsent.
    pub(super) fn write_accepted(
        &mut self,
        weight: usize,
        write: impl FnOnce(&mut Chain, &mut ChannelState) -> Option<Result<()>>,
    ) -> bool {
        let mut taken = self.state.begin_accepted_write();
        if taken {
            self.write_with(|pipeline, state| {
                write(pipeline, state).unwrap_or_else(|| {
                    taken = false;
                    Ok(())
                })
            });
        }
        if !taken {
            self.state.note_unsent(weight);
        }
        self.send_if_full();
        taken
    }

    /// Delivers what has to come before any other callback.
    #[inline(always)]
    pub(super) fn catch_up(&mut self) {
        if self.told == Told::Active { self.apply_deferred() } else { self.introduce() }
    }

    #[inline(never)]
    fn introduce(&mut self) {
        if self.told == Told::Nothing {
            self.told = Told::Registered;
            self.guard(Chain::register);
        }
        self.apply_deferred();
        if self.told == Told::Registered && self.state.is_connected() {
            self.told = Told::Active;
            self.fire(Event::Active);
        }
    }

    #[inline]
    fn apply_deferred(&mut self) {
        if self.state.is_held() {
            self.apply_all_deferred();
        }
    }

    #[cold]
    fn apply_all_deferred(&mut self) {
        while let Some(deferred) = self.state.take_deferred() {
            self.guard(|pipeline, state| pipeline.apply(state, deferred));
        }
    }

    pub(super) fn fire(&mut self, event: Event) {
        self.run(|pipeline, state| pipeline.fire(state, event));
    }

    fn read_batch(&mut self) {
        let mut delivered = false;
        let mut last = Read::Nothing;
        for _ in 0..self.state.options().read_budget {
            if !self.state.wants_input() || self.link_is_full() {
                break;
            }
            last = self.read_once(&mut delivered);
            // Level-triggered polling will report any rest, and a read that finds none is wasted.
            if !matches!(last, Read::Full) {
                break;
            }
        }
        if delivered {
            self.fire(Event::ReadComplete);
        }
        if matches!(last, Read::End) {
            self.end_input();
        }
    }

    fn read_once(&mut self, delivered: &mut bool) -> Read {
        let (outcome, input) = self.read_the_cheapest_way();
        match (&outcome, self.state.delivers_input(), &mut self.watchdog) {
            (Read::Full | Read::Short, true, _) => {
                self.run(|pipeline, state| pipeline.read(state, input));
                self.send_if_full();
                *delivered = true;
            }
            (Read::Full | Read::Short, _, Some(watchdog)) => watchdog.note_input(),
            _ => {}
        }
        outcome
    }

    #[inline(always)]
    fn read_the_cheapest_way(&mut self) -> (Read, Frame) {
        if self.read_size.was_large && self.state.input() == Input::Open {
            if let Some((count, rest)) = self.splice() {
                self.read_size.learn(count);
                return (if count == LARGEST_READ { Read::Full } else { Read::Short }, rest);
            }
            if let Some(room) = self.pipeline.room() {
                return (read_into(room, &mut self.state), Frame::default());
            }
        }
        let mut buffer = self.read_size.buffer();
        let outcome = read_into((&mut buffer).limit(usize::MAX), &mut self.state);
        (outcome, self.read_size.finish(buffer))
    }

    fn end_input(&mut self) {
        // A pause made in `read_complete` holds the end back too. It will be read again.
        if !self.state.wants_input() {
            return;
        }
        // After a reset that a write saw first, reads end as if the peer had closed cleanly.
        let is_news = self.state.delivers_input() && self.state.output() != Output::Aborted;
        self.state.end_input();
        if is_news {
            self.fire(Event::InputClosed);
        }
    }

    fn link_is_full(&self) -> bool {
        self.state.input() == Input::Open
            && self.state.linked().is_some_and(|other| !other.is_writable())
            && !self.state.is_input_required()
    }

    /// Stops reading until the linked channel has room, or has closed.
    fn wait_for_link(&mut self) {
        let Some(other) = self.state.linked().cloned() else { return };
        let this = Channel::<()>::new(&mut self.state);
        self.state.hold(Hold::Link);
        Channel::<()>::of(other)
            .writable()
            .on_complete(move |_| this.control(|channel| channel.state.release(Hold::Link)));
    }
}

fn read_into(mut room: Room<'_>, state: &mut ChannelState) -> Read {
    match state.read(&mut room) {
        Ok(Some(0)) => Read::End,
        Ok(Some(_)) if room.has_remaining_mut() => Read::Short,
        Ok(Some(_)) => Read::Full,
        Ok(None) => Read::Nothing,
        Err(error) => {
            state.abort_with(Error::io("read", error));
            Read::Nothing
        }
    }
}

impl Resident for Connection {
    fn writable(&mut self, _: &LocalLoop) {
        self.state.unblock();
        self.state.send();
        self.touch();
    }

    fn readable(&mut self, _: &LocalLoop) {
        // Only now, and not after the read that filled it: the other's flush usually makes room.
        if self.state.wants_input() && self.link_is_full() {
            self.wait_for_link();
        }
        self.read_batch();
        self.touch();
    }

    fn settle(&mut self, local: &LocalLoop) {
        self.settle_in_steps(local);
    }

    fn receive(&mut self, address: u64, call: &mut dyn Any) {
        // A call whose stage has left the pipeline is dropped with it.
        self.run(|pipeline, state| _ = pipeline.call(state, Some(LinkId(address)), call));
        self.touch();
    }

    fn report_blocking(&self, took: Duration) {
        let (channel, peer) = (self.state.id(), self.state.peer_addr());
        tracing::warn!(target: BLOCKED, %channel, ?peer, ?took, "a channel blocked its event loop");
    }

    fn shutdown(&mut self, _: &LocalLoop) {
        self.shutdown_due = true;
        self.touch();
    }

    fn removed(mut self: Box<Self>, local: &LocalLoop, cause: Option<Error>) {
        if let Some(error) = cause {
            self.state.abort_with(error);
        }
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.cancel(local);
        }
        self.catch_up();
        let closed = self.state.conclude();
        self.guard(|pipeline, state| pipeline.inactive(state, &closed));
        local.lap().into_iter().for_each(|took| self.report_blocking(took));
        let Self { state, pipeline, attachment, .. } = *self;
        _ = contain(|| drop((pipeline, attachment)));
        state.dispose(&closed);
    }
}
