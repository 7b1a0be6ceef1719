//! `FixedLength` with any length and any split of any input.

#![no_main]

use std::num::NonZeroU8;

use eddyline::codec::FixedLength;
use eddyline_fuzz::{Seen, decode, round_trip};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|case: (NonZeroU8, Vec<&[u8]>)| {
    let (len, reads) = (usize::from(case.0.get()), case.1);
    let whole = |chunk: &[u8]| {
        if chunk.len() == len { Seen::Frame(chunk.to_vec()) } else { Seen::Truncated }
    };
    let codec = FixedLength::new(len);
    assert_eq!(
        decode(&codec, len - 1, &reads),
        Vec::from_iter(reads.concat().chunks(len).map(whole))
    );
    assert!(round_trip(&codec, &reads).iter().all(|refused| refused.len() != len));
});
