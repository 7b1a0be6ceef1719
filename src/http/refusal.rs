//! Why a message is not taken.

use super::StatusCode;
use crate::Error;

/// A breach of the protocol or of a limit, and the status with which a server answers it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub why: &'static str,
}

impl Refusal {
    pub(super) fn malformed(why: &'static str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, why }
    }

    pub(super) fn too_large(why: &'static str) -> Self {
        Self { status: StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, why }
    }

    /// For a message that this side was about to send.
    pub(super) fn of_own_message(self) -> Error {
        Error::invalid(format!("cannot write the message: {}", self.why))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::protocol(refusal.why)
    }
}

impl From<httparse::Error> for Refusal {
    fn from(error: httparse::Error) -> Self {
        use httparse::Error::*;
        Self::malformed(match error {
            TooManyHeaders => return Self::too_large("a head has over 256 fields"),
            HeaderName => "a field's name is malformed, or its line is folded",
            HeaderValue => "a field's value has a control character",
            Version => "the first line does not name HTTP/1.0 or HTTP/1.1",
            NewLine | Status | Token => "the first line is malformed",
        })
    }
}
