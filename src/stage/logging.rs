//! Traces everything that passes a point of the pipeline.

use std::fmt::{self, Debug, Write};

use tracing::debug;

use crate::{Closed, Event, Frame, Payload, Result, Stage, StageContext, WriteContext};

const TARGET: &str = "eddyline::logging";
/// Only this much of a message is shown.
const SHOWN: usize = 1024;
const SHOWN_PARTS: usize = 8;

/// Logs each message, event and operation through `tracing`, at the debug level and with the target
/// `eddyline::logging`, and changes nothing.
///
/// Each entry is one line with no control characters, whatever the peer sends, and shows at most
/// 1,024 bytes of a message, or of each of its first eight parts.
#[derive(Debug)]
pub struct Logging<R = Frame, W = Payload> {
    describe_read: fn(&R) -> String,
    describe_write: fn(&W) -> String,
}

impl Logging {
    /// Shows bytes as a hex dump.
    pub fn bytes() -> Self {
        Self { describe_read: |frame| dump(frame), describe_write: dump_payload }
    }
}

impl<R: Debug, W: Debug> Logging<R, W> {
    /// Shows messages by their `Debug` form.
    pub fn messages() -> Self {
        Self { describe_read: one_line, describe_write: one_line }
    }
}

fn dump(bytes: &[u8]) -> String {
    let shown = &bytes[..bytes.len().min(SHOWN)];
    let hex: Vec<_> = shown.iter().map(|byte| format!("{byte:02x} ")).collect();
    format!("{} bytes: {}|{}|", bytes.len(), hex.concat(), shown.escape_ascii())
}

fn dump_payload(payload: &Payload) -> String {
    match payload {
        Payload::Frame(frame) => dump(frame),
        Payload::File(region) => {
            format!("{} bytes of a file, from offset {}", region.len(), region.offset())
        }
        Payload::Parcel(parcel) => {
            format!("{} descriptors with {}", parcel.descriptors().len(), dump(parcel.bytes()))
        }
        Payload::Parts(parts) => {
            let shown: Vec<_> = parts.iter().take(SHOWN_PARTS).map(dump_payload).collect();
            format!("{} parts: {}", parts.len(), shown.join(", "))
        }
    }
}

fn one_line<T: Debug>(message: &T) -> String {
    struct Line(String);

    impl Write for Line {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            for character in text.chars() {
                match character {
                    _ if self.0.len() >= SHOWN => return Err(fmt::Error),
                    _ if character.is_control() => self.0.extend(character.escape_default()),
                    _ => self.0.push(character),
                }
            }
            Ok(())
        }
    }

    let mut line = Line(String::new());
    if write!(line, "{message:?}").is_err() {
        line.0.push_str("...");
    }
    line.0
}

impl<R: 'static, W: 'static> Stage for Logging<R, W> {
    type ReadIn = R;
    type ReadOut = R;
    type WriteIn = W;
    type WriteOut = W;

    fn read(&mut self, cx: &mut impl StageContext<Self>, message: R) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), "read {}", (self.describe_read)(&message));
        cx.fire_read(self, message);
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: W) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), "write {}", (self.describe_write)(&message));
        cx.write(message)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), "{}", one_line(&event));
        cx.fire(self, event);
        Ok(())
    }

    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), "flush");
        Ok(())
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), "close");
        Ok(())
    }

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        debug!(target: TARGET, channel = %cx.id(), peer = ?cx.peer_addr(), "registered");
        Ok(())
    }

    fn inactive(&mut self, cx: &mut impl WriteContext<Self>, closed: &Closed) {
        debug!(target: TARGET, channel = %cx.id(), "{}", one_line(closed));
    }
}
