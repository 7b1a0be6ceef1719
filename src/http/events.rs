//! The [user events](crate::Handler::user_event) that the codecs send.

use super::Response;

/// The [user event](crate::Handler::user_event) that comes in place of `shutdown`, or of a server's
/// `input_closed`, while an exchange is under way. The channel closes when that is over, so a
/// handler that streams without end should stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Draining {
    /// The loop is shutting down.
    Shutdown,
    /// The client has ended its output. It may have gone.
    InputClosed,
}

/// A client's [user event](crate::Handler::user_event) for a 1xx response other than 101, such as
/// `100 Continue`. The request's own response is still to come.
#[derive(Clone, Debug)]
pub struct Interim(pub Response);
