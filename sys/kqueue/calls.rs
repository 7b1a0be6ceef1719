//! The two system calls, and nothing more: the tests replace this file by a model.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

pub(super) use libc as abi;

pub(super) struct Queue(OwnedFd);

impl Queue {
    pub(super) fn kqueue() -> nix::Result<Self> {
        // SAFETY: the call takes no arguments, and its descriptor is new, so nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(Errno::result(libc::kqueue())?) };
        // A fork does not inherit a kqueue, but an exec without one would.
        fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        Ok(Self(fd))
    }

    pub(super) fn kevent(
        &self,
        changes: &[libc::kevent],
        events: &mut [libc::kevent],
        timeout: Option<&libc::timespec>,
    ) -> nix::Result<usize> {
        let (fd, timeout) = (self.0.as_raw_fd(), timeout.map_or(ptr::null(), ptr::from_ref));
        // SAFETY: both lists are as long as their counts say, or longer if a cast has cut one.
        let count = unsafe {
            libc::kevent(
                fd,
                changes.as_ptr(),
                changes.len() as _,
                events.as_mut_ptr(),
                events.len() as _,
                timeout,
            )
        };
        Errno::result(count).map(|count| count as usize)
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
