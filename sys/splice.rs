//! Moves bytes from socket to socket without copying them, where the system can.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::errno::{nonblocking, sending};

/// Holds bytes on their way, as references to the kernel's own pages.
pub(crate) struct Pipe {
    outlet: File,
    inlet: OwnedFd,
}

impl Pipe {
    /// Asks for room for `capacity` bytes, and may get less.
    pub(crate) fn new(capacity: usize) -> io::Result<Self> {
        let (outlet, inlet) = calls::pipe(capacity)?;
        Ok(Self { outlet: outlet.into(), inlet })
    }

    /// Takes up to `len` bytes of input. Zero or `None` may also mean that urgent data is in the
    /// way, which only an ordinary read gets past.
    pub(crate) fn fill(&self, socket: BorrowedFd<'_>, len: usize) -> io::Result<Option<usize>> {
        nonblocking(|| calls::splice(socket, self.inlet.as_fd(), len))
    }

    /// Sends up to `len` of its bytes.
    pub(crate) fn send(&self, socket: BorrowedFd<'_>, len: usize) -> io::Result<Option<usize>> {
        sending(|| calls::splice(self.outlet.as_fd(), socket, len))
    }

    /// Copies out `len` bytes that it holds.
    pub(crate) fn take(&self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        (&self.outlet).take(len as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(splice)]
mod calls {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use nix::fcntl::{self, FcntlArg, OFlag, SpliceFFlags};

    pub(super) fn pipe(capacity: usize) -> nix::Result<(OwnedFd, OwnedFd)> {
        let ends = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        // Refused to a user who has many large pipes already.
        _ = fcntl::fcntl(&ends.1, FcntlArg::F_SETPIPE_SZ(capacity as i32));
        Ok(ends)
    }

    pub(super) fn splice(
        from: BorrowedFd<'_>,
        to: BorrowedFd<'_>,
        len: usize,
    ) -> nix::Result<usize> {
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        crate::sys::sigpipe::suppressed(|| fcntl::splice(from, None, to, None, len, flags))
    }
}

#[cfg(not(splice))]
mod calls {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use nix::errno::Errno;

    pub(super) fn pipe(_: usize) -> nix::Result<(OwnedFd, OwnedFd)> {
        Err(Errno::ENOSYS)
    }

    pub(super) fn splice(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: usize) -> nix::Result<usize> {
        Err(Errno::ENOSYS)
    }
}
