//! What can be written through a handle, and how it comes back.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::buffer::{ENTRY_OVERHEAD, FileRegion, Frame, Parcel, Payload};
use crate::error::Error;

/// A message that can be written through a [`Channel`](crate::Channel) or a
/// [`ChannelGroup`](crate::ChannelGroup), and so may wait in a queue before it is encoded.
#[diagnostic::on_unimplemented(
    note = "to write `{Self}` through a handle, implement `Message`, which gives its rough size"
)]
pub trait Message: Send + 'static {
    /// Roughly the bytes that it holds. They count against the channel's limits while it waits.
    fn size(&self) -> usize;
}

pub(super) fn weight(message: &impl Message) -> usize {
    message.size().saturating_add(ENTRY_OVERHEAD)
}

macro_rules! sized_by_len {
    ($($bytes:ty),*) => {$(
        impl Message for $bytes {
            fn size(&self) -> usize {
                self.len()
            }
        }
    )*};
}

sized_by_len!(Frame, Bytes, Vec<u8>, String, &'static [u8], &'static str, Arc<[u8]>, Arc<str>);

impl Message for FileRegion {
    fn size(&self) -> usize {
        0
    }
}

impl Message for Parcel {
    fn size(&self) -> usize {
        self.bytes().len() + self.surcharge()
    }
}

impl Message for Payload {
    fn size(&self) -> usize {
        match self {
            Self::Frame(frame) => frame.size(),
            Self::File(region) => region.size(),
            Self::Parcel(parcel) => parcel.size(),
            Self::Parts(parts) => parts.iter().map(weight).sum(),
        }
    }
}

impl<M: Message + Sync> Message for Arc<M> {
    fn size(&self) -> usize {
        M::size(self)
    }
}

/// A message that a handle did not accept, handed back. The channel is none the worse.
///
/// It does not convert into [`Error`], so that a stray `?` in one channel's handler cannot close
/// that channel because another is slow.
pub struct WriteError<M> {
    /// The message, not written.
    pub message: M,
    /// Why: the channel is full or closed, or its pipeline takes another type now.
    pub error: Error,
}

impl<M> fmt::Display for WriteError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the message was not written: {}", self.error)
    }
}

impl<M> fmt::Debug for WriteError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<M> std::error::Error for WriteError<M> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
