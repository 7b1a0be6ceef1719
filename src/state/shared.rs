//! The part of a channel that its handles can see from any thread.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ChannelOptions;
use super::attributes::Attributes;
use super::ledger::Ledger;
use crate::event_loop::EventLoop;
use crate::promise::Latch;
use crate::slab::Key;
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, lock};

/// Tells a channel from every other that this process has had. Each simulation counts afresh.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ChannelId {
    event_loop: u64,
    key: u64,
}

impl ChannelId {
    pub(super) fn new(event_loop: &EventLoop, key: Key) -> Self {
        Self { event_loop: event_loop.id(), key: key.to_bits() }
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.event_loop, self.key as u32, self.key >> 32)
    }
}

impl fmt::Debug for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ChannelId({self})")
    }
}

pub(crate) struct Shared {
    pub event_loop: EventLoop,
    pub key: Key,
    pub options: Arc<ChannelOptions>,
    pub ledger: Ledger,
    /// Operations other than writes that are in the task queue.
    pub posted: AtomicUsize,
    pub closed: Latch,
    /// A group's messages may be in the task queue. It is never cleared.
    pub joined_group: AtomicBool,
    /// How many times an edit has changed the type of message that the pipeline takes.
    retyped: AtomicU64,
    attributes: Mutex<Attributes>,
}

impl Shared {
    pub(super) fn new(event_loop: EventLoop, key: Key, options: Arc<ChannelOptions>) -> Self {
        let (ledger, posted, closed, joined_group, retyped, attributes) = Default::default();
        Self { event_loop, key, options, ledger, posted, closed, joined_group, retyped, attributes }
    }

    pub(crate) fn id(&self) -> ChannelId {
        ChannelId::new(&self.event_loop, self.key)
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.ledger.is_writable(self.options.high_watermark)
    }

    pub(crate) fn type_version(&self) -> u64 {
        self.retyped.load(Relaxed)
    }

    pub(super) fn retype(&self) {
        self.retyped.fetch_add(1, Relaxed);
    }

    pub(crate) fn attribute<T: Clone + 'static>(&self) -> Option<T> {
        lock(&self.attributes).get().or_else(|| self.options.attributes.get())
    }

    pub(crate) fn set_attribute<T: Send + Sync + 'static>(&self, value: T) {
        lock(&self.attributes).set(value);
    }
}
