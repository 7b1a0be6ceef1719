//! `Delimited` with any settings and any split of any input.

#![no_main]

use eddyline::codec::Delimited;
use eddyline_fuzz::{Seen, decode, round_trip, split};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|case: (u8, bool, u8, &[u8], Vec<&[u8]>)| {
    let (limit, discard, first, rest, reads) = case;
    let (delimiter, max_len) =
        ([&[first], &rest[..rest.len().min(5)]].concat(), usize::from(limit));
    let codec = Delimited::new(delimiter.clone()).max_len(max_len);
    let codec = if discard { codec.discard_too_long() } else { codec };
    let reference = |input: &[u8]| split(input, &delimiter, |frame| frame, max_len, discard);
    assert_eq!(decode(&codec, max_len + delimiter.len() - 1, &reads), reference(&reads.concat()));
    for refused in round_trip(&codec, &reads) {
        assert_ne!(reference(&[refused, &delimiter].concat()), [Seen::Frame(refused.to_vec())]);
    }
});
