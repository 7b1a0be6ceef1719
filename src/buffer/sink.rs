//! Where an encoder puts its output.

use std::{fmt, io, mem};

use super::{ChannelOutboundBuffer, Payload};
use crate::error::Result;

/// Takes an encoder's output. Directly above the socket this is the channel's outbound buffer.
///
/// Text can be formatted straight into it with `write!`. It is also an [`io::Write`] that never
/// fails, for serialisers.
#[derive(Debug)]
pub struct Sink<'a> {
    buffer: &'a mut ChannelOutboundBuffer,
}

impl Sink<'_> {
    /// Copies `bytes`.
    #[inline(always)]
    pub fn put_slice(&mut self, bytes: &[u8]) {
        self.buffer.put_slice(bytes);
    }

    /// Adds a buffer or a file region. Buffers of 8 KiB and more are sent from where they are.
    #[inline(always)]
    pub fn put(&mut self, payload: impl Into<Payload>) {
        self.buffer.put(payload.into());
    }

    /// Formats into the sink. This is what `write!` calls.
    ///
    /// # Panics
    /// If a formatting trait returns an error of its own making, as `format!` does.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        fmt::write(self, arguments).expect("a formatting trait returned an error");
    }
}

impl ChannelOutboundBuffer {
    /// Runs `encode`, and takes back all that it put if it fails or panics.
    #[inline(always)]
    pub(crate) fn encode(
        &mut self,
        encode: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let rollback = Rollback { start: self.written(), buffer: self };
        encode(&mut Sink { buffer: rollback.buffer })?;
        mem::forget(rollback);
        Ok(())
    }
}

struct Rollback<'a> {
    buffer: &'a mut ChannelOutboundBuffer,
    start: u64,
}

impl Drop for Rollback<'_> {
    #[inline]
    fn drop(&mut self) {
        self.buffer.truncate(self.start);
    }
}

impl io::Write for Sink<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Write for Sink<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put_slice(text.as_bytes());
        Ok(())
    }
}
