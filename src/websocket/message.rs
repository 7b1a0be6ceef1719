//! What the two ends say to each other.

use crate::Frame;

/// A whole message, or a control frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Text.
    Text(String),
    /// Bytes.
    Binary(Frame),
    /// Up to 125 bytes. One that is received has been answered already.
    Ping(Frame),
    /// Up to 125 bytes.
    Pong(Frame),
    /// The last message. After receiving one, the stage answers it and closes the channel. After
    /// sending one, it goes on reading until the peer's comes.
    Close(Option<Close>),
}

/// Why a connection is being closed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Close {
    /// 1000 to 1003, 1007 to 1014, or 3000 to 4999.
    pub code: u16,
    /// Up to 123 bytes.
    pub reason: String,
}

impl Close {
    /// The connection has done its job.
    pub const NORMAL: u16 = 1000;
    /// The sender is shutting down.
    pub const GOING_AWAY: u16 = 1001;
    /// The receiver has broken the protocol.
    pub const PROTOCOL_ERROR: u16 = 1002;
    /// Text was not UTF-8.
    pub const INVALID_TEXT: u16 = 1007;
    /// A message was against the sender's policy.
    pub const POLICY_VIOLATION: u16 = 1008;
    /// A message was over the sender's limit.
    pub const TOO_BIG: u16 = 1009;
    /// The sender has failed.
    pub const INTERNAL_ERROR: u16 = 1011;

    /// The other codes are reserved, or stand for things that cannot be sent.
    pub(super) fn is_valid(code: u16) -> bool {
        matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Frame> for Message {
    fn from(bytes: Frame) -> Self {
        Self::Binary(bytes)
    }
}

impl crate::Message for Message {
    fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) | Self::Ping(bytes) | Self::Pong(bytes) => bytes.len(),
            Self::Close(close) => close.as_ref().map_or(0, |close| 2 + close.reason.len()),
        }
    }
}
