//! Wire formats, with their input split at every byte.

use std::cell::Cell;
use std::rc::Rc;

use eddyline::codec::{
    ByteOrder, Delimited, FixedLength, LengthField, Lines, Map, Utf8, VarintLength,
};
use eddyline::testing::TestLoop;
use eddyline::{Decoder, Encoder, FileRegion, Frame, Input, Payload, Result, Sink, WritesAs};

use crate::random::for_each_seed;
use crate::support::*;

const TRUNCATED: &str = "error: the peer's input ended in the middle of a frame";

trait Codec: Decoder<Item = Frame> + Encoder<Item: From<Frame>> + Clone {}
impl<C: Decoder<Item = Frame> + Encoder<Item: From<Frame>> + Clone> Codec for C {}

fn decode<'a>(codec: &impl Codec, reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let log = Log::default();
    let peer = TestLoop::new()
        .open(|p| p.codec(codec.clone()).handler::<Probe>(log.probe().tolerating_errors()));
    reads.into_iter().for_each(|bytes| peer.send(bytes));
    peer.half_close();
    log.only(&["read", "error"])
}

#[track_caller]
fn assert_decodes(codec: impl Codec, input: &[u8], expected: &[&str]) {
    assert_eq!(decode(&codec, input.chunks(1)), expected, "byte by byte");
    for at in 0..input.len() {
        assert_eq!(decode(&codec, [&input[..at], &input[at..]]), expected, "split after {at}");
    }
}

fn encode<
    C: Decoder<Item = Frame> + Encoder,
    M: WritesAs<<C as Encoder>::Item> + Send + 'static,
>(
    codec: C,
    message: M,
) -> Result<Frame> {
    let test = TestLoop::new();
    let peer = test.open(|p| p.codec(codec).handler::<Probe<Frame, M>>(Log::default().probe()));
    test.result(peer.channel().call(|_: &mut Probe<Frame, M>, cx| cx.write(message)))?;
    Ok(peer.receive())
}

#[test]
fn length_fields_of_every_width_and_order() {
    for width in [1, 2, 3, 4, 8] {
        let big = [&[0; 7][..usize::from(width) - 1], &[3]].concat();
        let little = Vec::from_iter(big.iter().copied().rev());
        for (order, field) in [(ByteOrder::BigEndian, big), (ByteOrder::LittleEndian, little)] {
            let (codec, wire) = (LengthField::new(width, order), [&field[..], b"abc"].concat());
            assert_eq!(encode(codec.clone(), "abc").unwrap(), wire);
            assert_decodes(
                codec,
                &[&wire[..], &[0; 8][..width.into()], &wire].concat(),
                &["read abc", "read ", "read abc"],
            );
        }
    }
    assert_eq!(encode(LengthField::u32_le(), pattern(0x0102)).unwrap()[..4], [2, 1, 0, 0]);
}

#[test]
fn a_length_field_with_an_offset_an_adjustment_and_a_strip() {
    let codec = LengthField::u16_be().offset(1).adjustment(-3);
    assert_decodes(codec.clone(), b"T\0\x05hi", &["read hi"]);
    assert_decodes(codec.clone().strip(0), b"T\0\x05hi", &["read T\\x00\\x05hi"]);
    assert_decodes(codec.clone().strip(4), b"T\0\x05hi", &["read i"]);
    assert_decodes(
        codec.clone().strip(6),
        b"T\0\x05hi",
        &["error: the peer broke the protocol: no frame can have 5 in its length field"],
    );
    assert_eq!(encode(codec.clone(), "Thi").unwrap(), b"T\0\x05hi");
    assert_eq!(encode(codec.clone(), Payload::from_iter(["T", "hi"])).unwrap(), b"T\0\x05hi");
    assert_fails(encode(codec, ""), "lacks the 1 bytes before the length field");
}

#[test]
fn a_file_can_be_the_body_after_a_length_field_but_not_the_offset_before_it() {
    let file = FileRegion::new(temporary_file(b"file")).unwrap();
    assert_eq!(encode(LengthField::u16_be(), file.clone()).unwrap(), b"\0\x04file");
    assert_fails(encode(LengthField::u16_be().offset(1), file), "lacks the 1 bytes");
}

#[test]
fn lengths_that_overflow_are_refused_and_the_limit_itself_is_not() {
    let (wide, huge) = (LengthField::new(8, ByteOrder::BigEndian), [0xFF; 8]);
    assert_decodes(
        wide.clone(),
        &huge,
        &["error: the peer sent a frame of 18446744073709551615 bytes, over the limit of 16777216"],
    );
    assert_decodes(wide.clone().max_len(usize::MAX), &huge, &[TRUNCATED]);
    assert_decodes(
        wide.adjustment(1),
        &huge,
        &[
            "error: the peer broke the protocol: no frame can have 18446744073709551615 in its length field",
        ],
    );
    assert_decodes(
        LengthField::u32_be().adjustment(-4),
        b"\0\0\0\x02",
        &["error: the peer broke the protocol: no frame can have 2 in its length field"],
    );

    let limited = LengthField::u32_be().max_len(8);
    assert_decodes(
        limited.clone(),
        &encode(limited.clone(), "12345678").unwrap(),
        &["read 12345678"],
    );
    assert_fails(encode(limited, "123456789"), "a frame of 9 bytes is over the limit of 8");
    assert_fails(
        encode(LengthField::new(1, ByteOrder::BigEndian), pattern(256)),
        "cannot describe a body of 256",
    );
    assert_fails(encode(LengthField::u16_be().adjustment(2), "a"), "cannot describe a body of 1");
}

#[test]
fn a_long_frame_is_one_error_and_only_discard_mode_goes_on() {
    let (sized, long) =
        ("error: the peer sent a frame of 20 bytes, over the limit of 8", [b'x'; 20]);
    let (length, wire) =
        (LengthField::u32_be().max_len(8), [framed(long), framed("next")].concat());
    assert_decodes(length.clone(), &wire, &[sized]);
    assert_decodes(length.clone().discard_too_long(), &wire, &[sized, "read next"]);
    assert_eq!(decode(&length.discard_too_long(), [&wire[..4]]), [sized]);
    assert_decodes(
        VarintLength::new().max_len(8).discard_too_long(),
        &[&[20][..], &long, b"\x04next"].concat(),
        &[sized, "read next"],
    );

    let (open_ended, wire) = (
        "error: the peer sent a frame over the limit of 8 bytes",
        [&long[..], b"\r\nnext\r\n"].concat(),
    );
    assert_decodes(Lines::new().max_len(8), &wire, &[open_ended]);
    assert_decodes(Lines::new().max_len(8).discard_too_long(), &wire, &[open_ended, "read next"]);
    assert_decodes(
        Delimited::new("\r\n").max_len(8).discard_too_long(),
        &wire,
        &[open_ended, "read next"],
    );
    assert_decodes(Lines::new().max_len(8).discard_too_long(), &long, &[open_ended]);
}

#[test]
fn lines_end_in_lf_or_crlf() {
    assert_decodes(
        Lines::new().max_len(4),
        b"abcd\r\n\n\r\na\rb\ncd\r\r\nend",
        &["read abcd", "read ", "read ", "read a\\rb", "read cd\\r", TRUNCATED],
    );
    assert_eq!(encode(Lines::new(), "a").unwrap(), "a\n");
    assert_eq!(encode(Lines::new().crlf(), "a").unwrap(), "a\r\n");
    assert_eq!(encode(Lines::new(), "a\r").unwrap(), "a\r\r\n");
    assert_fails(encode(Lines::new(), "a\nforged"), "contains a line feed");
    assert_fails(encode(Lines::new().max_len(1), "ab"), "over the limit of 1");
}

#[test]
fn lines_and_delimited_frames_have_up_to_64_kibibytes_by_default() {
    assert_fails(encode(Lines::new(), pattern(65_537)), "over the limit of 65536");
    assert_fails(encode(Delimited::new("\0"), pattern(65_537)), "over the limit of 65536");
}

#[test]
fn input_that_ends_before_its_delimiter_is_truncated() {
    assert_decodes(Delimited::new("\0"), b"a\0b", &["read a", TRUNCATED]);
    assert_decodes(Delimited::new("--"), b"a---", &["read a", TRUNCATED]);
}

#[test]
fn a_delimiter_may_overlap_itself() {
    assert_decodes(
        Delimited::new("aab").max_len(2),
        b"aaabxaaabaab",
        &["read a", "read xa", "read "],
    );
    assert_fails(encode(Delimited::new("\0"), "a\0b"), "contains its delimiter");
    assert_fails(encode(Delimited::new("--"), "a-"), "contains its delimiter");
    assert_eq!(encode(Delimited::new("aab"), "xa").unwrap(), "xaaab");
}

#[test]
fn varints_have_at_most_five_digits() {
    assert_eq!(encode(VarintLength::new(), pattern(300)).unwrap()[..2], [0xAC, 0x02]);
    assert_decodes(
        VarintLength::new(),
        &[&[0xAC, 0x02][..], &pattern(300), b"\0\x81\0a"].concat(),
        &["read 300 bytes", "read ", "read a"],
    );
    for digits in [5, 6] {
        assert_decodes(
            VarintLength::new(),
            &vec![0x80; digits],
            &["error: the peer broke the protocol: a varint length is longer than five bytes"],
        );
    }
}

#[test]
fn a_varint_gains_a_digit_every_seven_bits() {
    for (len, digits) in
        [(127, &[0x7F][..]), (128, &[0x80, 1]), (16_383, &[0xFF, 0x7F]), (16_384, &[0x80, 0x80, 1])]
    {
        let wire = encode(VarintLength::new(), pattern(len)).unwrap();
        assert_eq!(&wire[..wire.len() - len], digits);
    }
}

#[test]
fn fixed_frames() {
    assert_decodes(FixedLength::new(3), b"abcdefg", &["read abc", "read def", TRUNCATED]);
    assert_eq!(encode(FixedLength::new(3), "abc").unwrap(), "abc");
    assert_fails(encode(FixedLength::new(3), "ab"), "has 2 bytes, not 3");
}

#[test]
fn a_character_may_be_split_between_reads() {
    let peer = TestLoop::new()
        .open(|p| p.codec(Lines::new()).stage(Utf8::new()).handler(echo(Log::default().probe())));
    b"\xC3\xA9\n".chunks(1).for_each(|byte| peer.send(byte));
    assert_eq!(peer.receive(), "é\n");
}

#[test]
fn a_map_converts_in_both_directions() {
    let map = Map::new(
        |line: Frame| Ok(Frame::from(line.to_ascii_uppercase())),
        |line: Frame| Ok(Frame::from([b"> ", &line[..]].concat())),
    );
    let peer = TestLoop::new()
        .open(|p| p.codec(Lines::new()).stage(map).handler(echo(Log::default().probe())));
    peer.send("hello\n");
    assert_eq!(peer.receive(), "> HELLO\n");
}

#[test]
fn what_an_encoder_accepts_decodes_to_itself() {
    fn round_trip(codec: impl Codec, frames: &[Frame]) {
        let accepted = frames.iter().filter_map(|frame| {
            Some((
                format!("read {}", frame.escape_ascii()),
                encode(codec.clone(), frame.clone()).ok()?,
            ))
        });
        let (expected, wire): (Vec<_>, Vec<_>) = accepted.unzip();
        assert_eq!(decode(&codec, wire.concat().chunks(7)), expected);
    }
    for_each_seed(30, |random| {
        let mut text = |most: usize| {
            Frame::from(Vec::from_iter((0..random.below(most)).map(|_| *random.pick(b"ab\r\n"))))
        };
        let (frames, delimiter): (Vec<_>, _) =
            ((0..30).map(|_| text(7)).collect(), [b"a", &text(4)[..]].concat());
        round_trip(Lines::new().max_len(4), &frames);
        round_trip(Delimited::new(delimiter).max_len(4), &frames);
        round_trip(LengthField::u16_be().adjustment(2).max_len(4), &frames);
        round_trip(VarintLength::new().max_len(4), &frames);
    });
}

#[test]
fn a_line_that_trickles_in_is_scanned_once_and_rarely_moved() {
    /// Counts the bytes that are copied because the input has moved.
    struct Watched(Lines, *const u8, Rc<Cell<usize>>);
    impl Decoder for Watched {
        type Item = Frame;
        fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
            if std::mem::replace(&mut self.1, input.as_ptr()) != input.as_ptr() {
                self.2.set(self.2.get() + input.len());
            }
            self.0.decode(input)
        }
    }
    impl Encoder for Watched {
        type Item = Frame;
        fn encode(&mut self, line: Frame, sink: &mut Sink<'_>) -> Result<()> {
            self.0.encode(line, sink)
        }
    }
    let (moved, len) = (Rc::new(Cell::new(0)), 100_000);
    let codec = Watched(Lines::new().max_len(len), std::ptr::null(), Rc::clone(&moved));
    let peer = TestLoop::new().open(|p| p.codec(codec).handler(echo(Log::default().probe())));
    (0..len).for_each(|_| peer.send("x"));
    peer.send("\nshort\n");
    assert!(peer.receive() == "x".repeat(len) + "\nshort\n");
    assert!(moved.get() < 4 * len);

    // A decoder that scanned again would find the line feed that the first call did not see.
    let mut lines = Lines::new();
    assert_eq!(lines.decode(&mut Frame::from("abc").into()).unwrap(), None);
    assert_eq!(lines.decode(&mut Frame::from("a\ncd\n").into()).unwrap().unwrap(), "a\ncd");
}

#[test]
fn a_frame_of_two_gibibytes_is_too_long_whatever_the_limit() {
    let (log, chunk) = (Log::default(), vec![0; 16 * MIB]);
    let codec = LengthField::u32_be().max_len(usize::MAX);
    let peer = TestLoop::new().open(|p| p.codec(codec).handler::<Probe>(log.probe()));
    peer.send((1_u32 << 31).to_be_bytes());
    (0..128).for_each(|_| peer.send(&chunk));
    peer.half_close();
    assert_fails(peer.outcome().unwrap(), "over the limit of 2147483647 bytes");
}
