//! Frames that end in a delimiter, and lines.

use std::sync::Arc;

use memchr::memchr;
use memchr::memmem::Finder;

use super::limit::{check_outgoing, unwritable};
use crate::{Decoder, Encoder, ErrorKind, Frame, Input, Result, Sink};

const DEFAULT_MAX_LEN: usize = 64 * 1024;

/// How the end of a frame is recognised.
trait Ending {
    /// The first ending whose delimiter starts at `from` or later: the frame's length, and where
    /// the next one starts.
    fn find(&self, bytes: &[u8], from: usize) -> Option<(usize, usize)>;

    /// How many bytes at the end could be the start of an ending.
    fn partial(&self, bytes: &[u8]) -> usize;
}

#[derive(Clone, Debug)]
struct Scanner {
    max_len: usize,
    discards: bool,
    /// Bytes known to hold no ending. Remembering them keeps a slow line linear.
    scanned: usize,
    discarding: bool,
}

impl Scanner {
    const fn new() -> Self {
        Self { max_len: DEFAULT_MAX_LEN, discards: false, scanned: 0, discarding: false }
    }

    #[inline]
    fn decode(&mut self, ending: &impl Ending, input: &mut Input) -> Result<Option<Frame>> {
        let found = ending.find(input, std::mem::take(&mut self.scanned));
        let unended = || input.len() - ending.partial(input);
        let (len, next) = found.unwrap_or_else(|| (unended(), unended()));
        if self.discarding || len > self.max_len {
            return self.refuse(input, next, found.is_some());
        }
        if found.is_none() {
            self.scanned = len;
            return Ok(None);
        }
        let frame = input.split_to(len);
        input.advance(next - len);
        Ok(Some(frame))
    }

    #[cold]
    fn refuse(&mut self, input: &mut Input, len: usize, ended: bool) -> Result<Option<Frame>> {
        let reported = self.discarding;
        if self.discards {
            input.advance(len);
            self.discarding = !ended;
        }
        if reported {
            Ok(None)
        } else {
            Err(ErrorKind::FrameTooLong { size: None, limit: self.max_len }.into())
        }
    }

    /// The frame that was cut short has had its error already if it was too long.
    fn finish(&self, rest: &Input) -> Result<Option<Frame>> {
        if rest.is_empty() || self.discarding { Ok(None) } else { Err(ErrorKind::Truncated.into()) }
    }
}

/// Lines that end in LF or CRLF. The ending is not part of the frame.
///
/// The encoder refuses a line that contains LF, so text cannot become a line of its own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lines {
    scanner: Scanner,
    writes_crlf: bool,
}

struct Newline;

impl Ending for Newline {
    #[inline]
    fn find(&self, bytes: &[u8], from: usize) -> Option<(usize, usize)> {
        let at = from + memchr(b'\n', &bytes[from..])?;
        Some((at - self.partial(&bytes[..at]), at + 1))
    }

    #[inline]
    fn partial(&self, bytes: &[u8]) -> usize {
        bytes.ends_with(b"\r").into()
    }
}

impl Lines {
    /// Lines of up to 64 KiB, written with LF.
    pub const fn new() -> Self {
        Self { scanner: Scanner::new(), writes_crlf: false }
    }

    /// Ends written lines with CRLF.
    pub const fn crlf(mut self) -> Self {
        self.writes_crlf = true;
        self
    }

    /// The longest line, without its ending, in both directions.
    pub const fn max_len(mut self, bytes: usize) -> Self {
        self.scanner.max_len = bytes;
        self
    }

    /// See [`LengthField::discard_too_long`](super::LengthField::discard_too_long).
    pub const fn discard_too_long(mut self) -> Self {
        self.scanner.discards = true;
        self
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder for Lines {
    type Item = Frame;

    #[inline]
    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        self.scanner.decode(&Newline, input)
    }

    fn finish(&mut self, rest: &mut Input) -> Result<Option<Frame>> {
        self.scanner.finish(rest)
    }
}

impl Encoder for Lines {
    type Item = Frame;

    #[inline]
    fn encode(&mut self, line: Frame, sink: &mut Sink<'_>) -> Result<()> {
        check_outgoing(line.len() as u64, self.scanner.max_len)?;
        if memchr(b'\n', &line).is_some() {
            return Err(unwritable("the line contains a line feed"));
        }
        // A bare LF would turn the line's own last CR into part of the ending.
        let needs_cr = self.writes_crlf || line.ends_with(b"\r");
        sink.put(line);
        if needs_cr {
            sink.put_slice(b"\r");
        }
        sink.put_slice(b"\n");
        Ok(())
    }
}

/// Frames that end in a sequence of bytes, which is not part of the frame.
///
/// The encoder refuses a frame that the decoder would cut short.
#[derive(Clone, Debug)]
#[must_use]
pub struct Delimited {
    scanner: Scanner,
    delimiter: Sequence,
}

#[derive(Clone, Debug)]
enum Sequence {
    Byte([u8; 1]),
    /// Shared, because a finder is larger than an idle channel.
    Longer(Arc<Finder<'static>>),
}

impl Sequence {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Byte(byte) => byte,
            Self::Longer(finder) => finder.needle(),
        }
    }
}

impl Ending for Sequence {
    #[inline]
    fn find(&self, bytes: &[u8], from: usize) -> Option<(usize, usize)> {
        let found = match self {
            Self::Byte([byte]) => memchr(*byte, &bytes[from..])?,
            Self::Longer(finder) => finder.find(&bytes[from..])?,
        };
        Some((from + found, from + found + self.bytes().len()))
    }

    fn partial(&self, bytes: &[u8]) -> usize {
        let delimiter = self.bytes();
        (1..delimiter.len()).rfind(|&len| bytes.ends_with(&delimiter[..len])).unwrap_or(0)
    }
}

impl Delimited {
    /// Frames of up to 64 KiB that end in `delimiter`.
    ///
    /// # Panics
    /// If `delimiter` is empty.
    pub fn new(delimiter: impl AsRef<[u8]>) -> Self {
        let delimiter = match *delimiter.as_ref() {
            [] => panic!("a delimiter has at least one byte"),
            [byte] => Sequence::Byte([byte]),
            ref longer => Sequence::Longer(Arc::new(Finder::new(longer).into_owned())),
        };
        Self { scanner: Scanner::new(), delimiter }
    }

    /// The longest frame, without its delimiter, in both directions.
    pub fn max_len(mut self, bytes: usize) -> Self {
        self.scanner.max_len = bytes;
        self
    }

    /// See [`LengthField::discard_too_long`](super::LengthField::discard_too_long).
    pub fn discard_too_long(mut self) -> Self {
        self.scanner.discards = true;
        self
    }

    /// Whether the frame's last bytes and the delimiter's first would make a delimiter too early.
    #[inline]
    fn ends_early(&self, frame: &[u8]) -> bool {
        let delimiter = self.delimiter.bytes();
        (1..delimiter.len()).any(|len| {
            frame.last() == Some(&delimiter[len - 1])
                && frame.ends_with(&delimiter[..len])
                && delimiter.starts_with(&delimiter[len..])
        })
    }
}

impl Decoder for Delimited {
    type Item = Frame;

    #[inline]
    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        self.scanner.decode(&self.delimiter, input)
    }

    fn finish(&mut self, rest: &mut Input) -> Result<Option<Frame>> {
        self.scanner.finish(rest)
    }
}

impl Encoder for Delimited {
    type Item = Frame;

    #[inline]
    fn encode(&mut self, frame: Frame, sink: &mut Sink<'_>) -> Result<()> {
        check_outgoing(frame.len() as u64, self.scanner.max_len)?;
        if self.delimiter.find(&frame, 0).is_some() || self.ends_early(&frame) {
            return Err(unwritable("the frame contains its delimiter"));
        }
        sink.put(frame);
        sink.put_slice(self.delimiter.bytes());
        Ok(())
    }
}
