use std::fs::{self, File};
use std::iter;
use std::os::unix::fs::FileExt;

use super::*;
use crate::error::Error;
use crate::random::{Random, for_each_seed};

/// A file with known content, and that content.
fn sample_file() -> (FileRegion, Vec<u8>) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    (FileRegion::new(File::open(path).unwrap()).unwrap(), fs::read(path).unwrap())
}

/// Plays a kernel that takes at most `limit` bytes.
fn send(buffer: &mut ChannelOutboundBuffer, limit: usize) -> Vec<u8> {
    let mut bytes = buffer.with_next_chunk(|chunk| match chunk {
        Chunk::Slices(slices) => {
            assert!(slices.len() <= IOV_MAX && slices.iter().all(|slice| !slice.is_empty()));
            slices.iter().map(|slice| &slice[..]).collect::<Vec<_>>().concat()
        }
        Chunk::File(region, len) => {
            let mut bytes = vec![0; len];
            region.file().read_exact_at(&mut bytes, region.offset()).unwrap();
            bytes
        }
    });
    assert!(!bytes.is_empty());
    bytes.truncate(limit);
    buffer.consume(bytes.len());
    bytes
}

fn drain(buffer: &mut ChannelOutboundBuffer) -> Vec<u8> {
    let sent = iter::from_fn(|| buffer.has_flushed().then(|| send(buffer, usize::MAX)));
    sent.collect::<Vec<_>>().concat()
}

fn random_payload(random: &mut Random, file: &(FileRegion, Vec<u8>)) -> (Payload, Vec<u8>) {
    match random.below(8) {
        0 => {
            let end = random.below(file.1.len());
            let start = random.below(end + 1);
            (file.0.slice(start as u64..end as u64).unwrap().into(), file.1[start..end].to_vec())
        }
        1 => {
            let (parts, bytes): (Vec<_>, Vec<_>) =
                (0..3).map(|_| random_payload(random, file)).unzip();
            (Payload::Parts(parts), bytes.concat())
        }
        _ => {
            let len = random.magnitude(14) as usize;
            let bytes = random.bytes(len);
            (bytes.clone().into(), bytes)
        }
    }
}

#[test]
fn agrees_with_a_vector() {
    let file = sample_file();
    for_each_seed(100, |random| {
        let (mut buffer, mut model, mut flushed) =
            (ChannelOutboundBuffer::default(), Vec::new(), 0);
        for _ in 0..200 {
            let (payload, bytes) = random_payload(random, &file);
            match random.below(6) {
                0 | 1 => {
                    buffer.put(payload);
                    model.extend(bytes);
                }
                2 => {
                    let failed = buffer.encode(|sink| {
                        sink.put_slice(&bytes);
                        sink.put(payload);
                        Err(Error::other("leaves nothing behind"))
                    });
                    assert!(failed.is_err());
                }
                3 => {
                    buffer.flush();
                    flushed = model.len();
                }
                _ if flushed > 0 => {
                    let sent = send(&mut buffer, random.magnitude(17) as usize);
                    assert!(sent == model[..sent.len()] && sent.len() <= flushed);
                    model.drain(..sent.len());
                    flushed -= sent.len();
                }
                _ => {}
            }
            assert_eq!(buffer.has_flushed(), flushed > 0);
            assert_eq!(buffer.written() - buffer.sent(), model.len() as u64);
        }
        buffer.flush();
        assert!(drain(&mut buffer) == model);
        assert_eq!((buffer.pending(), buffer.memory()), (0, 0));
    });
}

#[test]
fn a_short_write_at_any_offset_keeps_the_order() {
    let (region, content) = sample_file();
    let large = vec![b'L'; SHARED_FROM];
    let expected = [b"abc", &b"defgh"[..], &content[2..9], &large, b"end"].concat();
    for limit in 1..=20 {
        let mut buffer = ChannelOutboundBuffer::default();
        ["abc", "", "defgh"].into_iter().for_each(|text| buffer.put(text.into()));
        buffer.put(region.slice(2..9).unwrap().into());
        buffer.put(Payload::from_iter([large.clone(), b"end".to_vec()]));
        buffer.flush();
        let sent = iter::from_fn(|| buffer.has_flushed().then(|| send(&mut buffer, limit)));
        assert!(sent.flatten().eq(expected.iter().copied()));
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
