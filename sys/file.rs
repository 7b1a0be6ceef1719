//! Opens and locks files, and sends them to a non-blocking socket.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;

use super::errno::{nonblocking, sending};
use super::stream;

/// What the kernel does not take of a chunk has to be read again, so chunks are small.
const CHUNK: usize = 64 * 1024;

/// Opens a file to be sent. Opening a FIFO the usual way would wait for a writer.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Takes an exclusive, advisory lock until `file` is closed. False means that another has it.
pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
    // SAFETY: the call takes no pointers.
    let lock = || unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    Ok(nonblocking(|| Errno::result(lock()))?.is_some())
}

/// Sends up to `len` bytes from `offset`, leaving the file's own position alone.
/// Zero means that the file ends before `offset`, and `None` that the socket is full.
pub(crate) fn send(
    socket: BorrowedFd<'_>,
    file: &File,
    offset: u64,
    len: usize,
) -> io::Result<Option<usize>> {
    assert!(len > 0, "to macOS and FreeBSD, zero means the whole file");
    let start = offset.try_into().map_err(|_| Errno::EOVERFLOW)?;
    match sending(|| count_partial(sendfile(socket, file.as_fd(), start, len))) {
        Err(error) if is_unsupported(&error) => copy(socket, file, offset, len.min(CHUNK)),
        result => result,
    }
}

/// macOS and FreeBSD report a partial send as an error with a count. After an error that is tried
/// again, those bytes must not be sent twice.
fn count_partial((result, sent): (nix::Result<()>, i64)) -> nix::Result<usize> {
    match (result, sent) {
        (Ok(()), _) | (Err(Errno::EAGAIN | Errno::EINTR | Errno::ENOBUFS), 1..) => {
            Ok(sent as usize)
        }
        (Err(errno), _) => Err(errno),
    }
}

/// Whether the system, or the file's file system, cannot do a `sendfile`.
fn is_unsupported(error: &io::Error) -> bool {
    error
        .raw_os_error()
        .is_some_and(|errno| [libc::ENOSYS, libc::EINVAL, libc::EOPNOTSUPP].contains(&errno))
}

fn copy(socket: BorrowedFd<'_>, file: &File, offset: u64, len: usize) -> io::Result<Option<usize>> {
    let mut chunk = vec![0; len];
    match file.read_at(&mut chunk, offset) {
        Ok(0) => Ok(Some(0)),
        Ok(count) => stream::write(socket, &[IoSlice::new(&chunk[..count])]),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(sendfile = "linux")]
fn sendfile(
    socket: BorrowedFd<'_>,
    file: BorrowedFd<'_>,
    mut offset: i64,
    len: usize,
) -> (nix::Result<()>, i64) {
    let result = super::sigpipe::suppressed(|| {
        nix::sys::sendfile::sendfile64(socket, file, Some(&mut offset), len)
    });
    (result.map(drop), result.unwrap_or(0) as i64)
}

#[cfg(sendfile = "apple")]
fn sendfile(
    socket: BorrowedFd<'_>,
    file: BorrowedFd<'_>,
    offset: i64,
    len: usize,
) -> (nix::Result<()>, i64) {
    nix::sys::sendfile::sendfile(file, socket, offset, Some(len as i64), None, None)
}

#[cfg(sendfile = "freebsd")]
fn sendfile(
    socket: BorrowedFd<'_>,
    file: BorrowedFd<'_>,
    offset: i64,
    len: usize,
) -> (nix::Result<()>, i64) {
    use nix::sys::sendfile::{SfFlags, sendfile};
    sendfile(file, socket, offset, Some(len), None, None, SfFlags::empty(), 0)
}

#[cfg(sendfile = "none")]
fn sendfile(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: i64, _: usize) -> (nix::Result<()>, i64) {
    (Err(Errno::ENOSYS), 0)
}

#[cfg(test)]
mod tests {
    use Errno::*;

    use super::*;

    fn outcome_of(calls: &[(nix::Result<()>, i64)]) -> Result<Option<usize>, Option<i32>> {
        let mut calls = calls.iter();
        let outcome = sending(|| count_partial(*calls.next().expect("it tried again")));
        assert_eq!(calls.len(), 0, "it gave up early");
        outcome.map_err(|error| error.raw_os_error())
    }

    #[test]
    fn bytes_that_come_with_a_passing_error_are_counted_and_not_sent_twice() {
        assert_eq!(outcome_of(&[(Err(EAGAIN), 7)]), Ok(Some(7)));
        assert_eq!(outcome_of(&[(Err(EINTR), 7)]), Ok(Some(7)));
        assert_eq!(outcome_of(&[(Err(ENOBUFS), 7)]), Ok(Some(7)));
        assert_eq!(outcome_of(&[(Err(EINTR), 0), (Ok(()), 9)]), Ok(Some(9)));
        assert_eq!(outcome_of(&[(Err(EAGAIN), 0)]), Ok(None));
        assert_eq!(outcome_of(&[(Ok(()), 0)]), Ok(Some(0)));
        assert_eq!(outcome_of(&[(Err(EPIPE), 9)]), Err(Some(libc::EPIPE)));
    }

    #[test]
    fn eprototype_is_a_reset_and_enobufs_passes() {
        assert_eq!(outcome_of(&[(Err(EPROTOTYPE), 0)]), Err(Some(libc::ECONNRESET)));
        assert_eq!(outcome_of(&[(Err(ENOBUFS), 0)]), Ok(None));
    }
}
