//! `Utf8` over `Lines`, with any split of any input, inside a character too.

#![no_main]

use std::num::NonZeroU8;

use eddyline::codec::{Lines, Utf8};
use eddyline::{Pipeline, PipelineBuilder};
use eddyline_fuzz::{Recorder, Seen, read_through, split, without_cr, write_through};
use libfuzzer_sys::fuzz_target;

fn text_lines(builder: PipelineBuilder, recorder: Recorder<String>) -> Pipeline<String> {
    builder.codec(Lines::new().max_len(usize::MAX)).stage(Utf8::new()).handler(recorder)
}

fn reference(input: &[u8]) -> Vec<Seen> {
    let validate = |seen| match seen {
        Seen::Frame(line) if str::from_utf8(&line).is_err() => Seen::Malformed,
        other => other,
    };
    split(input, b"\n", without_cr, usize::MAX, false).into_iter().map(validate).collect()
}

fuzz_target!(|case: (NonZeroU8, &str, Vec<&[u8]>)| {
    let (read_len, text, reads) = case;
    assert_eq!(read_through(text_lines, &reads), reference(&reads.concat()));

    let (wire, _) = write_through(text_lines, text.split('\n').map(String::from));
    assert_eq!(
        read_through(text_lines, &Vec::from_iter(wire.chunks(read_len.get().into()))),
        Vec::from_iter(text.split('\n').map(|line| Seen::Frame(line.into())))
    );
});
