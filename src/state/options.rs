//! Settings of a channel.

use std::time::Duration;

use super::attributes::Attributes;
use crate::error::{Error, Result};
use crate::sys::options::{KeepAlive, StreamOptions};

/// Stopping at the high watermark, in the middle of a read, would cost a fifth of the throughput.
const DECODE_STOP_MARK: usize = 1024 * 1024;

/// Settings of the channels that a bootstrap makes. A bad one is reported by `bind` or `connect`.
#[derive(Clone, Debug)]
#[must_use]
pub struct ChannelOptions {
    pub(crate) socket: StreamOptions,
    pub(crate) low_watermark: usize,
    pub(crate) high_watermark: usize,
    pub(crate) max_pending: usize,
    pub(crate) write_timeout: Duration,
    pub(crate) linger: Duration,
    pub(crate) read_budget: u32,
    pub(crate) write_budget: u32,
    pub(crate) max_owed_replies: usize,
    pub(crate) flush_mode: FlushMode,
    pub(super) read_mode: ReadMode,
    pub(super) back_pressure: Option<bool>,
    pub(super) attributes: Attributes,
}

/// When written messages are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlushMode {
    /// Before the loop sleeps again, so that all replies to one read share a system call.
    Automatic,
    /// Only after a flush or a close: Netty's strict two phases.
    Manual,
}

/// When messages reach the handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadMode {
    /// As they arrive.
    Automatic,
    /// The channel starts paused, and pauses again at each message. So each
    /// [`resume_reading`](crate::ChannelState::resume_reading) asks for one.
    OnDemand,
}

impl Default for ChannelOptions {
    fn default() -> Self {
        Self {
            socket: StreamOptions {
                no_delay: true,
                keep_alive: None,
                send_buffer: None,
                receive_buffer: None,
                max_descriptors: 0,
            },
            low_watermark: 32 * 1024,
            high_watermark: 64 * 1024,
            max_pending: 64 * 1024 * 1024,
            write_timeout: Duration::from_secs(60),
            linger: Duration::from_secs(30),
            read_budget: 4,
            write_budget: 16,
            max_owed_replies: 16,
            flush_mode: FlushMode::Automatic,
            read_mode: ReadMode::Automatic,
            back_pressure: None,
            attributes: Attributes::default(),
        }
    }
}

impl ChannelOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// `TCP_NODELAY`. Default: on, since the loop batches writes itself.
    pub fn no_delay(mut self, enabled: bool) -> Self {
        self.socket.no_delay = enabled;
        self
    }

    /// Turns TCP keep-alive on: after `idle` without traffic, a probe every `interval`, and an
    /// error when `probes` of them go unanswered. Times are in whole seconds, from 1 to 32,767, and
    /// probes from 1 to 127. OpenBSD has only system-wide times. Default: off.
    pub fn keep_alive(mut self, idle: Duration, interval: Duration, probes: u32) -> Self {
        self.socket.keep_alive = Some(KeepAlive { idle, interval, probes });
        self
    }

    /// `SO_SNDBUF`. Default: the kernel sizes it as it goes.
    pub fn send_buffer(mut self, bytes: usize) -> Self {
        self.socket.send_buffer = Some(bytes);
        self
    }

    /// `SO_RCVBUF`. Default: the kernel sizes it as it goes.
    pub fn receive_buffer(mut self, bytes: usize) -> Self {
        self.socket.receive_buffer = Some(bytes);
        self
    }

    /// How many descriptors from the peer of a Unix socket may wait to be
    /// [taken](crate::ChannelState::take_descriptor). One more aborts the channel. Default: 0, so
    /// that no peer can use up the process's descriptors.
    pub fn max_descriptors(mut self, count: usize) -> Self {
        self.socket.max_descriptors = count;
        self
    }

    /// A channel stops being writable above `high` pending bytes, until it is down to `low`.
    /// Default: 32 KiB and 64 KiB.
    pub fn watermarks(mut self, low: usize, high: usize) -> Self {
        (self.low_watermark, self.high_watermark) = (low, high);
        self
    }

    /// The hard cap on memory held for output. A handler that writes past it aborts its channel; a
    /// handle gets its message back. Default: 64 MiB.
    pub fn max_pending(mut self, bytes: usize) -> Self {
        self.max_pending = bytes;
        self
    }

    /// Aborts a channel whose peer takes none of its waiting output for this long. Default: 60 s.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.write_timeout = timeout;
        self
    }

    /// How long a closing channel waits for a peer that takes none of its output, or that has taken
    /// it all and does not close. Unlike `SO_LINGER` it never blocks the loop. Default: 30 s.
    pub fn linger(mut self, timeout: Duration) -> Self {
        self.linger = timeout;
        self
    }

    /// The most reads, of up to 256 KiB each, that a channel makes in one turn. Default: 4.
    pub fn read_budget(mut self, reads: u32) -> Self {
        self.read_budget = reads;
        self
    }

    /// The most system calls that one flush makes before other channels get a turn. Default: 16.
    pub fn write_budget(mut self, writes: u32) -> Self {
        self.write_budget = writes;
        self
    }

    /// Reading pauses while this many [replies are owed](crate::Context::reply_when). Default: 16.
    pub fn max_owed_replies(mut self, count: usize) -> Self {
        self.max_owed_replies = count;
        self
    }

    /// Default: [`FlushMode::Automatic`].
    pub fn flush_mode(mut self, mode: FlushMode) -> Self {
        self.flush_mode = mode;
        self
    }

    /// Default: [`ReadMode::Automatic`].
    pub fn read_mode(mut self, mode: ReadMode) -> Self {
        self.read_mode = mode;
        self
    }

    /// Whether a channel stops reading while it is not writable. Default: on for accepted channels
    /// and off for connecting ones, because two peers that both did so could deadlock.
    pub fn back_pressure(mut self, enabled: bool) -> Self {
        self.back_pressure = Some(enabled);
        self
    }

    /// Starts each channel with this [attribute](crate::ChannelState::attribute).
    pub fn attribute<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.attributes.set(value);
        self
    }

    /// Above this many pending bytes, back-pressure also stops the decoding of a read in hand.
    /// Below it, a handler's write is not checked against the cap, so handles can use that much
    /// more.
    pub(crate) fn decode_stop_mark(&self) -> usize {
        DECODE_STOP_MARK.min(self.max_pending / 2).max(self.high_watermark)
    }

    pub(super) fn write_alarm(&self) -> u32 {
        self.decode_stop_mark().saturating_add(1).try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (low, high, cap) = (self.low_watermark, self.high_watermark, self.max_pending);
        if low > high || high > cap {
            return Err(Error::invalid(format!(
                "the low watermark ({low}), the high watermark ({high}) and max_pending ({cap}) \
                 must rise in that order"
            )));
        }
        if self.read_budget == 0 || self.write_budget == 0 || self.max_owed_replies == 0 {
            return Err(Error::invalid(
                "read_budget, write_budget and max_owed_replies must be at least 1",
            ));
        }
        let is_valid = |time: Duration| (1..=32_767).contains(&time.as_secs());
        match self.socket.keep_alive {
            Some(KeepAlive { idle, interval, probes })
                if !(is_valid(idle) && is_valid(interval) && (1..=127).contains(&probes)) =>
            {
                Err(Error::invalid(
                    "keep-alive takes times from 1 to 32767 seconds, and from 1 to 127 probes",
                ))
            }
            _ => Ok(()),
        }
    }
}
