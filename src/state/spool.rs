//! Output that waits above a stage which transforms it in bulk, as TLS does.
//!
//! The channel keeps it, not the stage, so that watermarks, the cap, flushes and a close all take
//! it into account.

use std::collections::VecDeque;
use std::io;
use std::os::unix::fs::FileExt;

use super::writing::file_ended;
use super::{ChannelState, LinkId, Output};
use crate::buffer::{ChannelOutboundBuffer, FileRegion, Frame, Payload, Sink};
use crate::error::{Error, ErrorKind, Result};
use crate::promise::Promise;
use crate::transport::cannot_pass_descriptors;

/// The stage gets no more while this much waits below it, so a file is never in memory whole.
const STEP: u64 = 128 * 1024;
/// What the stage has passed on, which the writer cannot limit and so is not held against the cap.
pub(crate) const READ_AHEAD: usize = 3 * STEP as usize;

pub(super) struct Spool {
    owner: LinkId,
    pub buffer: ChannelOutboundBuffer,
    /// Each waits for the stage to take the stream up to its position.
    pub flushes: VecDeque<(u64, Promise<()>)>,
    /// The stage has more to write, once the socket has taken what is below it.
    drain_due: bool,
}

impl ChannelState {
    /// How many bytes wait in the [spool](crate::Stage::SPOOLS_OUTPUT).
    pub fn spooled_bytes(&self) -> u64 {
        self.spool().map_or(0, |spool| spool.buffer.written() - spool.buffer.sent())
    }

    #[inline]
    pub(super) fn spool(&self) -> Option<&Spool> {
        self.rare.as_ref()?.spool.as_deref()
    }

    #[inline]
    pub(super) fn spool_mut(&mut self) -> Option<&mut Spool> {
        self.rare.as_mut()?.spool.as_deref_mut()
    }

    pub(crate) fn has_spool(&self) -> bool {
        self.spool().is_some()
    }

    /// Follows the making of the pipeline and each edit, with the stages that spool.
    pub(crate) fn assign_spool(&mut self, owners: &[LinkId]) {
        if owners.len() > 1 {
            self.abort_with(Error::invalid("only one stage of a channel can spool, as TLS does"));
        }
        if self.spool().map(|spool| spool.owner) == owners.first().copied() {
            return;
        }
        if self.spooled_bytes() > 0 {
            self.discard_spooled();
            self.abort_with(Error::invalid("an edit removed a stage whose output was not sent"));
        }
        let (buffer, flushes, drain_due) = Default::default();
        self.rare().spool =
            owners.first().map(|&owner| Box::new(Spool { owner, buffer, flushes, drain_due }));
    }

    #[inline(always)]
    pub(crate) fn encode_spooled(
        &mut self,
        encode: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let alarm = self.write_alarm.into();
        let buffer = &mut self.spool_mut().expect("a stage that spools has been given one").buffer;
        buffer.encode(encode)?;
        if buffer.reaches(alarm) {
            // `end_write` looks only at the outbound buffer.
            self.write_alarm = 0;
        }
        Ok(())
    }

    pub(crate) fn flush_spool(&mut self) {
        let flushed = self.spool_mut().map_or(0, |spool| spool.buffer.flush());
        self.local.counters().pending_bytes.add(flushed);
    }

    pub(crate) fn take_spooled(&mut self) -> Option<Frame> {
        self.note_fullness();
        // A close cannot wait for room, and brings only the last words of the stages above.
        let has_room = self.outbound.pending() < STEP || self.output == Output::Sealing;
        let is_aborted = self.output == Output::Aborted;
        let spool = self.spool_mut().filter(|spool| spool.buffer.has_flushed() && !is_aborted)?;
        if !has_room {
            spool.drain_due = true;
            return None;
        }
        let taken = match spool.buffer.front(STEP) {
            Payload::Frame(frame) => Ok(frame),
            Payload::File(region) => read(&region),
            _ => Err(cannot_pass_descriptors()),
        };
        let frame = taken.inspect(|frame| spool.buffer.consume(frame.len()));
        let frame = frame.map_err(|error| self.abort_with(Error::io("write", error))).ok()?;
        self.local.counters().pending_bytes.subtract(frame.len() as u64);
        Some(frame)
    }

    pub(crate) fn discard_spooled(&mut self) {
        let lost = self.spooled_bytes();
        let Some(spool) = self.spool_mut() else { return };
        let (buffer, flushes) = (std::mem::take(&mut spool.buffer), spool.flushes.split_off(0));
        self.local.counters().pending_bytes.subtract(buffer.flushed_len());
        self.rare().unwritten += lost;
        let error = self.close_error().cloned().unwrap_or_else(|| ErrorKind::Unsent(lost).into());
        flushes.into_iter().for_each(|(_, promise)| promise.complete(Err(error.clone())));
    }

    pub(crate) fn request_drain(&mut self) {
        self.spool_mut().into_iter().for_each(|spool| spool.drain_due = true);
    }

    /// Whether it is time to let the stage write more. Asking takes the answer.
    #[inline]
    pub(crate) fn take_drain(&mut self) -> bool {
        let is_possible = !self.outbound.has_flushed() && self.output < Output::Sealing;
        self.spool_mut().is_some_and(|spool| is_possible && std::mem::take(&mut spool.drain_due))
    }

    /// Has flushes wait for the outbound buffer, once the stage has passed on their bytes.
    #[inline]
    pub(super) fn promote_flushes(&mut self) {
        let Some(rare) = &mut self.rare else { return };
        let Some(Spool { buffer, flushes, .. }) = rare.spool.as_deref_mut() else { return };
        let passed = flushes.partition_point(|&(position, _)| position <= buffer.sent());
        let position = self.outbound.written();
        rare.flushes.extend(flushes.drain(..passed).map(|(_, promise)| (position, promise)));
    }
}

fn read(region: &FileRegion) -> io::Result<Frame> {
    let mut bytes = vec![0; region.len() as usize];
    match region.file().read_exact_at(&mut bytes, region.offset()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(file_ended()),
        result => result.map(|()| bytes.into()),
    }
}
