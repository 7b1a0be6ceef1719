//! Writes to, or closes, many channels at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use super::message::weight;
use super::{Channel, Connection, Message, WriteError};
use crate::buffer::{ChannelOutboundBuffer, Payload};
use crate::error::{ErrorKind, Result};
use crate::event_loop::{EventLoop, LocalLoop};
use crate::pipeline::{Chain, Encoder};
use crate::promise::{self, Completion};
use crate::slab::Key;
use crate::state::{ChannelId, ChannelState, Hold, Output, TARGET};
use crate::sync::{Mutex, MutexGuard, lock};

/// The most that may wait for one loop to take it.
const MAX_QUEUED: usize = 32 * 1024 * 1024;
const HIGH_WATERMARK: usize = 1024 * 1024;

/// A set of channels, on any loops, that can be written to as one. Clones share the set.
///
/// A message goes to those who are members when it is written, and each member gets the group's
/// messages in one and the same order. They travel to each loop in batches, so they keep no order
/// with a member's direct writes, but a member's close waits for them. Members leave by themselves
/// when they close, or when their pipeline no longer takes the messages. One that is too slow
/// is aborted at [its cap](crate::ChannelOptions::max_pending), rather than miss messages.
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
/// let (test, group) = (eddyline::testing::TestLoop::new(), eddyline::ChannelGroup::new());
/// let peers = [(); 3].map(|()| test.open(|p| p.handler(Echo)));
/// for peer in &peers {
///     group.insert(peer.channel().clone());
/// }
/// group.write(Frame::from("news")).unwrap();
/// test.run();
/// assert!(peers.iter().all(|peer| peer.receive() == "news"));
/// ```
pub struct ChannelGroup<M>(Arc<Inner<M>>);

struct Inner<M> {
    shards: Mutex<Vec<Shard<M>>>,
    delivery: Delivery<M>,
}

/// Prepares a run of messages of the given weight, and returns what writes them to one member.
type Delivery<M> = Box<dyn Fn(Vec<M>, usize) -> Box<WriteRun> + Send + Sync>;
type WriteRun = dyn Fn(&mut Chain, &mut ChannelState) -> Option<Result<()>>;

/// The members on one loop, and the batch that is on its way there.
struct Shard<M> {
    event_loop: EventLoop,
    /// Ordered, so that a simulation replays exactly.
    members: BTreeMap<ChannelId, Member<M>>,
    /// The members' keys, made again after a change.
    roster: Option<Arc<[Key]>>,
    batch: Vec<Run<M>>,
    queued: usize,
}

struct Member<M> {
    channel: Channel<M>,
    closed: Completion<()>,
}

/// Consecutive messages for the same channels.
struct Run<M> {
    roster: Arc<[Key]>,
    except: Option<ChannelId>,
    messages: Vec<M>,
    weight: usize,
}

impl<M: Message + Clone> ChannelGroup<M> {
    /// A group whose members each pass a clone of every message through their whole pipeline.
    pub fn new() -> Self {
        Self::delivering(Box::new(|messages, _| {
            Box::new(move |pipeline, state| {
                // One message that cannot be encoded does not hold back those after it.
                messages.iter().try_fold(Ok(()), |all, message| {
                    Some(all.and(pipeline.write(state, message.clone())?))
                })
            })
        }))
    }

    /// A group that encodes each message once on each loop, with a clone of `codec`.
    ///
    /// Every member must have a codec of this type and with these settings. The bytes enter the
    /// member's pipeline just below it, so stages above it do not see them. A message that cannot
    /// be encoded is logged and reaches nobody.
    pub fn encoding_once<C>(codec: C) -> Self
    where
        C: Encoder<Item: From<M>> + Clone + Send + Sync,
    {
        Self::delivering(Box::new(move |messages, weight| {
            let payload = encode_all(codec.clone(), messages, weight);
            Box::new(move |pipeline, state| pipeline.write_encoded::<C>(state, payload.clone()))
        }))
    }

    fn delivering(delivery: Delivery<M>) -> Self {
        Self(Arc::new(Inner { shards: Mutex::default(), delivery }))
    }

    /// Adds a channel. Returns false if it was a member already.
    pub fn insert(&self, channel: Channel<M>) -> bool {
        let (id, closed) = (channel.id(), channel.closed());
        let watcher = closed.watcher();
        channel.shared.joined_group.store(true, Relaxed);
        let mut shards = self.shards();
        let known = shards.iter().position(|shard| shard.event_loop == *channel.event_loop());
        let index = known.unwrap_or_else(|| {
            shards.push(Shard::new(channel.event_loop().clone()));
            shards.len() - 1
        });
        if shards[index].members.contains_key(&id) {
            return false;
        }
        shards[index].members.insert(id, Member { channel, closed });
        shards[index].roster = None;
        drop(shards);
        let group = Arc::downgrade(&self.0);
        watcher.on_complete(move |_| _ = group.upgrade().map(|group| Self(group).remove(id)));
        true
    }

    /// Takes a channel out. Returns false if it was not a member.
    pub fn remove(&self, id: ChannelId) -> bool {
        let member = self
            .shards()
            .iter_mut()
            .find_map(|shard| shard.members.remove(&id).inspect(|_| shard.roster = None));
        member.map(|member| member.closed.stop_listening()).is_some()
    }

    /// Writes `message` to every member, without blocking.
    ///
    /// # Errors
    /// Hands the message back, written to nobody, if 32 MiB would be waiting for one of the loops.
    /// A producer that heeds [`is_writable`](Self::is_writable) never gets there.
    pub fn write(&self, message: M) -> Result<(), WriteError<M>> {
        let (mut shards, weight) = (self.shards(), weight(&message));
        if shards.iter().any(|shard| shard.queued.saturating_add(weight) > MAX_QUEUED) {
            let error = ErrorKind::Full { what: "bytes queued for a group", limit: MAX_QUEUED };
            return Err(WriteError { message, error: error.into() });
        }
        self.queue(&mut shards, message, None);
        Ok(())
    }

    /// Passes on a message from `sender`, a handler's context, to every member but that channel.
    ///
    /// This refuses nothing. Instead it [paces](Self::pace) the sender.
    pub fn write_from(&self, sender: &mut ChannelState, message: M) {
        let has_room = self.queue(&mut self.shards(), message, Some(sender.id()));
        if !has_room {
            self.pace(sender);
        }
    }

    /// If the group is not writable, stops `sender`, a handler's context, reading until it is.
    pub fn pace(&self, sender: &mut ChannelState) {
        if self.is_writable() {
            return;
        }
        sender.hold(Hold::Group);
        let sender = Channel::<()>::new(sender);
        self.writable()
            .on_complete(move |_| sender.control(|channel| channel.state.release(Hold::Group)));
    }

    /// Whether at most 1 MiB is waiting for each of the loops. It says nothing of the members.
    pub fn is_writable(&self) -> bool {
        self.shards().iter().all(Shard::has_room)
    }

    /// Completes when the loops have taken what makes the group unwritable now.
    pub fn writable(&self) -> Completion<()> {
        let full: Vec<_> = self
            .shards()
            .iter()
            .filter(|shard| !shard.has_room())
            .map(|shard| shard.event_loop.clone())
            .collect();
        // Tasks run in order, so each of these comes after its loop's batch.
        promise::all(
            full.iter()
                .map(|event_loop| event_loop.promising(|promise, _| promise.complete(Ok(())))),
        )
    }

    /// Flushes every member, which only those in [manual mode](crate::FlushMode::Manual) need.
    pub fn flush(&self) -> Completion<()> {
        promise::all(self.members().iter().map(Channel::flush))
    }

    /// Closes every member, after the messages written so far. Completes when all have closed, with
    /// the first of their errors.
    pub fn close(&self) -> Completion<()> {
        promise::all(self.members().iter().map(Channel::close))
    }

    /// The present members.
    pub fn members(&self) -> Vec<Channel<M>> {
        self.shards()
            .iter()
            .flat_map(|shard| shard.members.values())
            .map(|member| member.channel.clone())
            .collect()
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.shards().iter().map(|shard| shard.members.len()).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns whether the group is still writable.
    fn queue(&self, shards: &mut [Shard<M>], message: M, except: Option<ChannelId>) -> bool {
        for (index, shard) in shards.iter_mut().enumerate() {
            let deliver = move |group: Self, local: &LocalLoop| group.deliver(local, index);
            // A loop that takes no task is closing its members.
            let is_due =
                || !shard.batch.is_empty() || shard.event_loop.post(self.clone(), deliver).is_ok();
            if !shard.members.is_empty() && is_due() {
                shard.push(message.clone(), except);
            }
        }
        shards.iter().all(Shard::has_room)
    }

    fn deliver(&self, local: &LocalLoop, index: usize) {
        let batch = self.shards()[index].take_batch();
        for Run { roster, except, messages, weight } in batch {
            let write = (self.0.delivery)(messages, weight);
            for &key in roster.iter() {
                local.visit_as(key, |member: &mut Connection| {
                    if Some(member.state.id()) != except {
                        self.deliver_to(member, weight, &write);
                    }
                });
            }
        }
    }

    fn deliver_to(&self, member: &mut Connection, weight: usize, write: &WriteRun) {
        member.catch_up();
        if member.state.output() >= Output::Sealing {
            return;
        }
        let id = member.state.id();
        if member.write_accepted(weight, write) {
            // Past its cap this aborts the member, which is all that there is to do about it.
            _ = member.state.end_write();
        } else {
            tracing::warn!(target: TARGET, channel = %id, "left a group: its pipeline has changed");
            self.remove(id);
        }
        member.touch();
    }

    fn shards(&self) -> MutexGuard<'_, Vec<Shard<M>>> {
        lock(&self.0.shards)
    }
}

fn encode_all<M: Message, C: Encoder<Item: From<M>>>(
    mut codec: C,
    messages: Vec<M>,
    weight: usize,
) -> Payload {
    let mut buffer = ChannelOutboundBuffer::expecting(weight);
    for message in messages {
        if let Err(error) = buffer.encode(|sink| codec.encode(message.into(), sink)) {
            let error = error.to_string();
            tracing::warn!(target: TARGET, ?error, "a group cannot encode a message");
        }
    }
    buffer.into_payload()
}

impl<M: Message> Shard<M> {
    fn new(event_loop: EventLoop) -> Self {
        Self { event_loop, members: BTreeMap::new(), roster: None, batch: Vec::new(), queued: 0 }
    }

    fn has_room(&self) -> bool {
        self.queued <= HIGH_WATERMARK
    }

    fn push(&mut self, message: M, except: Option<ChannelId>) {
        let weight = weight(&message);
        self.queued += weight;
        let keys = || self.members.values().map(|member| member.channel.shared.key).collect();
        let roster = self.roster.get_or_insert_with(keys);
        match self.batch.last_mut() {
            Some(run) if run.except == except && Arc::ptr_eq(&run.roster, roster) => {
                run.messages.push(message);
                run.weight += weight;
            }
            _ => self.batch.push(Run {
                roster: Arc::clone(roster),
                except,
                messages: vec![message],
                weight,
            }),
        }
    }

    fn take_batch(&mut self) -> Vec<Run<M>> {
        self.queued = 0;
        mem::take(&mut self.batch)
    }
}

impl<M: Message + Clone> Default for ChannelGroup<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> Clone for ChannelGroup<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> fmt::Debug for ChannelGroup<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelGroup").finish_non_exhaustive()
    }
}
