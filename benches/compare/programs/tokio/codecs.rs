//! The wire formats that eddyline has a codec for and tokio-util has not.

use std::sync::LazyLock;

use anyhow::{Error, Result, ensure};
use bytes::{Buf, BufMut, BytesMut};
use compare::{DELIMITER, FIXED_LEN, MAX_FRAME, put_varint};
use memchr::memmem::Finder;
use tokio_util::codec::{Decoder, Encoder};

static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(DELIMITER));

#[derive(Clone, Copy)]
pub enum Format {
    Varint,
    Delimited,
    Fixed,
}

impl Format {
    /// The lengths of the first frame's header, payload and trailer, once they are known.
    fn measure(self, input: &[u8]) -> Option<(usize, usize, usize)> {
        match self {
            Self::Varint => {
                let header = &input[..=input.iter().take(5).position(|byte| *byte < 0x80)?];
                let len = header.iter().rfold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
                Some((header.len(), len, 0))
            }
            Self::Delimited => Some((0, FINDER.find(input)?, DELIMITER.len())),
            Self::Fixed => Some((0, FIXED_LEN, 0)),
        }
    }
}

impl Decoder for Format {
    type Item = BytesMut;
    type Error = Error;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<BytesMut>> {
        match self.measure(input) {
            Some((header, len, trailer)) if header + len + trailer <= input.len() => {
                input.advance(header);
                let payload = input.split_to(len);
                input.advance(trailer);
                Ok(Some(payload))
            }
            _ => {
                ensure!(input.len() <= MAX_FRAME, "a frame is too long");
                Ok(None)
            }
        }
    }
}

impl Encoder<BytesMut> for Format {
    type Error = Error;

    fn encode(&mut self, payload: BytesMut, output: &mut BytesMut) -> Result<()> {
        if let Self::Varint = self {
            put_varint(output, payload.len());
        }
        output.put_slice(&payload);
        if let Self::Delimited = self {
            output.put_slice(DELIMITER);
        }
        Ok(())
    }
}
