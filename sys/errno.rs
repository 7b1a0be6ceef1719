//! The errno policy: `EINTR` is retried, would-block is a value, and all else is an
//! [`io::Error`] with its number intact. `close` is left to `OwnedFd`, which never retries it.

use std::io;

use nix::errno::Errno;

/// Makes a non-blocking call. `None` means that it would have blocked.
#[inline(always)]
pub(super) fn nonblocking<T>(mut call: impl FnMut() -> nix::Result<T>) -> io::Result<Option<T>> {
    loop {
        match call() {
            Ok(value) => return Ok(Some(value)),
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// Whether a failed `accept` concerns only the connection at the head of the backlog.
///
/// Linux hands that connection's pending network error to `accept`; see accept(2).
pub(crate) fn costs_one_connection(error: &io::Error) -> bool {
    use Errno::*;
    matches!(
        error.raw_os_error().map(Errno::from_raw),
        Some(
            ECONNABORTED
                | ECONNRESET
                | EPROTO
                | ENOPROTOOPT
                | ENETDOWN
                | ENETUNREACH
                | EHOSTDOWN
                | EHOSTUNREACH
                | ETIMEDOUT
        )
    )
}
