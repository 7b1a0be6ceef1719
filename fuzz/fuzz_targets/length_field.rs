//! `LengthField` with any settings and any split of any input.

#![no_main]

use arbitrary::Arbitrary;
use eddyline::codec::{ByteOrder, LengthField};
use eddyline_fuzz::{Seen, decode, prefixed, round_trip};
use libfuzzer_sys::fuzz_target;

#[derive(Arbitrary, Debug)]
struct Settings {
    width: Width,
    little_endian: bool,
    offset: u8,
    adjustment: i8,
    strip: Option<u8>,
    max_len: u16,
    discard: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Width {
    One = 1,
    Two = 2,
    Three = 3,
    Four = 4,
    Eight = 8,
}

impl Settings {
    fn codec(&self) -> LengthField {
        let order = if self.little_endian { ByteOrder::LittleEndian } else { ByteOrder::BigEndian };
        let mut codec = LengthField::new(self.width as u8, order)
            .offset(self.offset.into())
            .adjustment(self.adjustment.into())
            .max_len(self.max_len.into());
        if let Some(strip) = self.strip {
            codec = codec.strip(strip.into());
        }
        if self.discard { codec.discard_too_long() } else { codec }
    }

    fn header_len(&self) -> usize {
        usize::from(self.offset) + self.width as usize
    }

    fn header(&self, input: &[u8]) -> Result<(usize, u64), Seen> {
        let field = input.get(self.offset.into()..self.header_len()).ok_or(Seen::Truncated)?;
        let digit = |value: i128, &byte: &u8| value * 256 + i128::from(byte);
        let length = if self.little_endian {
            field.iter().rfold(0, digit)
        } else {
            field.iter().fold(0, digit)
        };
        let body =
            u64::try_from(length + i128::from(self.adjustment)).map_err(|_| Seen::Malformed)?;
        Ok((self.header_len(), body))
    }
}

fuzz_target!(|case: (Settings, Vec<&[u8]>)| {
    let (settings, reads) = case;
    let (max_len, strip) = (usize::from(settings.max_len), settings.strip.map(usize::from));
    let expected =
        prefixed(&reads.concat(), |input| settings.header(input), strip, max_len, settings.discard);
    assert_eq!(decode(&settings.codec(), settings.header_len() + max_len, &reads), expected);

    let symmetric = Settings { offset: 0, strip: None, ..settings };
    for refused in round_trip(&symmetric.codec(), &reads) {
        let length = refused.len() as i128 - i128::from(symmetric.adjustment);
        assert!(
            refused.len() > max_len || !(0..1 << (8 * symmetric.width as u32)).contains(&length)
        );
    }
});
