//! Frames whose header gives their length.

use ByteOrder::{BigEndian, LittleEndian};

use super::limit::{Limit, check_outgoing, put_with_header, unwritable};
use crate::{Decoder, Encoder, Error, Frame, Input, Payload, Result, Sink};

/// The order of a number's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// Most significant first: network order.
    BigEndian,
    /// Least significant first.
    LittleEndian,
}

/// Frames with an unsigned length in their header.
///
/// ```text
/// | offset bytes | length field | body: length + adjustment bytes |
/// ```
///
/// By default the field comes first, counts the body, and is stripped, so messages are bodies in
/// both directions. With an [`offset`](Self::offset), a message to be written starts with the bytes
/// that go before the field, and the encoder puts the field in after them.
///
/// A frame over the limit is refused from its header alone, and a header reserves no memory.
#[derive(Clone, Debug)]
#[must_use]
pub struct LengthField {
    limit: Limit,
    layout: Layout,
    preset: Preset,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    adjustment: i32,
    offset: u16,
    strip: Option<u16>,
    width: u8,
    order: ByteOrder,
}

/// The usual settings are compiled with their constants, which saves a fifth of a frame's work.
#[derive(Clone, Copy, Debug)]
enum Preset {
    U32Be,
    U16Be,
    None,
}

impl LengthField {
    /// A field of `width` bytes.
    ///
    /// # Panics
    /// Unless `width` is 1, 2, 3, 4 or 8.
    pub const fn new(width: u8, order: ByteOrder) -> Self {
        assert!(matches!(width, 1..=4 | 8), "a length field is 1, 2, 3, 4 or 8 bytes wide");
        let preset = match (width, order) {
            (4, BigEndian) => Preset::U32Be,
            (2, BigEndian) => Preset::U16Be,
            _ => Preset::None,
        };
        Self { limit: Limit::new(), layout: Layout::plain(width, order), preset }
    }

    /// Two bytes, big-endian.
    pub const fn u16_be() -> Self {
        Self::new(2, BigEndian)
    }

    /// Four bytes, big-endian.
    pub const fn u32_be() -> Self {
        Self::new(4, BigEndian)
    }

    /// Four bytes, little-endian.
    pub const fn u32_le() -> Self {
        Self::new(4, LittleEndian)
    }

    /// The longest body, in both directions. Default: 16 MiB.
    pub const fn max_len(mut self, bytes: usize) -> Self {
        self.limit.max_len = bytes;
        self
    }

    /// How many bytes come before the field. Default: 0.
    pub const fn offset(mut self, bytes: u16) -> Self {
        (self.layout.offset, self.preset) = (bytes, Preset::None);
        self
    }

    /// What to add to the field to get the body's length: -4 if a field of four bytes counts
    /// itself. Default: 0.
    pub const fn adjustment(mut self, bytes: i32) -> Self {
        (self.layout.adjustment, self.preset) = (bytes, Preset::None);
        self
    }

    /// How many bytes the decoder drops from the front of each frame. Default: the offset and the
    /// field.
    pub const fn strip(mut self, bytes: u16) -> Self {
        (self.layout.strip, self.preset) = (Some(bytes), Preset::None);
        self
    }

    /// Skips a frame that is too long, without buffering it, and goes on with the next. The
    /// channel still closes unless [`Handler::error`](crate::Handler::error) lets the error pass.
    pub const fn discard_too_long(mut self) -> Self {
        (self.limit.discards, self.preset) = (true, Preset::None);
        self
    }
}

impl Layout {
    const U32_BE: Self = Self::plain(4, BigEndian);
    const U16_BE: Self = Self::plain(2, BigEndian);

    const fn plain(width: u8, order: ByteOrder) -> Self {
        Self { adjustment: 0, offset: 0, strip: None, width, order }
    }

    #[inline(always)]
    fn decode(self, limit: &mut Limit, input: &mut Input) -> Result<Option<Frame>> {
        let Some(length) = input.get(self.offset.into()..).and_then(|bytes| self.read_field(bytes))
        else {
            return Ok(None);
        };
        let body = length
            .checked_add_signed(self.adjustment.into())
            .ok_or_else(|| impossible_length(length))?;
        let header = usize::from(self.offset) + usize::from(self.width);
        let Some(whole) = limit.whole_frame(input, header, body)? else { return Ok(None) };
        let strip = self.strip.map_or(header, usize::from);
        let kept = whole.checked_sub(strip).ok_or_else(|| impossible_length(length))?;
        input.advance(strip);
        Ok(Some(input.split_to(kept)))
    }

    #[inline(always)]
    fn encode(self, limit: &Limit, mut message: Payload, sink: &mut Sink<'_>) -> Result<()> {
        if self.offset > 0 {
            message = put_prefix(message, self.offset.into(), sink)?;
        }
        put_with_header(
            message,
            sink,
            #[inline(always)]
            |body, sink| {
                check_outgoing(body, limit.max_len)?;
                self.put_field(body, sink)
            },
        )
    }

    /// The field at the front of `bytes`.
    #[inline(always)]
    fn read_field(self, bytes: &[u8]) -> Option<u64> {
        let width = usize::from(self.width);
        let unused_bits = 64 - 8 * width;
        // Eight bytes are one load, whatever the width.
        let word = match bytes.first_chunk() {
            Some(word) => *word,
            None => zero_padded(bytes.get(..width)?),
        };
        Some(match self.order {
            BigEndian => u64::from_be_bytes(word) >> unused_bits,
            LittleEndian => u64::from_le_bytes(word) << unused_bits >> unused_bits,
        })
    }

    #[inline(always)]
    fn put_field(self, body: u64, sink: &mut Sink<'_>) -> Result<()> {
        let unused_bits = 64 - 8 * u32::from(self.width);
        let value = body.checked_add_signed(-i64::from(self.adjustment));
        let Some(value) = value.filter(|&value| value <= u64::MAX >> unused_bits) else {
            return Err(does_not_fit(body, self.width));
        };
        let word = match self.order {
            BigEndian => (value << unused_bits).to_be_bytes(),
            LittleEndian => value.to_le_bytes(),
        };
        sink.put_slice(&word[..self.width.into()]);
        Ok(())
    }
}

#[cold]
fn zero_padded(bytes: &[u8]) -> [u8; 8] {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    word
}

#[cold]
fn does_not_fit(body: u64, width: u8) -> Error {
    unwritable(format!("a length field of {width} bytes cannot describe a body of {body}"))
}

#[cold]
fn impossible_length(length: u64) -> Error {
    Error::protocol(format!("no frame can have {length} in its length field"))
}

impl Decoder for LengthField {
    type Item = Frame;

    #[inline(always)]
    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        match self.preset {
            Preset::U32Be => Layout::U32_BE.decode(&mut self.limit, input),
            Preset::U16Be => Layout::U16_BE.decode(&mut self.limit, input),
            Preset::None if self.limit.skip_discarded(input) => Ok(None),
            Preset::None => self.layout.decode(&mut self.limit, input),
        }
    }
}

impl Encoder for LengthField {
    type Item = Payload;

    #[inline(always)]
    fn encode(&mut self, message: Payload, sink: &mut Sink<'_>) -> Result<()> {
        match self.preset {
            Preset::U32Be => Layout::U32_BE.encode(&self.limit, message, sink),
            Preset::U16Be => Layout::U16_BE.encode(&self.limit, message, sink),
            Preset::None => self.layout.encode(&self.limit, message, sink),
        }
    }
}

/// Puts the first `len` bytes of `message`, and returns the rest.
#[inline(always)]
fn put_prefix(message: Payload, len: usize, sink: &mut Sink<'_>) -> Result<Payload> {
    let mut put_from = |frame: &mut Frame| {
        sink.put_slice(frame.get(..len)?);
        frame.advance(len);
        Some(())
    };
    let rest = match message {
        Payload::Frame(mut frame) => put_from(&mut frame).map(|()| frame.into()),
        Payload::Parts(mut parts) => match parts.first_mut() {
            Some(Payload::Frame(first)) => put_from(first).map(|()| Payload::Parts(parts)),
            _ => None,
        },
        _ => None,
    };
    rest.ok_or_else(|| lacks_prefix(len))
}

#[cold]
fn lacks_prefix(len: usize) -> Error {
    unwritable(format!("the message's first part lacks the {len} bytes before the length field"))
}
