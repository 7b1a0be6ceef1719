//! Sizes the buffer for a channel's next read by its last one.

use super::{Appender, Frame, pool};

/// A smaller buffer would only add reads: pooled memory costs nothing for being large.
const SMALLEST: usize = 16 * 1024;

/// All that an idle channel keeps for reading.
#[derive(Clone, Copy)]
pub(crate) struct ReadSize {
    /// Of the next buffer's capacity.
    logarithm: u8,
    /// Whether the last read was part of a stream, and not a message or two.
    pub was_large: bool,
}

impl Default for ReadSize {
    fn default() -> Self {
        Self { logarithm: pool::LARGEST.ilog2() as u8, was_large: false }
    }
}

impl ReadSize {
    pub(crate) fn buffer(self) -> Appender {
        Appender::with_capacity(1 << self.logarithm)
    }

    pub(crate) fn learn(&mut self, len: usize) {
        let capacity = (len + 1).next_power_of_two().clamp(SMALLEST, pool::LARGEST);
        // It shrinks in steps, because a short read is often just the end of a long message.
        let logarithm = (capacity.ilog2() as u8).max(self.logarithm - 1);
        *self = Self { logarithm, was_large: len >= SMALLEST };
    }

    /// Learns from a finished read, and gives its bytes as a frame that pins little else.
    pub(crate) fn finish(&mut self, buffer: Appender) -> Frame {
        let (len, room) = (buffer.filled().len(), buffer.room());
        if len == 0 {
            return Frame::default();
        }
        self.learn(if room == 0 { pool::LARGEST } else { len });
        if len * 4 <= len + room {
            Frame::copy_from_slice(buffer.filled())
        } else {
            buffer.into_frame()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1024;

    /// Returns whether the bytes were copied out of the buffer.
    fn read(size: &mut ReadSize, len: usize) -> bool {
        let (mut buffer, bytes) = (size.buffer(), vec![7; len]);
        assert!(buffer.try_extend(&bytes));
        let start = buffer.filled().as_ptr();
        let frame = size.finish(buffer);
        assert!(frame == bytes);
        frame.as_ptr() != start
    }

    #[test]
    fn the_next_buffer_shrinks_towards_the_last_read_unless_that_filled_its_own() {
        let mut size = ReadSize::default();
        for (len, next_kib) in [
            (64 * KIB, 128),
            (64 * KIB, 128),
            (64 * KIB - 1, 64),
            (1, 32),
            (1, 16),
            (1, 16),
            (16 * KIB, 256),
        ] {
            read(&mut size, len);
            assert_eq!(
                (size.buffer().room(), size.was_large),
                (next_kib * KIB, len > 1),
                "after {len}"
            );
        }
    }

    #[test]
    fn a_read_of_a_quarter_of_its_buffer_or_less_is_copied_down() {
        assert!(read(&mut ReadSize::default(), 64 * KIB));
        assert!(!read(&mut ReadSize::default(), 64 * KIB + 1));
    }
}
