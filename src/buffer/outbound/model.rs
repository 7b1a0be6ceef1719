//! The model that the seeded tests and the fuzz target share.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{ChannelOutboundBuffer, Chunk, ENTRY_OVERHEAD, IOV_MAX};
use crate::buffer::{FileRegion, Payload, Sink};
use crate::error::Error;

/// An outbound buffer beside a plain vector. Each method panics if the two disagree.
#[derive(Debug, Default)]
pub struct CheckedBuffer {
    buffer: ChannelOutboundBuffer,
    /// All that was ever queued. The other fields are positions in it.
    stream: Vec<u8>,
    files: Vec<Range<usize>>,
    flushed: usize,
    sent: usize,
}

impl CheckedBuffer {
    /// Queues a copy of `bytes`.
    pub fn put_slice(&mut self, bytes: &[u8]) {
        self.stream.extend(bytes);
        self.buffer.put_slice(bytes);
        self.check();
    }

    /// Queues `payload`.
    pub fn put(&mut self, payload: Payload) {
        self.record(&payload);
        self.buffer.put(payload);
        self.check();
    }

    /// Runs an encoder that fails after it has done `put`.
    pub fn fail_to_encode(&mut self, put: impl FnOnce(&mut Sink<'_>)) {
        let failed = self.buffer.encode(|sink| {
            put(sink);
            Err(Error::other("leaves nothing behind"))
        });
        assert!(failed.is_err());
        self.check();
    }

    /// Lets everything queued so far be sent.
    pub fn flush(&mut self) {
        self.flushed = self.stream.len();
        self.buffer.flush();
        self.check();
    }

    /// Plays one call to a kernel that takes at most `limit` bytes, if anything is flushed.
    pub fn send(&mut self, limit: usize) {
        if self.sent == self.flushed {
            return;
        }
        let offered = self.buffer.with_next_chunk(bytes_of);
        assert!(!offered.is_empty() && self.stream[self.sent..self.flushed].starts_with(&offered));
        let taken = offered.len().min(limit);
        self.sent += taken;
        self.buffer.consume(taken);
        self.check();
    }

    /// Sends all that is left, in calls of at most `limit` bytes. Returns all that was ever sent.
    pub fn finish(mut self, limit: usize) -> Vec<u8> {
        self.flush();
        while self.sent < self.flushed {
            self.send(limit);
        }
        assert_eq!((self.buffer.pending(), self.buffer.memory()), (0, 0));
        self.stream
    }

    fn record(&mut self, payload: &Payload) {
        let start = self.stream.len();
        match payload {
            Payload::Frame(frame) => self.stream.extend(&frame[..]),
            Payload::File(region) => {
                self.stream.extend(read(region, region.len() as usize));
                self.files.push(start..self.stream.len());
            }
            Payload::Parcel(parcel) => self.stream.extend(&parcel.bytes()[..]),
            Payload::Parts(parts) => parts.iter().for_each(|part| self.record(part)),
        }
        assert_eq!(payload.len(), (self.stream.len() - start) as u64);
    }

    fn check(&self) {
        let Self { buffer, stream, files, flushed, sent } = self;
        assert_eq!((buffer.sent(), buffer.written()), (*sent as u64, stream.len() as u64));
        assert_eq!(buffer.has_flushed(), sent < flushed);
        let pending = stream.len() - sent + buffer.pieces.len() * ENTRY_OVERHEAD;
        let in_files: usize =
            files.iter().map(|file| (file.start.max(*sent)..file.end).len()).sum();
        assert_eq!((buffer.pending(), buffer.memory()), (pending as u64, pending - in_files));
        assert!(buffer.reaches(pending as u64) && !buffer.reaches(pending as u64 + 1));
        if *sent == stream.len() {
            let tail_has_block = buffer.tail.filled().credit().is_some();
            assert!(
                !tail_has_block && buffer.pieces.capacity() == 0,
                "it is empty but holds memory"
            );
        }
    }
}

fn bytes_of(chunk: Chunk<'_>) -> Vec<u8> {
    let bytes = match chunk {
        Chunk::Slices(slices) => {
            assert!(slices.len() <= IOV_MAX && slices.iter().all(|slice| !slice.is_empty()));
            slices.iter().map(|slice| &slice[..]).collect::<Vec<_>>().concat()
        }
        Chunk::File(region, len) => read(region, len),
        Chunk::Parcel(parcel) => parcel.bytes().to_vec(),
    };
    assert_eq!(chunk.len(), bytes.len());
    bytes
}

fn read(region: &FileRegion, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    region.file().read_exact_at(&mut bytes, region.offset()).expect("the file has not shrunk");
    bytes
}
