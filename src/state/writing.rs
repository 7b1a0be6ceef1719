//! Output: its limits, its watermarks, and the system calls that drain it.

use std::io;
use std::mem;

use super::ledger::over_cap;
use super::spool::{READ_AHEAD, Spool};
use super::{ChannelState, FlushMode, Hold, Output, Rare, Shared};
use crate::buffer::{Payload, Sink};
use crate::error::{Error, ErrorKind, Result};
use crate::promise::Promise;

/// Whoever has seen the channel unwritable is owed both events, however soon it drains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writability {
    Writable,
    /// Passed the high watermark, which the pipeline has yet to be told.
    Filled,
    Unwritable,
}

pub(super) fn file_ended() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the file is shorter than its region")
}

impl ChannelState {
    /// Whether a producer should go on writing. Above the high watermark this is false, until
    /// `writability_changed` says otherwise. It is also false once the channel is closing.
    pub fn is_writable(&self) -> bool {
        self.output == Output::Open
            && self.writability == Writability::Writable
            && !self.is_above_high_mark()
    }

    /// What counts towards the watermarks: unsent bytes, writes on their way from other threads,
    /// and 96 bytes for each entry.
    pub fn pending_bytes(&self) -> u64 {
        self.buffered() + self.queued_elsewhere()
    }

    #[inline]
    fn buffered(&self) -> u64 {
        let spooled = self.spool().map_or(0, |spool| spool.buffer.pending());
        self.outbound.pending() + spooled + self.kept_bytes() as u64
    }

    fn memory(&self) -> usize {
        let below = self.outbound.memory();
        let with_spool = |spool: &Spool| spool.buffer.memory() + below.saturating_sub(READ_AHEAD);
        self.spool().map_or(below, with_spool) + self.kept_bytes()
    }

    /// How many bytes have been written to the bottom of the pipeline so far.
    pub fn bytes_written(&self) -> u64 {
        self.outbound.written()
    }

    /// How many of [those](Self::bytes_written) the peer's system has acknowledged. This makes a
    /// system call.
    pub fn bytes_acknowledged(&self) -> u64 {
        let in_kernel = self.transport.as_ref().map_or(0, |transport| transport.unacknowledged());
        self.outbound.sent().saturating_sub(in_kernel)
    }

    pub(super) fn queued_elsewhere(&self) -> u64 {
        self.shared.as_ref().map_or(0, |shared| shared.ledger.queued() as u64)
    }

    /// Unlike the watermarks, this leaves out writes that are still on their way.
    #[inline]
    pub(crate) fn is_buffer_full(&self) -> bool {
        self.buffered() > self.options.high_watermark as u64
    }

    fn is_above_high_mark(&self) -> bool {
        self.pending_bytes() > self.options.high_watermark as u64
    }

    /// Admits a handler's write. [`end_write`](Self::end_write) follows it.
    #[inline(always)]
    pub(crate) fn begin_write(&mut self) -> Result<()> {
        if self.output != Output::Open {
            self.admit_late_write()?;
        }
        self.written = true;
        Ok(())
    }

    #[cold]
    fn admit_late_write(&self) -> Result<()> {
        let owes = self.output < Output::Sealing && self.owed_replies() > 0;
        if owes { Ok(()) } else { Err(ErrorKind::Closed.into()) }
    }

    /// Admits a stage's write, which may be due while a close waits.
    #[inline(always)]
    pub(crate) fn begin_stage_write(&mut self) -> Result<()> {
        if self.begin_accepted_write() { Ok(()) } else { Err(ErrorKind::Closed.into()) }
    }

    /// Admits a write that a handle or a group has accepted, unless the output has failed since.
    #[inline]
    pub(crate) fn begin_accepted_write(&mut self) -> bool {
        let admitted = self.output < Output::Sealing;
        self.written |= admitted;
        admitted
    }

    #[inline]
    pub(crate) fn put(&mut self, payload: Payload) {
        self.outbound.put(payload);
    }

    #[inline(always)]
    pub(crate) fn encode(
        &mut self,
        encode: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        self.outbound.encode(encode)
    }

    /// Enforces the limits on a writer that nothing else holds back.
    #[inline(always)]
    pub(crate) fn end_write(&mut self) -> Result<()> {
        if self.outbound.reaches(self.write_alarm.into()) { self.enforce_limits() } else { Ok(()) }
    }

    #[cold]
    pub(super) fn enforce_limits(&mut self) -> Result<()> {
        // The cap is one budget for the pipeline and the handles, so each has to see the other's
        // use.
        self.publish();
        self.write_alarm = self.options.write_alarm();
        if self.memory() as u64 + self.queued_elsewhere() > self.options.max_pending as u64 {
            let error = Error::from(over_cap(self.options.max_pending));
            self.abort_with(error.clone());
            return Err(error);
        }
        if self.has_back_pressure() && self.buffered() > self.options.decode_stop_mark() as u64 {
            self.hold(Hold::Overflow);
        }
        Ok(())
    }

    /// Whether the stages have been written to since they were flushed. Asking takes the answer.
    pub(crate) fn take_written(&mut self) -> bool {
        mem::take(&mut self.written)
    }

    /// Lets all output so far be sent. All the stages have been flushed.
    pub(crate) fn mark_flushed(&mut self) {
        self.written = false;
        self.flush_outbound();
    }

    #[inline]
    pub(crate) fn flush_outbound(&mut self) {
        self.local.counters().pending_bytes.add(self.outbound.flush());
        self.promote_flushes();
    }

    pub(crate) fn can_send(&self) -> bool {
        self.outbound.has_flushed()
            && !self.blocked
            && self.is_connected()
            && self.output != Output::Aborted
    }

    /// Whether bytes that go straight to the socket now would overtake nothing.
    pub(crate) fn could_send_at_once(&self) -> bool {
        self.is_open()
            && self.pending_bytes() == 0
            && self.options.flush_mode == FlushMode::Automatic
    }

    /// Takes the result of such a write.
    pub(crate) fn note_sent_directly(&mut self, result: io::Result<usize>) {
        match result {
            Ok(count) => {
                self.outbound.bypass(count as u64);
                self.local.counters().bytes_written.add(count as u64);
            }
            Err(error) => self.fail_output(Error::io("write", error)),
        }
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked
    }

    pub(crate) fn unblock(&mut self) {
        self.blocked = false;
    }

    /// Sends flushed output until the kernel or the budget stops it.
    #[inline(always)]
    pub(crate) fn send(&mut self) {
        if !self.can_send() {
            return;
        }
        self.note_fullness();
        match self.send_within_budget() {
            Ok(()) => self.blocked = self.outbound.has_flushed(),
            Err(error) => self.fail_output(Error::io("write", error)),
        }
    }

    #[inline(always)]
    fn send_within_budget(&mut self) -> io::Result<()> {
        let Some(transport) = &mut self.transport else { return Ok(()) };
        for _ in 0..self.options.write_budget {
            let (offered, result) =
                self.outbound.with_next_chunk(|chunk| (chunk.len(), transport.write(chunk)));
            let Some(count) = result? else { break };
            if count == 0 {
                return Err(file_ended());
            }
            self.outbound.consume(count);
            let counters = self.local.counters();
            counters.bytes_written.add(count as u64);
            counters.pending_bytes.subtract(count as u64);
            // After a short write another would only find the kernel's buffer full.
            if count < offered || !self.outbound.has_flushed() {
                break;
            }
        }
        Ok(())
    }

    /// Has to run before anything lowers the pending count.
    #[inline]
    pub(crate) fn note_fullness(&mut self) {
        if self.writability == Writability::Writable && self.is_above_high_mark() {
            self.writability = Writability::Filled;
        }
    }

    /// The change of writability that the pipeline is owed, if any. Asking takes the answer.
    #[inline]
    pub(crate) fn take_writability_change(&mut self) -> Option<bool> {
        self.note_fullness();
        match self.writability {
            Writability::Filled => self.writability = Writability::Unwritable,
            Writability::Unwritable
                if self.pending_bytes() <= self.options.low_watermark as u64 =>
            {
                self.writability = Writability::Writable;
                self.lift_back_pressure();
            }
            _ => return None,
        }
        Some(self.writability == Writability::Writable)
    }

    /// Completes `promise` when all output so far has been sent, which a lost message never will
    /// be.
    pub(crate) fn await_sent(&mut self, promise: Promise<()>) {
        let (position, is_spooled) = (self.outbound.written(), self.spooled_bytes() > 0);
        let is_kept = self.kept_bytes() > 0;
        match self.rare() {
            Rare { unwritten: 0, kept_flushes, .. } if is_kept => kept_flushes.push(promise),
            Rare { unwritten: 0, spool: Some(spool), .. } if is_spooled => {
                spool.flushes.push_back((spool.buffer.written(), promise));
            }
            Rare { unwritten: 0, flushes, .. } => flushes.push_back((position, promise)),
            Rare { unwritten, .. } => promise.complete(Err(ErrorKind::Unsent(*unwritten).into())),
        }
    }

    pub(crate) fn await_room(&mut self, promise: Promise<()>) {
        self.note_fullness();
        self.rare().room_waiters.push(promise);
    }

    /// Completes the promises whose wait is over. Their listeners can reach this channel only
    /// through the task queue, since it is running.
    pub(crate) fn notify_waiters(&mut self) {
        self.publish();
        let (open, writable) =
            (self.output == Output::Open, self.writability == Writability::Writable);
        let Some(rare) = &mut self.rare else { return };
        let sent = rare.flushes.partition_point(|&(position, _)| position <= self.outbound.sent());
        rare.flushes.drain(..sent).for_each(|(_, promise)| promise.complete(Ok(())));
        if !rare.room_waiters.is_empty() && (writable || !open) {
            let outcome = if open { Ok(()) } else { Err(ErrorKind::Closed.into()) };
            mem::take(&mut rare.room_waiters).complete(&outcome);
        }
    }

    /// Shows the handles how full the channel is.
    pub(crate) fn publish(&self) {
        if let Some(shared) = &self.shared {
            self.publish_to(shared);
        }
    }

    /// Takes a handle's write out of the ledger, after the `publish` that has counted its bytes.
    #[inline]
    pub(crate) fn release_weight(&self, weight: usize) {
        self.shared.iter().for_each(|shared| shared.ledger.release(weight));
    }

    pub(super) fn publish_to(&self, shared: &Shared) {
        let writable = self.writability == Writability::Writable && !self.is_buffer_full();
        shared.ledger.publish(self.memory(), writable);
    }
}
