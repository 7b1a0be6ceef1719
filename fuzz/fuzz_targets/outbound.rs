//! Any operations on a channel's outbound buffer, against a plain vector: the bytes that are sent,
//! and the counts behind the watermarks and the cap.

#![no_main]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use eddyline::internals::CheckedBuffer;
use eddyline::{FileRegion, Frame, Payload};
use libfuzzer_sys::fuzz_target;

/// The length from which the buffer shares a frame instead of copying it.
const SHARED_FROM: usize = 8 * 1024;

/// Bytes with no period, so that a misplaced one shows.
static NOISE: LazyLock<Frame> = LazyLock::new(|| {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    Vec::from_iter((0..2 << 16).map(|position| hasher.hash_one(position) as u8)).into()
});

static FILE: LazyLock<FileRegion> = LazyLock::new(|| {
    FileRegion::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock")).expect("it is checked in")
});

#[derive(Arbitrary, Debug)]
enum Operation {
    Write(Write),
    FailToEncode(Vec<Write>),
    Flush,
    SendSome(Len),
    SendChunk,
}

#[derive(Arbitrary, Debug)]
enum Write {
    Copy(Bytes),
    Put(Message),
}

#[derive(Arbitrary, Debug)]
enum Message {
    Frame(Bytes),
    File { start: u8, len: u8 },
    Parts(Vec<Message>),
}

#[derive(Arbitrary, Debug)]
struct Bytes {
    start: u8,
    len: Len,
}

#[derive(Arbitrary, Debug)]
enum Len {
    Short(u8),
    AroundSharing(i8),
    Any(u16),
}

impl Len {
    fn get(self) -> usize {
        match self {
            Self::Short(len) => len.into(),
            Self::AroundSharing(offset) => SHARED_FROM.saturating_add_signed(offset.into()),
            Self::Any(len) => len.into(),
        }
    }
}

impl Bytes {
    fn frame(self) -> Frame {
        let mut noise = NOISE.clone();
        noise.advance(self.start.into());
        noise.split_to(self.len.get())
    }
}

impl Message {
    fn payload(self) -> Payload {
        match self {
            Self::Frame(bytes) => bytes.frame().into(),
            Self::File { start, len } => {
                let range = start.into()..u64::from(start) + u64::from(len);
                FILE.slice(range).expect("the file has 510 bytes or more").into()
            }
            Self::Parts(parts) => parts.into_iter().map(Self::payload).collect(),
        }
    }
}

fuzz_target!(|operations: Vec<Operation>| {
    let mut buffer = CheckedBuffer::default();
    for operation in operations {
        match operation {
            Operation::Write(Write::Copy(bytes)) => buffer.put_slice(&bytes.frame()),
            Operation::Write(Write::Put(message)) => buffer.put(message.payload()),
            Operation::FailToEncode(writes) => buffer.fail_to_encode(|sink| {
                writes.into_iter().for_each(|write| match write {
                    Write::Copy(bytes) => sink.put_slice(&bytes.frame()),
                    Write::Put(message) => sink.put(message.payload()),
                })
            }),
            Operation::Flush => buffer.flush(),
            Operation::SendSome(limit) => buffer.send(limit.get()),
            Operation::SendChunk => buffer.send(usize::MAX),
        }
    }
    buffer.finish(usize::MAX);
});
