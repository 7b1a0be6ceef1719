//! Wakes a kqueue from any thread: by a user event, or by a pipe where there is none.

#[cfg(not(evfilt_user))]
pub(super) use pipe::Doorbell;
#[cfg(evfilt_user)]
pub(super) use user_event::Doorbell;

impl std::task::Wake for Doorbell {
    fn wake(self: std::sync::Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &std::sync::Arc<Self>) {
        self.ring();
    }
}

#[cfg(evfilt_user)]
mod user_event {
    use std::sync::{Arc, PoisonError, RwLock};

    use crate::sys::kqueue::calls::Queue;
    use crate::sys::kqueue::kevent::{Filter, Kevent, apply_one};

    /// Shares the queue that it was last installed in.
    pub(in crate::sys::kqueue) struct Doorbell(RwLock<Option<Arc<Queue>>>);

    impl Doorbell {
        pub fn new() -> nix::Result<Self> {
            Ok(Self(RwLock::new(None)))
        }

        pub fn install(&self, queue: &Arc<Queue>) -> nix::Result<()> {
            apply_one(queue, Kevent::user_event())?;
            *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(queue));
            Ok(())
        }

        pub fn ring(&self) {
            if let Some(queue) = &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
                // Changing an event that exists allocates nothing, and so cannot fail.
                _ = apply_one(queue, Kevent::trigger());
            }
        }

        /// Whether `event` is this bell's. If so, the bell is silent afterwards.
        pub fn answer(&self, event: &Kevent) -> bool {
            event.filter() == Filter::User
        }
    }
}

#[cfg(not(evfilt_user))]
mod pipe {
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::sync::Arc;

    use nix::fcntl::OFlag;
    use nix::unistd::{pipe2, read, write};

    use crate::sys::errno::nonblocking;
    use crate::sys::kqueue::calls::Queue;
    use crate::sys::kqueue::kevent::{Filter, Kevent, apply_one};

    /// Owns both ends, so that a late ring cannot raise SIGPIPE.
    pub(in crate::sys::kqueue) struct Doorbell {
        reader: OwnedFd,
        writer: OwnedFd,
    }

    impl Doorbell {
        pub fn new() -> nix::Result<Self> {
            let (reader, writer) = pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
            Ok(Self { reader, writer })
        }

        pub fn install(&self, queue: &Arc<Queue>) -> nix::Result<()> {
            apply_one(queue, Kevent::add(self.ident(), Filter::Read))
        }

        pub fn ring(&self) {
            // A pipe that is full is ringing already.
            _ = nonblocking(|| write(&self.writer, &[0]));
        }

        /// Whether `event` is this bell's. If so, the bell is silent afterwards.
        pub fn answer(&self, event: &Kevent) -> bool {
            let (is_mine, mut rings) =
                (event.filter() == Filter::Read && event.ident() == self.ident(), [0; 512]);
            while is_mine && read(&self.reader, &mut rings) == Ok(rings.len()) {}
            is_mine
        }

        fn ident(&self) -> usize {
            self.reader.as_raw_fd() as usize
        }
    }
}
