//! What can be written to a socket.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{Frame, Parcel};
use crate::error::{Error, Result};
use crate::sys;

/// Output in the form that the bottom of a pipeline takes.
///
/// Frames, `Bytes`, vectors, strings, [`FileRegion`]s and [`Parcel`]s all convert into it, so a
/// handler can have any of them as its `Out`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Payload {
    /// Bytes in memory.
    Frame(Frame),
    /// Part of a file.
    File(FileRegion),
    /// Bytes with descriptors.
    Parcel(Parcel),
    /// One message made of several payloads, which are not joined to be sent.
    Parts(Vec<Payload>),
}

impl Payload {
    /// The number of bytes that the peer will receive.
    #[inline]
    pub fn len(&self) -> u64 {
        match self {
            Self::Frame(frame) => frame.len() as u64,
            Self::File(region) => region.len(),
            Self::Parcel(parcel) => parcel.bytes().len() as u64,
            Self::Parts(parts) => total_len(parts),
        }
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Keeps the recursion out of `len`, so that `len` can be inlined.
#[inline(never)]
fn total_len(parts: &[Payload]) -> u64 {
    parts.iter().map(Payload::len).sum()
}

impl<T: Into<Frame>> From<T> for Payload {
    #[inline]
    fn from(bytes: T) -> Self {
        Self::Frame(bytes.into())
    }
}

impl From<FileRegion> for Payload {
    fn from(region: FileRegion) -> Self {
        Self::File(region)
    }
}

impl From<Parcel> for Payload {
    fn from(parcel: Parcel) -> Self {
        Self::Parcel(parcel)
    }
}

impl<T: Into<Self>> FromIterator<T> for Payload {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        Self::Parts(parts.into_iter().map(Into::into).collect())
    }
}

/// A range of a file, which is sent by `sendfile`, or read in chunks where that is missing.
///
/// Clones share the descriptor and do not disturb each other or the file's position. The kernel
/// reads the file as it sends, so the peer sees changes made meanwhile, and a file that shrinks
/// fails the channel.
#[derive(Clone, Debug)]
pub struct FileRegion {
    file: Arc<File>,
    range: Range<u64>,
}

impl FileRegion {
    /// All of `file`, at its present length.
    ///
    /// # Errors
    /// If it is not a regular file.
    pub fn new(file: impl Into<Arc<File>>) -> Result<Self> {
        let file = file.into();
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Error::invalid("only a regular file can be sent as a file region"));
        }
        Ok(Self { file, range: 0..metadata.len() })
    }

    /// All of the file at `path`.
    ///
    /// # Errors
    /// If it cannot be opened or is not a regular file. A FIFO is refused without blocking.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::new(
            sys::file::open(path).map_err(|error| Error::io(format!("open {path:?}"), error))?,
        )
    }

    /// Part of this region, counted from its start.
    ///
    /// # Errors
    /// If `range` is not inside the region.
    pub fn slice(&self, range: Range<u64>) -> Result<Self> {
        let (start, len) = (self.range.start, self.len());
        if range.start > range.end || range.end > len {
            return Err(Error::invalid(format!("{range:?} is not inside a region of {len} bytes")));
        }
        Ok(Self { file: Arc::clone(&self.file), range: start + range.start..start + range.end })
    }

    /// The file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where in the file the region starts.
    pub fn offset(&self) -> u64 {
        self.range.start
    }

    /// The region's length in bytes.
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether the region has no bytes.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    pub(super) fn first(&self, most: u64) -> Self {
        let range = self.range.start..self.range.start + most.min(self.len());
        Self { file: Arc::clone(&self.file), range }
    }

    pub(super) fn advance(&mut self, len: u64) {
        self.range.start += len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region() -> FileRegion {
        FileRegion::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap()
    }

    #[test]
    fn a_slice_counts_from_the_start_of_its_region_and_stays_inside_it() {
        let outer = region().slice(10..20).unwrap();
        let place = |start, end| outer.slice(start..end).ok().map(|it| (it.offset(), it.len()));
        assert_eq!(place(3, 7), Some((13, 4)));
        assert_eq!(place(10, 10), Some((20, 0)));
        assert_eq!((place(0, 11), place(4, 3)), (None, None));
    }

    #[test]
    fn a_payload_is_empty_only_if_all_its_parts_are() {
        let (nothing, byte) = (region().slice(5..5).unwrap(), region().slice(5..6).unwrap());
        assert!(nothing.is_empty() && !byte.is_empty());
        assert!(Payload::from_iter([Payload::from(""), nothing.into()]).is_empty());
        assert!(!Payload::from_iter([Payload::from(""), byte.into()]).is_empty());
    }
}
