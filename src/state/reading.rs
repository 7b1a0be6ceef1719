//! When a channel reads, and the reasons for which it does not.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::{ChannelState, Input, Shared, Writability};
use crate::buffer::Room;
use crate::sys::splice::Pipe;

/// What a channel that is held reads for stages that require it. Handshakes take a tenth of that.
const MAX_FORCED_INPUT: usize = 1024 * 1024;

/// A reason not to pass on another message. Reading goes on when none is left.
#[derive(Clone, Copy)]
pub(crate) enum Hold {
    User,
    Stage,
    OwedReplies,
    /// Output is past the mark at which even a read in hand is not decoded.
    Overflow,
    /// The linked channel is not writable.
    Link,
    /// A group that it writes to has a backlog.
    Group,
    /// An edit or an error waits for the current callback to return.
    Deferred,
    Closing,
}

/// A set of [`Hold`]s in one byte, since a decoder tests it between any two frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Holds(u8);

impl Holds {
    pub(super) fn only_if(hold: Hold, condition: bool) -> Self {
        Self(u8::from(condition) << hold as u8)
    }
}

/// Where the handler sends all its input.
#[derive(Clone)]
pub(crate) struct Splicing {
    pub target: Arc<Shared>,
    /// From the first splice on.
    pub pipe: Option<Rc<Pipe>>,
}

impl ChannelState {
    /// Stops messages from reaching the handler, from the next one on, and stops reading the
    /// socket. A paused channel does not notice that its peer has gone until it resumes or writes.
    pub fn pause_reading(&mut self) {
        self.hold(Hold::User);
    }

    /// Undoes [`pause_reading`](Self::pause_reading). Messages held in the pipeline come first.
    pub fn resume_reading(&mut self) {
        self.release(Hold::User);
    }

    /// Whether a stage has to keep its next message for [`Stage::resume`](crate::Stage::resume):
    /// the channel is paused, closing, or about to be edited.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.holds.0 != 0
    }

    /// Whether the channel is taking input: it is connected, and neither held, nor stopped by
    /// back-pressure, nor at the end of its input.
    pub fn is_reading(&self) -> bool {
        let pushed_back = self.writability != Writability::Writable && self.has_back_pressure();
        self.input == Input::Open && self.is_connected() && !self.is_held() && !pushed_back
    }

    /// Changes [`ChannelOptions::back_pressure`](crate::ChannelOptions::back_pressure) for this
    /// channel.
    pub fn set_back_pressure(&mut self, enabled: bool) {
        self.lift_back_pressure();
        self.back_pressure = enabled;
    }

    /// Whether input may move up the pipeline, if only to a stage that requires it.
    #[inline]
    pub(crate) fn lets_input_move(&self) -> bool {
        !self.is_held() || self.is_input_required()
    }

    /// Whether what is read goes to the pipeline.
    #[inline]
    pub(crate) fn delivers_input(&self) -> bool {
        self.input == Input::Open || self.is_input_required()
    }

    #[inline]
    pub(crate) fn splicing(&self) -> Option<&Splicing> {
        self.rare.as_ref()?.splicing.as_ref()
    }

    pub(crate) fn set_splicing(&mut self, splicing: Option<Splicing>) {
        self.rare().splicing = splicing;
    }

    pub(super) fn is_held_by_handler(&self) -> bool {
        self.holds.0
            & (1 << Hold::User as u8 | 1 << Hold::Stage as u8 | 1 << Hold::OwedReplies as u8)
            != 0
    }

    pub(crate) fn hold(&mut self, hold: Hold) {
        self.holds.0 |= 1 << hold as u8;
    }

    pub(crate) fn release(&mut self, hold: Hold) {
        let before = self.holds;
        self.holds.0 &= !(1 << hold as u8);
        self.must_resume |= self.holds != before;
    }

    #[inline]
    pub(crate) fn note_message_delivered(&mut self) {
        self.holds.0 |= self.hold_per_message.0;
        self.has_delivered = true;
    }

    pub(crate) fn take_delivered(&mut self) -> bool {
        std::mem::take(&mut self.has_delivered)
    }

    /// Whether it is time to offer the stages a resume. Asking takes the answer.
    pub(crate) fn take_resume(&mut self) -> bool {
        self.must_resume && self.lets_input_move() && std::mem::take(&mut self.must_resume)
    }

    pub(crate) fn wants_input(&self) -> bool {
        match self.input {
            Input::Open if !self.is_input_required() => self.is_reading() && !self.must_resume,
            Input::Open | Input::Discarding => self.is_connected(),
            Input::Ended => false,
        }
    }

    pub(crate) fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>> {
        let is_discarded = !self.delivers_input();
        let Some(transport) = &mut self.transport else { return Ok(None) };
        if is_discarded {
            transport.discard_descriptors();
        }
        let count = transport.read(room)?;
        self.local.counters().bytes_read.add(count.unwrap_or(0) as u64);
        if self.is_held() && self.is_input_required() {
            self.count_forced_input(count.unwrap_or(0))?;
        }
        Ok(count)
    }

    #[cold]
    fn count_forced_input(&mut self, count: usize) -> io::Result<()> {
        self.rare().forced_input += count;
        if self.rare().forced_input <= MAX_FORCED_INPUT {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::ConnectionAborted, "a handshake has taken over 1 MiB"))
    }

    pub(crate) fn link(&mut self, other: Arc<Shared>) {
        self.lift_back_pressure();
        self.release(Hold::Link);
        self.rare().linked = Some(other);
    }

    /// The channel whose output paces this one's input, for as long as it takes writes.
    pub(crate) fn linked(&self) -> Option<&Arc<Shared>> {
        self.rare.as_ref()?.linked.as_ref().filter(|other| !other.ledger.is_closed())
    }

    pub(super) fn has_back_pressure(&self) -> bool {
        self.back_pressure && self.linked().is_none()
    }

    /// The next write that finds the output past its mark holds decoding again.
    pub(super) fn lift_back_pressure(&mut self) {
        self.release(Hold::Overflow);
        self.must_resume |= self.has_back_pressure();
    }
}
