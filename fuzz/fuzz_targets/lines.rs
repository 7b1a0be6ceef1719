//! `Lines` with any settings and any split of any input.

#![no_main]

use eddyline::codec::Lines;
use eddyline_fuzz::{decode, round_trip, split, without_cr};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|case: (u8, bool, bool, Vec<&[u8]>)| {
    let (limit, discard, crlf, reads) = case;
    let (codec, max_len) = (Lines::new().max_len(limit.into()), usize::from(limit));
    let codec = if discard { codec.discard_too_long() } else { codec };
    let codec = if crlf { codec.crlf() } else { codec };
    assert_eq!(
        decode(&codec, max_len + 1, &reads),
        split(&reads.concat(), b"\n", without_cr, max_len, discard)
    );
    assert!(
        round_trip(&codec, &reads)
            .iter()
            .all(|refused| refused.len() > max_len || refused.contains(&b'\n'))
    );
});
