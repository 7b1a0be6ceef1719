use std::env;
use std::fs::{self, File};

use bytes::Bytes;

use super::model::CheckedBuffer;
use super::*;
use crate::random::{Random, for_each_seed};

const KIB: usize = 1024;

/// A file with known content, and that content.
fn sample_file() -> (FileRegion, Vec<u8>) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    (FileRegion::new(File::open(path).unwrap()).unwrap(), fs::read(path).unwrap())
}

fn tail_capacity(buffer: &ChannelOutboundBuffer) -> usize {
    buffer.tail.filled().len() + buffer.tail.room()
}

fn send_all(buffer: &mut ChannelOutboundBuffer) {
    buffer.flush();
    buffer.consume((buffer.written() - buffer.sent()) as usize);
}

fn random_bytes(random: &mut Random) -> Vec<u8> {
    let len = random.magnitude(14) as usize;
    random.bytes(len)
}

fn random_payload(random: &mut Random, file: &FileRegion) -> Payload {
    match random.below(8) {
        0 => {
            let end = random.below(file.len() as usize);
            file.slice(random.below(end + 1) as u64..end as u64).unwrap().into()
        }
        1 => (0..3).map(|_| random_payload(random, file)).collect(),
        _ => random_bytes(random).into(),
    }
}

#[test]
fn agrees_with_a_vector() {
    let (file, _) = sample_file();
    for_each_seed(100, |random| {
        let mut buffer = CheckedBuffer::default();
        for _ in 0..200 {
            match random.below(7) {
                0 | 1 => buffer.put(random_payload(random, &file)),
                2 => buffer.put_slice(&random_bytes(random)),
                3 => buffer.fail_to_encode(|sink| {
                    sink.put_slice(&random_bytes(random));
                    sink.put(random_payload(random, &file));
                }),
                4 => buffer.flush(),
                _ => buffer.send(random.magnitude(17) as usize),
            }
        }
        buffer.finish(usize::MAX);
    });
}

#[test]
fn a_short_write_at_any_offset_keeps_the_order() {
    let (region, content) = sample_file();
    let large = vec![b'L'; SHARED_FROM];
    let expected = [b"abc", &b"defgh"[..], &content[2..9], &large, b"end"].concat();
    for limit in 1..=20 {
        let mut buffer = CheckedBuffer::default();
        ["abc", "", "defgh"].into_iter().for_each(|text| buffer.put(text.into()));
        buffer.put(region.slice(2..9).unwrap().into());
        buffer.put(Payload::from_iter([large.clone(), b"end".to_vec()]));
        assert!(buffer.finish(limit) == expected);
    }
}

#[test]
fn one_call_stays_within_iov_max_and_two_gibibytes() {
    for (len, count, expected) in
        [(SHARED_FROM, 5000, (1024, 1024 * SHARED_FROM)), (8 << 20, 300, (256, i32::MAX as usize))]
    {
        let (mut buffer, frame) = (ChannelOutboundBuffer::default(), Frame::from(vec![0; len]));
        (0..count).for_each(|_| buffer.put(frame.clone().into()));
        buffer.flush();
        buffer.with_next_chunk(|chunk| {
            let Chunk::Slices(slices) = chunk else { panic!("no file was queued") };
            assert_eq!((slices.len(), slices.iter().map(|slice| slice.len()).sum()), expected);
            assert_eq!(slices[0].as_ptr(), frame.as_ptr(), "large buffers are not copied");
        });
    }
}

#[test]
fn a_file_counts_its_length_towards_the_watermarks_and_only_its_entry_towards_the_cap() {
    let (mut buffer, (region, content)) = (ChannelOutboundBuffer::default(), sample_file());
    buffer.put(region.into());
    assert_eq!(buffer.pending(), (content.len() + ENTRY_OVERHEAD) as u64);
    assert_eq!(buffer.memory(), ENTRY_OVERHEAD);
}

#[test]
fn a_failed_encode_does_not_pin_its_message_to_an_idle_channel() {
    let (mut buffer, message) = (CheckedBuffer::default(), Bytes::from(vec![0; 1 << 20]));
    buffer.fail_to_encode(|sink| sink.put(message.clone()));
    assert!(message.is_unique());
}

#[test]
fn one_sendfile_takes_at_most_a_mebibyte() {
    let mut buffer = ChannelOutboundBuffer::default();
    buffer.put(FileRegion::open(env::current_exe().unwrap()).unwrap().into());
    buffer.flush();
    assert_eq!(buffer.with_next_chunk(|chunk| chunk.len()), 1024 * KIB);
}

#[test]
fn a_buffer_is_shared_from_eight_kibibytes_whether_or_not_the_tail_has_room() {
    for room in [0, 64 * KIB] {
        for (len, shared) in [(8 * KIB - 1, false), (8 * KIB, true), (8 * KIB + 1, true)] {
            let (mut buffer, frame) =
                (ChannelOutboundBuffer::expecting(room), Frame::from(vec![0; len]));
            buffer.put_slice(b"header");
            buffer.put(frame.clone().into());
            let last = buffer.pieces.back().and_then(Piece::as_bytes);
            assert_eq!(last.map(<[u8]>::as_ptr), shared.then_some(frame.as_ptr()), "{len}");
        }
    }
}

#[test]
fn a_full_tail_grows_fourfold_and_a_large_one_is_sealed_instead_of_copied() {
    for (first, second, expected) in [
        (256, 1, (0, KIB)),
        (256, 1000, (0, 2 * KIB)),
        (8 * KIB, 1, (1, 32 * KIB)),
        (128 * KIB, 1, (1, 256 * KIB)),
    ] {
        let mut buffer = ChannelOutboundBuffer::default();
        buffer.put_slice(&vec![0; first]);
        buffer.put_slice(&vec![0; second]);
        assert_eq!((buffer.pieces.len(), tail_capacity(&buffer)), expected, "{first}, {second}");
    }
}

#[test]
fn a_new_tail_fits_what_is_expected_or_what_the_last_batch_copied() {
    let mut buffer = ChannelOutboundBuffer::expecting(64 * KIB);
    buffer.put_slice(&[0; 4 * KIB]);
    assert_eq!(tail_capacity(&buffer), 64 * KIB);
    buffer.put(vec![0; 100 * KIB].into());
    send_all(&mut buffer);
    buffer.put_slice(b"next");
    assert_eq!(tail_capacity(&buffer), 4 * KIB);
}

#[test]
fn a_thread_reuses_drained_queues_but_keeps_no_huge_one_and_only_so_many() {
    let frame = Frame::from(vec![0; SHARED_FROM]);
    let holding = |frames| {
        let mut buffer = ChannelOutboundBuffer::default();
        (0..frames).for_each(|_| buffer.put(frame.clone().into()));
        buffer
    };
    let spares = || SPARE_QUEUES.with_borrow(Vec::len);
    for (frames, kept) in [(1, 0), (IOV_MAX + 1, 0), (IOV_MAX, 1), (2, 1)] {
        send_all(&mut holding(frames));
        assert_eq!(spares(), kept, "after {frames} frames");
    }
    Vec::from_iter((0..=MAX_SPARE_QUEUES).map(|_| holding(2))).iter_mut().for_each(send_all);
    assert_eq!(spares(), MAX_SPARE_QUEUES);
}

#[test]
fn what_an_encoder_puts_can_be_taken_as_one_payload() {
    let (region, content) = sample_file();
    let mut buffer = ChannelOutboundBuffer::default();
    let encoded = buffer.encode(|sink| {
        write!(sink, "{} bytes", content.len());
        sink.put(region);
        sink.put_slice(b"end");
        Ok(())
    });
    encoded.unwrap();
    let mut below = CheckedBuffer::default();
    below.put(buffer.into_payload());
    let header = format!("{} bytes", content.len());
    assert!(below.finish(usize::MAX) == [header.as_bytes(), &content, b"end"].concat());
}
