//! Bytes with descriptors attached.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::Frame;
use crate::error::{Error, Result};
use crate::sys::unix::DESCRIPTORS_PER_MESSAGE;

/// Descriptors are scarcer than memory. So a peer that does not read ties up a few hundred at most.
const DESCRIPTOR_WEIGHT: usize = 4096;

/// Bytes that take open descriptors along, through a Unix socket. On any other channel, or through
/// TLS, writing one fails the channel.
///
/// The peer has the descriptors by the time that it reads the first of the bytes: see
/// [`take_descriptor`](crate::ChannelState::take_descriptor). Ours close with the last clone.
/// Until it is sent, each counts 4 KiB towards the watermarks and the cap.
#[derive(Clone, Debug)]
pub struct Parcel(Arc<(Frame, Vec<OwnedFd>)>);

impl Parcel {
    /// Attaches `descriptors` to `bytes`.
    ///
    /// # Errors
    /// Unless there is at least one byte, and from 1 to 253 descriptors.
    pub fn new(
        bytes: impl Into<Frame>,
        descriptors: impl IntoIterator<Item: Into<OwnedFd>>,
    ) -> Result<Self> {
        let (bytes, descriptors) = (bytes.into(), descriptors.into_iter().map(Into::into));
        let descriptors = Vec::from_iter(descriptors);
        if bytes.is_empty() || !(1..=DESCRIPTORS_PER_MESSAGE).contains(&descriptors.len()) {
            return Err(Error::invalid(format!(
                "a parcel needs a byte or more, and from 1 to {DESCRIPTORS_PER_MESSAGE} descriptors"
            )));
        }
        Ok(Self(Arc::new((bytes, descriptors))))
    }

    /// The bytes.
    pub fn bytes(&self) -> &Frame {
        &self.0.0
    }

    /// The descriptors.
    pub fn descriptors(&self) -> &[OwnedFd] {
        &self.0.1
    }

    pub(crate) fn surcharge(&self) -> usize {
        self.descriptors().len() * DESCRIPTOR_WEIGHT
    }
}
