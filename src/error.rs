//! What can go wrong, and whose fault it is.

use std::any::Any;
use std::cell::Cell;
use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The result of this crate's calls and of the callbacks that it makes.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn StdError + Send + Sync>;

/// A failure. Cloning is cheap, so that one cause can reach everyone who waits on it.
///
/// `Debug` prints the same sentence as `Display`, because that is what `main` shows.
#[derive(Clone)]
pub struct Error(Arc<ErrorKind>);

/// What an [`Error`] is about.
#[derive(Debug)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused a call.
    Io {
        /// What was being attempted, if the error does not speak for itself.
        action: Option<String>,
        /// The system's answer, with its errno.
        source: io::Error,
    },
    /// The peer sent a frame over the codec's limit.
    FrameTooLong {
        /// The frame's size in bytes, where its header gave one.
        size: Option<u64>,
        /// The limit in bytes.
        limit: usize,
    },
    /// The peer's input ended inside a frame.
    Truncated,
    /// A TLS peer's input ended without close_notify, so the rest may have been cut off.
    NoCloseNotify,
    /// The peer broke the protocol in some other way.
    Protocol(Cause),
    /// Something did not happen in time.
    TimedOut {
        /// What was awaited.
        waiting_for: &'static str,
        /// How long.
        after: Duration,
    },
    /// A queue or buffer is at its limit.
    Full {
        /// What the limit counts.
        what: &'static str,
        /// The limit.
        limit: usize,
    },
    /// The channel is closed, or closing.
    Closed,
    /// This many bytes of a channel's output were not delivered.
    Unsent(u64),
    /// The event loop has shut down.
    ShutDown,
    /// A promise or an owed reply was dropped without an answer.
    Abandoned,
    /// A setting, an argument or a call is not valid.
    Invalid(String),
    /// A callback panicked, with this message.
    Panicked(String),
    /// The application's own error.
    Other(Cause),
}

/// Who is to blame for an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The other end of the connection, or the network on the way.
    Peer,
    /// The program that uses this crate.
    Application,
    /// This machine, its limits included.
    System,
}

impl Error {
    /// Blames the peer for input that breaks the protocol. For decoders and stages.
    pub fn protocol(cause: impl Into<Cause>) -> Self {
        ErrorKind::Protocol(cause.into()).into()
    }

    /// Wraps an error or message of the application's own.
    pub fn other(cause: impl Into<Cause>) -> Self {
        ErrorKind::Other(cause.into()).into()
    }

    /// Blames the application for a setting, a call or a message to write that is not valid.
    pub fn invalid(why: impl fmt::Display) -> Self {
        ErrorKind::Invalid(why.to_string()).into()
    }

    pub(crate) fn io(action: impl Into<String>, source: io::Error) -> Self {
        ErrorKind::Io { action: Some(action.into()), source }.into()
    }

    /// What happened.
    pub fn kind(&self) -> &ErrorKind {
        &self.0
    }

    /// The operating system's error, if that is what this is.
    pub fn as_io(&self) -> Option<&io::Error> {
        match self.kind() {
            ErrorKind::Io { source, .. } => Some(source),
            _ => None,
        }
    }

    /// Whose fault it was.
    pub fn fault(&self) -> Fault {
        use ErrorKind::*;
        match self.kind() {
            Io { source, .. } if comes_from_peer(source) => Fault::Peer,
            Io { .. } | Full { .. } => Fault::System,
            FrameTooLong { .. } | Truncated | NoCloseNotify | Protocol(_) | TimedOut { .. } => {
                Fault::Peer
            }
            Closed | Unsent(_) | ShutDown | Abandoned | Invalid(_) | Panicked(_) | Other(_) => {
                Fault::Application
            }
        }
    }
}

fn comes_from_peer(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        ConnectionRefused
            | ConnectionReset
            | ConnectionAborted
            | NotConnected
            | BrokenPipe
            | TimedOut
            | HostUnreachable
            | NetworkUnreachable
    )
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Arc::new(kind))
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        ErrorKind::Io { action: None, source }.into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ErrorKind::*;
        match self.kind() {
            Io { action: Some(action), source } => write!(f, "cannot {action}: {source}"),
            Io { action: None, source } => source.fmt(f),
            FrameTooLong { size: Some(size), limit } => {
                write!(f, "the peer sent a frame of {size} bytes, over the limit of {limit}")
            }
            FrameTooLong { size: None, limit } => {
                write!(f, "the peer sent a frame over the limit of {limit} bytes")
            }
            Truncated => f.write_str("the peer's input ended in the middle of a frame"),
            NoCloseNotify => {
                f.write_str("the peer's input may be truncated: TLS's close_notify is missing")
            }
            Protocol(cause) => write!(f, "the peer broke the protocol: {cause}"),
            TimedOut { waiting_for, after } => {
                write!(f, "timed out after {after:?} waiting for {waiting_for}")
            }
            Full { what, limit } => write!(f, "reached the limit of {limit} {what}"),
            Closed => f.write_str("the channel is closed"),
            Unsent(bytes) => write!(f, "the channel has left {bytes} bytes unsent"),
            ShutDown => f.write_str("the event loop has shut down"),
            Abandoned => f.write_str("a promise or reply was dropped without an answer"),
            Invalid(why) => f.write_str(why),
            Panicked(message) => write!(f, "a callback panicked: {message}"),
            Other(cause) => cause.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self.kind() {
            ErrorKind::Io { source, .. } => Some(source),
            ErrorKind::Protocol(cause) | ErrorKind::Other(cause) => Some(&**cause),
            _ => None,
        }
    }
}

/// Runs the user's code, turning a panic into an error, which it also logs.
#[inline]
pub(crate) fn contain<T>(callback: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(callback)).map_err(report_panic)
}

thread_local! {
    static FIRST_PANIC: Cell<Option<Error>> = const { Cell::new(None) };
}

/// The first panic that this thread has contained since the last call. It fails a simulation.
pub(crate) fn take_contained_panic() -> Option<Error> {
    FIRST_PANIC.take()
}

#[cold]
fn report_panic(payload: Box<dyn Any + Send>) -> Error {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    let message = message.or(payload.downcast_ref().copied()).unwrap_or("(no message)");
    tracing::error!(target: "eddyline::panic", panic = ?message, "a callback panicked");
    let error = Error::from(ErrorKind::Panicked(message.to_owned()));
    _ = FIRST_PANIC.try_with(|first| first.set(first.take().or(Some(error.clone()))));
    // A payload can panic in turn when it is dropped.
    _ = contain(|| drop(payload));
    error
}
