//! The errno policy: `EINTR` is retried, would-block is a value, and all else is an
//! [`io::Error`] with its number intact. `close` is left to `OwnedFd`, which never retries it.

use std::io;

pub(crate) use nix::errno::Errno;

/// The number in an error of the standard library's.
pub(crate) fn of(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}

/// Makes a non-blocking call. `None` means that it would have blocked.
#[inline(always)]
pub(crate) fn nonblocking<T>(mut call: impl FnMut() -> nix::Result<T>) -> io::Result<Option<T>> {
    loop {
        match call() {
            Ok(value) => return Ok(Some(value)),
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// Like [`nonblocking`], for a call that writes to a socket.
#[inline(always)]
pub(crate) fn sending(mut call: impl FnMut() -> nix::Result<usize>) -> io::Result<Option<usize>> {
    nonblocking(|| {
        call().map_err(|errno| match errno {
            // macOS, when the peer closes during the call. With some VPNs a retry never succeeds.
            Errno::EPROTOTYPE => Errno::ECONNRESET,
            // macOS and the BSDs, while the kernel is short of buffers.
            Errno::ENOBUFS => Errno::EAGAIN,
            other => other,
        })
    })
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
