use std::fs::{self, File};

use bytes::Bytes;

use super::model::CheckedBuffer;
use super::*;
use crate::random::{Random, for_each_seed};

/// A file with known content, and that content.
fn sample_file() -> (FileRegion, Vec<u8>) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    (FileRegion::new(File::open(path).unwrap()).unwrap(), fs::read(path).unwrap())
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
