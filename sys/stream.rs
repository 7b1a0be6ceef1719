//! Moves bytes through a connected, non-blocking socket. `None` means that a call would block.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytes::BufMut;
use libc::{c_int, c_long};
use nix::errno::Errno;
use nix::sys::sendfile::sendfile64;
use nix::sys::socket::{self, MsgFlags};
use nix::sys::uio;

use super::errno::nonblocking;
use super::sigpipe;

// `recv` and `send` go round the C library's wrappers. In a process with threads those are
// cancellation points, whose atomics cost over 1% of a request's time.

/// Appends input to `buffer`, which must have room. Zero is the end of the stream.
#[inline(always)]
pub(crate) fn recv(socket: BorrowedFd<'_>, buffer: &mut impl BufMut) -> io::Result<Option<usize>> {
    nonblocking(|| {
        let room = buffer.chunk_mut();
        debug_assert!(room.len() > 0, "a read into no room would pass for the end of the stream");
        // SAFETY: the kernel writes at most `room.len()` bytes, and `room` is ours to write.
        let count =
            unsafe { transfer(libc::SYS_recvfrom, socket, room.as_mut_ptr(), room.len(), 0) }?;
        // SAFETY: the call has initialised the first `count` bytes of that room.
        unsafe { buffer.advance_mut(count) };
        Ok(count)
    })
}

/// Writes at most `IOV_MAX` slices, in order.
#[inline(always)]
pub(crate) fn write(socket: BorrowedFd<'_>, slices: &[IoSlice<'_>]) -> io::Result<Option<usize>> {
    nonblocking(|| match slices {
        // SAFETY: the kernel only reads, and no further than the slice goes.
        [slice] => unsafe {
            transfer(libc::SYS_sendto, socket, slice.as_ptr(), slice.len(), libc::MSG_NOSIGNAL)
        },
        _ if sigpipe::is_blocked_for_good() => uio::writev(socket, slices),
        _ => socket::sendmsg::<()>(socket.as_raw_fd(), slices, &[], MsgFlags::MSG_NOSIGNAL, None),
    })
}

/// # Safety
/// `call` is `sendto` or `recvfrom`, and may access `len` bytes at `bytes` accordingly.
#[inline(always)]
unsafe fn transfer(
    call: c_long,
    socket: BorrowedFd<'_>,
    bytes: *const u8,
    len: usize,
    flags: c_int,
) -> nix::Result<usize> {
    let (fd, flags, no_address) = (c_long::from(socket.as_raw_fd()), c_long::from(flags), 0_usize);
    // SAFETY: the caller's promise. Every argument has the width of a register.
    let result = unsafe { libc::syscall(call, fd, bytes, len, flags, no_address, no_address) };
    Errno::result(result).map(|count| count as usize)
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
    let mut len: c_int = 0;
    // SAFETY: SIOCOUTQ, which shares TIOCOUTQ's number, writes one `int`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut len) })?;
    Ok(len.try_into().unwrap_or(0))
}
