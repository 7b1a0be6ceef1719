//! Moves bytes through a connected, non-blocking socket. `None` means that a call would block.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytes::BufMut;
use nix::errno::Errno;
use nix::sys::sendfile::sendfile64;
use nix::sys::socket::{self, MsgFlags};
use nix::sys::uio;

use super::errno::nonblocking;
use super::sigpipe;

/// Appends input to `buffer`, which must have room. Zero is the end of the stream.
pub(crate) fn recv(socket: BorrowedFd<'_>, buffer: &mut impl BufMut) -> io::Result<Option<usize>> {
    nonblocking(|| {
        let room = buffer.chunk_mut();
        debug_assert!(room.len() > 0, "a read into no room would pass for the end of the stream");
        // SAFETY: the kernel writes at most `room.len()` bytes, and `room` is ours to write.
        let result =
            unsafe { libc::recv(socket.as_raw_fd(), room.as_mut_ptr().cast(), room.len(), 0) };
        let count = Errno::result(result)?.cast_unsigned();
        // SAFETY: `recv` has initialised the first `count` bytes of that room.
        unsafe { buffer.advance_mut(count) };
        Ok(count)
    })
}

/// Writes at most `IOV_MAX` slices, in order.
pub(crate) fn write(socket: BorrowedFd<'_>, slices: &[IoSlice<'_>]) -> io::Result<Option<usize>> {
    let fd = socket.as_raw_fd();
    nonblocking(|| match slices {
        [slice] => socket::send(fd, slice, MsgFlags::MSG_NOSIGNAL),
        _ if sigpipe::is_blocked_for_good() => uio::writev(socket, slices),
        _ => socket::sendmsg::<()>(fd, slices, &[], MsgFlags::MSG_NOSIGNAL, None),
    })
}

/// Opens a file for `sendfile`. Opening a FIFO the usual way would wait for a writer.
pub(crate) fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Sends up to `len` bytes from `offset`, leaving the file's own position alone.
/// Zero means that the file ends before `offset`.
pub(crate) fn sendfile(
    socket: BorrowedFd<'_>,
    file: BorrowedFd<'_>,
    offset: u64,
    len: usize,
) -> io::Result<Option<usize>> {
    let mut offset = offset.try_into().map_err(|_| Errno::EOVERFLOW)?;
    nonblocking(|| sigpipe::suppressed(|| sendfile64(socket, file, Some(&mut offset), len)))
}

/// The length of the kernel's send queue: what the peer has yet to acknowledge. FIN counts as one.
pub(crate) fn unacknowledged(socket: BorrowedFd<'_>) -> io::Result<u64> {
    let mut len: libc::c_int = 0;
    // SAFETY: SIOCOUTQ, which shares TIOCOUTQ's number, writes one `int`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut len) })?;
    Ok(len.try_into().unwrap_or(0))
}
