//! Frames behind a base-128 length.

use super::limit::{Limit, check_outgoing, put_with_header};
use crate::{Decoder, Encoder, Error, Frame, Input, Payload, Result, Sink};

const MORE: u8 = 0x80;
/// Enough for the 32 bits that Protocol Buffers allow a length.
const MAX_DIGITS: usize = 5;

/// Frames whose length comes first as a varint: seven bits a byte, least significant first, at most
/// five bytes. This is how delimited Protocol Buffers messages are framed.
#[derive(Clone, Debug)]
#[must_use]
pub struct VarintLength {
    limit: Limit,
}

impl VarintLength {
    /// With a limit of 16 MiB.
    pub const fn new() -> Self {
        Self { limit: Limit::new() }
    }

    /// The longest body, in both directions.
    pub const fn max_len(mut self, bytes: u32) -> Self {
        self.limit.max_len = bytes as usize;
        self
    }

    /// See [`LengthField::discard_too_long`](super::LengthField::discard_too_long).
    pub const fn discard_too_long(mut self) -> Self {
        self.limit.discards = true;
        self
    }
}

impl Default for VarintLength {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder for VarintLength {
    type Item = Frame;

    #[inline(always)]
    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        if self.limit.skip_discarded(input) {
            return Ok(None);
        }
        let Some(last) = input.iter().take(MAX_DIGITS).position(|digit| digit & MORE == 0) else {
            let too_long = || Error::protocol("a varint length is longer than five bytes");
            return if input.len() < MAX_DIGITS { Ok(None) } else { Err(too_long()) };
        };
        let body =
            input[..=last].iter().rfold(0, |value, digit| value << 7 | u64::from(digit & !MORE));
        let Some(whole) = self.limit.whole_frame(input, last + 1, body)? else { return Ok(None) };
        input.advance(last + 1);
        Ok(Some(input.split_to(whole - (last + 1))))
    }
}

impl Encoder for VarintLength {
    type Item = Payload;

    #[inline(always)]
    fn encode(&mut self, message: Payload, sink: &mut Sink<'_>) -> Result<()> {
        put_with_header(
            message,
            sink,
            #[inline(always)]
            |mut rest, sink| {
                check_outgoing(rest, self.limit.max_len)?;
                while rest >= MORE.into() {
                    sink.put_slice(&[rest as u8 | MORE]);
                    rest >>= 7;
                }
                sink.put_slice(&[rest as u8]);
                Ok(())
            },
        )
    }
}
