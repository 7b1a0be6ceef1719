//! `VarintLength` with any settings and any split of any input.

#![no_main]

use eddyline::codec::VarintLength;
use eddyline_fuzz::{Seen, decode, prefixed, round_trip};
use libfuzzer_sys::fuzz_target;

fn header(input: &[u8]) -> Result<(usize, u64), Seen> {
    let mut value = 0;
    for position in 0..5 {
        let digit = *input.get(position).ok_or(Seen::Truncated)?;
        value += u64::from(digit % 128) * 128_u64.pow(position as u32);
        if digit < 128 {
            return Ok((position + 1, value));
        }
    }
    Err(Seen::Malformed)
}

fuzz_target!(|case: (u16, bool, Vec<&[u8]>)| {
    let (limit, discard, reads) = case;
    let (codec, max_len) = (VarintLength::new().max_len(limit.into()), usize::from(limit));
    let codec = if discard { codec.discard_too_long() } else { codec };
    assert_eq!(
        decode(&codec, 5 + max_len, &reads),
        prefixed(&reads.concat(), header, None, max_len, discard)
    );
    assert!(round_trip(&codec, &reads).iter().all(|refused| refused.len() > max_len));
});
