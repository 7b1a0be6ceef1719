//! The state of one channel, which its pipeline acts on. Nothing here calls a handler, so nothing
//! here can re-enter one: consequences are recorded, and the channel delivers them afterwards.

mod attributes;
mod claims;
mod closing;
mod deferred;
pub(crate) mod ledger;
mod options;
mod reading;
mod shared;
mod spool;
mod writing;

use std::collections::VecDeque;
use std::fmt;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use claims::Claim;
pub use closing::{CloseReason, Closed};
pub(crate) use closing::{Input, Output, TARGET};
pub(crate) use deferred::{Deferred, LinkId, Place};
pub use options::{ChannelOptions, FlushMode, ReadMode};
pub(crate) use reading::{Hold, Splicing};
pub use shared::ChannelId;
pub(crate) use shared::Shared;
pub(crate) use spool::READ_AHEAD;
pub(crate) use writing::Writability;

use crate::buffer::ChannelOutboundBuffer;
use crate::error::Error;
use crate::event_loop::{LocalLoop, OwnedTimers};
use crate::promise::{Promise, Waiters};
use crate::slab::Key;
use crate::sys::{Address, Credentials};
use crate::transport::Transport;

/// What every callback can do to its channel. All contexts deref to it.
///
/// No call here runs a handler. What follows from one arrives after the current callback returns.
pub struct ChannelState {
    local: LocalLoop,
    key: Key,
    options: Arc<ChannelOptions>,
    /// `None` until a connecting channel has connected.
    transport: Option<Box<dyn Transport>>,
    shared: Option<Arc<Shared>>,
    rare: Option<Box<Rare>>,

    input: Input,
    holds: reading::Holds,
    /// What each message that reaches the handler sets: the user's hold, if reading is on demand.
    hold_per_message: reading::Holds,
    /// A hold has been lifted, and stages have not yet been offered the chance to go on.
    must_resume: bool,
    /// A message has reached the handler since this was last asked.
    has_delivered: bool,
    back_pressure: bool,

    output: Output,
    outbound: ChannelOutboundBuffer,
    /// From this many pending bytes on, a write has to be checked against the limits.
    write_alarm: u32,
    writability: Writability,
    /// Something has been written since the stages were last flushed.
    written: bool,
    /// The kernel has no room, or this turn's budget is spent: send again when it says writable.
    blocked: bool,
    reason: Option<CloseReason>,
    /// A handler has been told so, and any successor has to be.
    is_active: bool,
}

/// What most channels never need, kept apart so that an idle connection stays small.
#[derive(Default)]
struct Rare {
    deferred: VecDeque<Deferred>,
    owed: VecDeque<deferred::Owed>,
    timers: OwnedTimers,
    /// Each waits for the stream to be sent up to its position.
    flushes: VecDeque<(u64, Promise<()>)>,
    room_waiters: Waiters,
    linked: Option<Arc<Shared>>,
    splicing: Option<Splicing>,
    error: Option<Error>,
    /// The weight of accepted messages that could not be written.
    unwritten: u64,
    spool: Option<Box<spool::Spool>>,
    claims: Vec<(LinkId, Claim)>,
    /// Each waits for stages to pass on the output that they keep.
    kept_flushes: Vec<Promise<()>>,
    /// Bytes that have been read only because a stage required them.
    forced_input: usize,
    /// The position in the output from which the peer need not take it.
    optional_from: Option<u64>,
    /// The peer gets a reset after the last byte, and no FIN.
    ends_in_reset: bool,
}

impl ChannelState {
    /// With a transport the channel was accepted. Without, it is about to connect.
    pub(crate) fn new(
        local: &LocalLoop,
        key: Key,
        options: Arc<ChannelOptions>,
        transport: Option<Box<dyn Transport>>,
    ) -> Self {
        let on_demand =
            reading::Holds::only_if(Hold::User, options.read_mode == ReadMode::OnDemand);
        let mut state = Self {
            local: local.share(),
            key,
            transport: None,
            shared: None,
            rare: None,
            input: Input::Open,
            holds: on_demand,
            hold_per_message: on_demand,
            must_resume: false,
            has_delivered: false,
            back_pressure: options.back_pressure.unwrap_or(transport.is_some()),
            output: Output::Open,
            outbound: ChannelOutboundBuffer::default(),
            write_alarm: options.write_alarm(),
            writability: Writability::Writable,
            written: false,
            blocked: false,
            reason: None,
            is_active: false,
            options,
        };
        if let Some(transport) = transport {
            state.connect(transport);
        }
        state
    }

    /// This channel's identity.
    pub fn id(&self) -> ChannelId {
        ChannelId::new(self.local.handle(), self.key)
    }

    /// The loop that this channel lives on.
    pub fn local_loop(&self) -> &LocalLoop {
        &self.local
    }

    /// Whether the channel has connected. It stays so after it has closed.
    pub fn is_connected(&self) -> bool {
        self.transport.is_some()
    }

    /// The peer's address, once connected.
    pub fn peer_addr(&self) -> Option<Address> {
        Some(self.transport.as_ref()?.peer_addr())
    }

    /// This end's address, once connected.
    pub fn local_addr(&self) -> Option<Address> {
        self.transport.as_ref()?.local_addr()
    }

    /// Who the peer of a Unix socket is.
    pub fn peer_credentials(&self) -> Option<Credentials> {
        self.transport.as_ref()?.peer_credentials()
    }

    /// The oldest of the descriptors that the peer of a Unix socket has sent, if
    /// [the options](ChannelOptions::max_descriptors) allow any. Each is here by the time that the
    /// bytes which it was sent with are read. Those that are not taken close with the channel.
    pub fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.transport.as_mut()?.take_descriptor()
    }

    /// The channel's attribute of type `T`, or else the one that its options give.
    pub fn attribute<T: Clone + Send + Sync + 'static>(&self) -> Option<T> {
        self.shared
            .as_ref()
            .map_or_else(|| self.options.attributes.get(), |shared| shared.attribute())
    }

    /// Sets the channel's attribute of type `T`. Its handles see it too.
    pub fn set_attribute<T: Clone + Send + Sync + 'static>(&mut self, value: T) {
        self.shared().set_attribute(value);
    }

    pub(crate) fn connect(&mut self, transport: Box<dyn Transport>) {
        self.local.attach(self.key, transport.descriptor());
        self.transport = Some(transport);
    }

    pub(crate) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(crate) fn note_active(&mut self) {
        self.is_active = true;
    }

    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        Some(self.transport.as_ref()?.descriptor())
    }

    pub(crate) fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.transport.as_ref()?.socket()
    }

    pub(crate) fn key(&self) -> Key {
        self.key
    }

    pub(crate) fn options(&self) -> &ChannelOptions {
        &self.options
    }

    /// Made on first use, since most channels never have a handle.
    pub(crate) fn shared(&mut self) -> &Arc<Shared> {
        let shared = self.shared.take().unwrap_or_else(|| {
            let shared =
                Shared::new(self.local.handle().clone(), self.key, Arc::clone(&self.options));
            if self.output != Output::Open {
                shared.ledger.close();
            }
            Arc::new(shared)
        });
        self.publish_to(&shared);
        self.shared.insert(shared)
    }

    /// Writes through handles aside, which the ledger counts.
    pub(crate) fn may_have_tasks_queued(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| {
            shared.joined_group.load(Relaxed) || shared.posted.load(Relaxed) > 0
        })
    }

    /// Makes the handles given out so far refuse writes.
    pub(crate) fn retype(&self) {
        if let Some(shared) = &self.shared {
            shared.retype();
        }
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

impl fmt::Debug for ChannelState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelState")
            .field("id", &self.id())
            .field("peer", &self.peer_addr())
            .field("input", &self.input)
            .field("output", &self.output)
            .finish_non_exhaustive()
    }
}
