//! How each direction of a channel ends, and the record of why.

use tracing::{debug, warn};

use super::{ChannelState, Hold};
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::event_loop::LocalLoop;
use crate::transport::Transport;

pub(crate) const TARGET: &str = "eddyline::channel";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    Open,
    /// Still read, because closing a socket with unread input resets it, which can destroy output.
    Discarding,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Output {
    Open,
    /// A close has been asked for.
    Closing,
    /// Waits for the tasks that were queued by then, which may hold a group's messages.
    Fenced,
    /// Waits for owed replies, and for writes that handles have accepted.
    Owing,
    /// The stages are writing their last words.
    Sealing,
    Draining,
    /// All is with the kernel.
    Shut,
    /// The peer's system has acknowledged it all, and no input is awaited.
    Delivered,
    Aborted,
}

/// What first made a channel start to close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseReason {
    /// This side closed or aborted it.
    Requested,
    /// The peer ended its output.
    PeerClosed,
    /// Its loop shut down.
    Shutdown,
    /// An error, which is in [`Closed::error`].
    Failed,
}

/// How a channel ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Closed {
    /// The first cause.
    pub reason: CloseReason,
    /// The first error, whether it was the cause or came while the channel was closing.
    pub error: Option<Error>,
    /// Bytes of output that the peer may not have got: those still buffered here or in the kernel,
    /// and the weight of messages that handles had accepted and that were never encoded.
    pub unsent: u64,
}

impl Closed {
    pub(crate) fn count(&self, local: &LocalLoop) {
        let counters = local.counters();
        let counter = match self.reason {
            CloseReason::Requested => &counters.closed_on_request,
            CloseReason::PeerClosed => &counters.closed_by_peer,
            CloseReason::Shutdown => &counters.closed_by_shutdown,
            CloseReason::Failed => &counters.closed_by_failure,
        };
        counter.add(1);
    }

    /// `Ok` if there was no error and no output was lost.
    ///
    /// # Errors
    /// The first error, or else [`ErrorKind::Unsent`].
    pub fn to_result(&self) -> Result<()> {
        match (&self.error, self.unsent) {
            (Some(error), _) => Err(error.clone()),
            (None, 0) => Ok(()),
            (None, bytes) => Err(ErrorKind::Unsent(bytes).into()),
        }
    }
}

impl ChannelState {
    /// Whether the channel still takes writes: it has not begun to close its output.
    pub fn is_open(&self) -> bool {
        self.output == Output::Open
    }

    /// Closes without losing output. No further message is read. Owed replies and everything
    /// written are sent, then FIN, and input is discarded until the peer closes too or the
    /// [linger time](crate::ChannelOptions::linger) runs out.
    pub fn close(&mut self) {
        self.close_output();
        self.hold(Hold::Closing);
        self.discard_input();
    }

    /// Half-closes: as [`close`](Self::close), but reading goes on until the peer's input ends.
    pub fn close_output(&mut self) {
        let shutting_down = self.local.is_shutting_down();
        self.reason.get_or_insert(if shutting_down {
            CloseReason::Shutdown
        } else {
            CloseReason::Requested
        });
        self.advance_output(Output::Closing);
        if let Some(shared) = &self.shared {
            shared.ledger.close();
        }
    }

    /// Like [`close`](Self::close), but once the peer has acknowledged all output it gets a reset
    /// and no FIN. That tells it that the stream was cut short, and still loses nothing.
    pub fn close_and_reset(&mut self) {
        self.rare().ends_in_reset = true;
        self.close();
    }

    /// What first made the channel start to close, or its input end.
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.reason
    }

    /// The first error that is making the channel close, or that has come while it does.
    pub fn close_error(&self) -> Option<&Error> {
        self.rare.as_ref()?.error.as_ref()
    }

    /// Whether it has been told to [`close_and_reset`](Self::close_and_reset). A stage should then
    /// write nothing that makes the stream look complete.
    pub fn is_resetting(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.ends_in_reset)
    }

    /// Takes the input to have ended, for a stage whose protocol has a way of its own to say so.
    /// Whatever else comes is discarded, and the stage has to send
    /// [`InputClosed`](crate::Event::InputClosed) itself.
    pub fn discard_input(&mut self) {
        self.reason.get_or_insert(CloseReason::PeerClosed);
        if self.input == Input::Open {
            self.input = Input::Discarding;
        }
    }

    /// Resets the connection and drops unsent output, which `inactive` then reports.
    pub fn abort(&mut self) {
        self.close();
        self.input = Input::Ended;
        self.advance_output(Output::Aborted);
    }

    /// Logs `error` and [closes](Self::close) because of it, as an unhandled error does.
    pub fn close_with(&mut self, error: Error) {
        self.record(error);
        self.forget_later_replies();
        self.close();
    }

    /// Keeps and logs the first error.
    fn record(&mut self, error: Error) {
        // Only the echo of a close that is under way.
        if matches!(error.kind(), ErrorKind::Closed) && !self.is_open() {
            return;
        }
        if error.as_io().is_some() && error.fault() == Fault::Peer && self.owes_only_courtesy() {
            return;
        }
        if self.rare().error.is_none() {
            self.log(&error);
        }
        self.reason.get_or_insert(CloseReason::Failed);
        self.rare().error.get_or_insert(error);
    }

    pub(crate) fn rest_is_optional(&mut self) {
        let position = self.bytes_written();
        self.rare().optional_from.get_or_insert(position);
    }

    pub(crate) fn optional_from(&self) -> Option<u64> {
        self.rare.as_ref()?.optional_from
    }

    /// Whether the peer has all that it needs, and nothing more is wanted of it.
    fn owes_only_courtesy(&self) -> bool {
        let needed = self.optional_from();
        self.input != Input::Open
            && needed.is_some_and(|needed| self.bytes_acknowledged() >= needed)
    }

    fn log(&self, error: &Error) {
        // As a quoted string, so that what a peer has put into it cannot forge a line of the log.
        let (channel, peer, text) = (self.id(), self.peer_addr(), error.to_string());
        match (error.kind(), error.fault()) {
            // Logged where it was caught.
            (ErrorKind::Panicked(_), _) => {}
            (ErrorKind::Io { .. }, Fault::Peer) => {
                debug!(target: TARGET, %channel, ?peer, error = ?text, "connection lost");
            }
            _ => warn!(target: TARGET, %channel, ?peer, error = ?text, "closing after an error"),
        }
    }

    /// Logs `error` and [aborts](Self::abort) because of it.
    pub fn abort_with(&mut self, error: Error) {
        self.close_with(error);
        self.abort();
    }

    /// Gives up the output after a failed system call. If the peer has reset the connection, what
    /// it sent before that is still read: an early error reply, often.
    pub(super) fn fail_output(&mut self, error: Error) {
        if error.fault() != Fault::Peer {
            return self.abort_with(error);
        }
        self.record(error);
        self.close_output();
        self.advance_output(Output::Aborted);
        self.blocked = false;
        self.set_back_pressure(false);
    }

    /// Counts a message that was accepted and cannot be written.
    pub(crate) fn note_unsent(&mut self, weight: usize) {
        self.rare().unwritten += weight as u64;
    }

    pub(crate) fn input(&self) -> Input {
        self.input
    }

    pub(crate) fn output(&self) -> Output {
        self.output
    }

    pub(crate) fn end_input(&mut self) {
        self.input = Input::Ended;
        self.reason.get_or_insert(CloseReason::PeerClosed);
    }

    pub(crate) fn advance_output(&mut self, output: Output) {
        self.output = self.output.max(output);
    }

    /// Whether a closing channel has more output to wait for.
    pub(crate) fn is_in_debt(&self) -> bool {
        self.owed_replies() > 0
            || self.queued_elsewhere() > 0
            || self.spooled_bytes() > 0
            || self.kept_bytes() > 0
            || self.input == Input::Open && self.is_input_required()
    }

    /// Ends the output of a draining channel, if it has drained. Returns whether it did.
    pub(crate) fn shut_output_if_drained(&mut self) -> bool {
        if self.output != Output::Draining || self.outbound.has_flushed() {
            return false;
        }
        if !self.is_connected() {
            if self.input == Input::Open {
                return false;
            }
            // Nobody needs the connection that is being made.
            self.input = Input::Ended;
        }
        self.advance_output(Output::Shut);
        // A channel that is done now needs no FIN of its own: closing the socket sends one.
        if !self.confirm_delivery() && !self.is_resetting() {
            let sent = self.transport.as_mut().map_or(Ok(()), |transport| transport.shut_output());
            sent.unwrap_or_else(|error| self.fail_output(Error::io("end the output", error)));
        }
        true
    }

    /// Whether only the kernel's send queue keeps the channel open.
    pub(crate) fn awaits_acknowledgement(&self) -> bool {
        self.output == Output::Shut && (self.input == Input::Ended || self.is_resetting())
    }

    /// Finishes such a channel if that queue is empty. Returns whether it did.
    pub(crate) fn confirm_delivery(&mut self) -> bool {
        let delivered =
            self.awaits_acknowledgement() && self.bytes_acknowledged() == self.bytes_written();
        if delivered {
            self.advance_output(Output::Delivered);
        }
        delivered
    }

    /// Notices a reset on a socket that is neither read nor written any more.
    pub(crate) fn check_for_reset(&mut self) {
        if let Some(error) = self.transport.as_ref().and_then(|transport| transport.take_error()) {
            self.abort_with(Error::io("deliver the last output", error));
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        match self.output {
            // With no output there may be nothing left that would end a pause.
            Output::Aborted => self.input != Input::Open || self.is_held_by_handler(),
            output => output == Output::Delivered,
        }
    }

    /// Sums up a finished channel, for its `inactive` event.
    pub(crate) fn conclude(&mut self) -> Closed {
        self.discard_spooled();
        self.lose_kept_output(|_| true);
        let mut unsent = self.rare.as_ref().map_or(0, |rare| rare.unwritten);
        if self.output == Output::Aborted && !self.owes_only_courtesy() {
            unsent += self.bytes_written() - self.bytes_acknowledged() + self.queued_elsewhere();
        }
        if unsent > 0 {
            warn!(target: TARGET, channel = %self.id(), unsent, "output was lost");
        }
        let error = self.close_error().cloned();
        Closed { reason: self.reason.unwrap_or(CloseReason::Requested), error, unsent }
    }

    /// Closes the socket, and ends everything that waits on the channel.
    pub(crate) fn dispose(mut self, closed: &Closed) {
        self.discard_spooled();
        self.local.counters().pending_bytes.subtract(self.outbound.flushed_len());
        closed.count(&self.local);
        self.notify_waiters();
        let is_clean = self.output != Output::Aborted && !self.is_resetting();
        self.transport.take().filter(|_| is_clean).into_iter().for_each(Transport::close);
        if let Some(rare) = self.rare {
            let error = closed.to_result().err().unwrap_or_else(|| ErrorKind::Closed.into());
            rare.flushes.into_iter().for_each(|(_, promise)| promise.complete(Err(error.clone())));
            rare.timers.cancel(&self.local);
        }
        if let Some(shared) = self.shared {
            shared.closed.open(closed.to_result());
        }
    }
}
