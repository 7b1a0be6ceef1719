//! Sizes the buffer for a channel's next read by its last one.

use super::{Appender, Frame, pool};

/// A smaller buffer would only add reads: pooled memory costs nothing for being large.
const SMALLEST: usize = 16 * 1024;

/// The logarithm of the next buffer's capacity: all that an idle channel keeps for reading.
#[derive(Clone, Copy)]
pub(crate) struct ReadSize(u8);

impl Default for ReadSize {
    fn default() -> Self {
        Self(pool::LARGEST.ilog2() as u8)
    }
}

impl ReadSize {
    pub(crate) fn buffer(self) -> Appender {
        Appender::with_capacity(1 << self.0)
    }

    /// Learns from a finished read, and gives its bytes as a frame that pins little else.
    pub(crate) fn finish(&mut self, buffer: Appender) -> Frame {
        let (len, room) = (buffer.filled().len(), buffer.room());
        let wanted = if room == 0 { pool::LARGEST } else { (len + 1).next_power_of_two() };
        self.0 = wanted.clamp(SMALLEST, pool::LARGEST).ilog2() as u8;
        if len * 4 <= len + room {
            Frame::copy_from_slice(buffer.filled())
        } else {
            buffer.into_frame()
        }
    }
}
