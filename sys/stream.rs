//! Moves bytes through a connected, non-blocking socket. `None` means that a call would block.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};

use bytes::BufMut;
use libc::c_int;
use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags};
use nix::sys::uio;

use super::errno::{nonblocking, sending};

/// Where there is SO_NOSIGPIPE, every socket has it, and MSG_NOSIGNAL may be unknown.
#[cfg(sigpipe = "socket_option")]
pub(super) const NO_SIGPIPE: c_int = 0;
#[cfg(not(sigpipe = "socket_option"))]
pub(super) const NO_SIGPIPE: c_int = libc::MSG_NOSIGNAL;

/// Appends input to `buffer`, which must have room. Zero is the end of the stream.
#[inline(always)]
pub(crate) fn recv(socket: BorrowedFd<'_>, buffer: &mut impl BufMut) -> io::Result<Option<usize>> {
    nonblocking(|| {
        let room = buffer.chunk_mut();
        debug_assert!(room.len() > 0, "a read into no room would pass for the end of the stream");
        // SAFETY: the kernel writes at most `room.len()` bytes, and `room` is ours to write.
        let result =
            unsafe { calls::recv(socket.as_raw_fd(), room.as_mut_ptr().cast(), room.len(), 0) };
        let count = Errno::result(result)?.cast_unsigned();
        // SAFETY: the call has initialised the first `count` bytes of that room.
        unsafe { buffer.advance_mut(count) };
        Ok(count)
    })
}

/// Writes at most `IOV_MAX` slices, in order.
#[inline(always)]
pub(crate) fn write(socket: BorrowedFd<'_>, slices: &[IoSlice<'_>]) -> io::Result<Option<usize>> {
    let fd = socket.as_raw_fd();
    sending(|| match slices {
        [slice] => {
            // SAFETY: the kernel only reads, and no further than the slice goes.
            let result = unsafe { calls::send(fd, slice.as_ptr().cast(), slice.len(), NO_SIGPIPE) };
            Errno::result(result).map(isize::cast_unsigned)
        }
        _ if writev_raises_no_signal() => uio::writev(socket, slices),
        _ => socket::sendmsg::<()>(fd, slices, &[], MsgFlags::from_bits_retain(NO_SIGPIPE), None),
    })
}

fn writev_raises_no_signal() -> bool {
    #[cfg(sigpipe = "thread_mask")]
    return super::sigpipe::is_blocked_for_good();
    #[cfg(not(sigpipe = "thread_mask"))]
    return cfg!(sigpipe = "socket_option");
}

#[cfg(not(raw_syscalls))]
use libc as calls;

/// Goes round the C library's wrappers. In a process with threads those are cancellation points,
/// whose atomics cost about 1% of a request's time.
#[cfg(raw_syscalls)]
mod calls {
    use libc::{SYS_recvfrom, SYS_sendto, c_int, c_long, c_void, syscall};

    const NO_ADDRESS: c_long = 0;

    /// # Safety
    /// As for recv(2).
    #[inline(always)]
    pub(super) unsafe fn recv(fd: c_int, bytes: *mut c_void, len: usize, flags: c_int) -> isize {
        // SAFETY: the caller's promise. Every argument has the width of a register.
        unsafe {
            syscall(SYS_recvfrom, fd as c_long, bytes, len, flags as c_long, NO_ADDRESS, NO_ADDRESS)
                as isize
        }
    }

    /// # Safety
    /// As for send(2).
    #[inline(always)]
    pub(super) unsafe fn send(fd: c_int, bytes: *const c_void, len: usize, flags: c_int) -> isize {
        // SAFETY: the caller's promise. Every argument has the width of a register.
        unsafe {
            syscall(SYS_sendto, fd as c_long, bytes, len, flags as c_long, NO_ADDRESS, NO_ADDRESS)
                as isize
        }
    }
}

/// The bytes in the kernel's send queue, which the peer has yet to acknowledge.
pub(crate) fn unacknowledged(socket: BorrowedFd<'_>, fin_sent: bool) -> io::Result<u64> {
    let counts_fin = cfg!(send_queue = "siocoutq");
    Ok(send_queue(socket)?.saturating_sub((fin_sent && counts_fin).into()))
}

#[cfg(any(send_queue = "siocoutq", send_queue = "fionwrite"))]
fn send_queue(socket: BorrowedFd<'_>) -> nix::Result<u64> {
    // SIOCOUTQ shares TIOCOUTQ's number.
    #[cfg(send_queue = "siocoutq")]
    let request = libc::TIOCOUTQ;
    #[cfg(send_queue = "fionwrite")]
    let request = libc::FIONWRITE;
    let mut len: c_int = 0;
    // SAFETY: either request writes one `int`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), request, &mut len) })?;
    Ok(len.try_into().unwrap_or(0))
}

#[cfg(any(send_queue = "so_nwrite", send_queue = "tcp_info"))]
fn send_queue(socket: BorrowedFd<'_>) -> nix::Result<u64> {
    #[cfg(send_queue = "so_nwrite")]
    let (level, name, len_in) = (libc::SOL_SOCKET, libc::SO_NWRITE, |len: u32| len);
    #[cfg(send_queue = "tcp_info")]
    let (level, name, len_in) =
        (libc::IPPROTO_TCP, libc::TCP_INFO, |info: libc::tcp_info| info.tcpi_so_snd_sb_cc);
    let mut value = std::mem::MaybeUninit::zeroed();
    let mut size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes, into integers for which zero is valid too.
    unsafe {
        Errno::result(libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw mut value).cast(),
            &mut size,
        ))?;
        Ok(len_in(value.assume_init()).into())
    }
}
