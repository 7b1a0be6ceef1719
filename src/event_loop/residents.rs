//! What lives on a loop and gets its events: channels, listeners and the user's sources.

use std::any::Any;
use std::os::fd::RawFd;
use std::time::Duration;
use std::{io, mem};

use super::reactor::Descriptor;
use super::{LocalLoop, LoopState, stopwatch};
use crate::error::{Error, ErrorKind, Result, contain};
use crate::slab::Key;
use crate::sys::{Event, Interest};

/// A resident owns its descriptor. The loop takes that out of the poll set before `removed`.
pub(crate) trait Resident: Any {
    fn writable(&mut self, _local: &LocalLoop) {}

    fn readable(&mut self, _local: &LocalLoop) {}

    /// The turn's last phase, for a resident that asked with [`LocalLoop::settle_later`].
    fn settle(&mut self, _local: &LocalLoop) {}

    /// Takes a message from code that has the resident's key but cannot name its type.
    fn receive(&mut self, _address: u64, _message: &mut dyn Any) {}

    /// One of its callbacks has taken this long.
    fn report_blocking(&self, took: Duration) {
        stopwatch::report("a source, a listener or a signal's callback", took);
    }

    /// A graceful shutdown has begun.
    fn shutdown(&mut self, _local: &LocalLoop) {}

    /// The last call. `cause` is `None` if the removal was asked for.
    fn removed(self: Box<Self>, local: &LocalLoop, cause: Option<Error>);
}

/// What a graceful shutdown does about a resident.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OnShutdown {
    /// Tells it before all others, so that no new work comes in.
    StopFirst,
    /// Tells it, and waits until it has left. These are the channels.
    Drain,
    /// Lets it run to the end.
    Ignore,
}

pub(super) struct Slot {
    occupant: Occupant,
    fd: RawFd,
    interest: Interest,
    on_shutdown: OnShutdown,
    unsettled: bool,
}

enum Occupant {
    Present(Box<dyn Resident>),
    /// Out of its slot, so that it can use the rest of the loop.
    Running,
    /// Removed while it runs. It leaves when its callback returns.
    Leaving(Option<Error>),
}

fn cannot_watch(error: io::Error) -> Error {
    Error::io("watch a descriptor", error)
}

impl LocalLoop {
    /// Adds the resident that `build` makes from its key. It counts as running meanwhile.
    pub(crate) fn admit<R: Resident>(
        &self,
        on_shutdown: OnShutdown,
        build: impl FnOnce(Key) -> R,
    ) -> Result<Key> {
        if self.handle().state() >= LoopState::ShutDown {
            return Err(ErrorKind::ShutDown.into());
        }
        let slot = Slot {
            occupant: Occupant::Running,
            fd: -1,
            interest: Interest::NONE,
            on_shutdown,
            unsettled: false,
        };
        let key = self.0.residents.borrow_mut().insert(slot);
        self.counters().channels.add((on_shutdown == OnShutdown::Drain).into());
        let resident = contain(|| build(key)).inspect_err(|_| {
            self.remove(key, None);
            self.vacate(key);
        })?;
        self.put_back(key, Box::new(resident));
        if self.is_shutting_down() {
            self.visit(key, |resident| resident.shutdown(self));
        }
        Ok(key)
    }

    /// Like [`admit`](Self::admit), for the owner of `fd`. If the poller refuses that, the resident
    /// is removed again.
    pub(crate) fn admit_watching<R: Resident>(
        &self,
        fd: RawFd,
        interest: Interest,
        on_shutdown: OnShutdown,
        build: impl FnOnce(Key) -> R,
    ) -> Result<Key> {
        let key = self.admit(on_shutdown, |key| {
            self.attach(key, fd);
            build(key)
        })?;
        self.watch_or_remove(key, interest).map(|()| key)
    }

    /// Calls `action` on the resident, unless it is gone or already running.
    /// A panic removes the resident.
    #[inline(always)]
    pub(crate) fn visit<T>(
        &self,
        key: Key,
        action: impl FnOnce(&mut dyn Resident) -> T,
    ) -> Option<T> {
        let mut resident = self.take_out(key)?;
        let result =
            contain(|| action(&mut *resident)).map_err(|panic| self.remove(key, Some(panic)));
        self.put_back(key, resident);
        result.ok()
    }

    /// Like [`visit`](Self::visit), for a caller that knows what the resident is.
    pub(crate) fn visit_as<R: Resident, T>(
        &self,
        key: Key,
        action: impl FnOnce(&mut R) -> T,
    ) -> Option<T> {
        self.visit(key, |resident| (resident as &mut dyn Any).downcast_mut().map(action))?
    }

    fn take_out(&self, key: Key) -> Option<Box<dyn Resident>> {
        let mut residents = self.0.residents.borrow_mut();
        let occupant = &mut residents.get_mut(key)?.occupant;
        match mem::replace(occupant, Occupant::Running) {
            Occupant::Present(resident) => Some(resident),
            absent => {
                *occupant = absent;
                None
            }
        }
    }

    #[inline(always)]
    fn put_back(&self, key: Key, resident: Box<dyn Resident>) {
        let mut residents = self.0.residents.borrow_mut();
        let occupant = &mut residents[key.index()].occupant;
        let Occupant::Leaving(cause) = occupant else {
            *occupant = Occupant::Present(resident);
            return;
        };
        let cause = cause.take();
        drop(residents);
        self.see_off(key, resident, cause);
    }

    #[inline(never)]
    fn see_off(&self, key: Key, resident: Box<dyn Resident>, cause: Option<Error>) {
        self.vacate(key);
        _ = contain(|| resident.removed(self, cause));
    }

    fn vacate(&self, key: Key) {
        let slot = self.0.residents.borrow_mut().remove(key);
        if slot.is_some_and(|slot| slot.on_shutdown == OnShutdown::Drain) {
            self.counters().channels.subtract(1);
        }
    }

    /// Stops the resident's events at once, and drops it as soon as it is not running.
    pub(crate) fn remove(&self, key: Key, cause: Option<Error>) {
        // Leaving the poll set fails only for a descriptor that is not in it.
        _ = self.set_watched(key, Interest::NONE);
        let mut residents = self.0.residents.borrow_mut();
        let Some(Slot { occupant, .. }) = residents.get_mut(key) else { return };
        if matches!(occupant, Occupant::Leaving(_)) {
            return;
        }
        let previous = mem::replace(occupant, Occupant::Leaving(cause));
        drop(residents);
        if let Occupant::Present(resident) = previous {
            self.put_back(key, resident);
        }
    }

    /// Names the resident's descriptor, once and before it watches for anything.
    pub(crate) fn attach(&self, key: Key, fd: RawFd) {
        self.0.residents.borrow_mut()[key.index()].fd = fd;
    }

    /// Makes a system call only if `interest` is a change.
    pub(crate) fn set_watched(&self, key: Key, interest: Interest) -> Result<()> {
        let mut residents = self.0.residents.borrow_mut();
        let slot =
            residents.get_mut(key).filter(|slot| !matches!(slot.occupant, Occupant::Leaving(_)));
        if let Some(slot) = slot.filter(|slot| slot.interest != interest) {
            let watched =
                self.0.poller.borrow_mut().watch(slot.fd, key.to_bits(), slot.interest, interest);
            watched.map_err(cannot_watch)?;
            slot.interest = interest;
        }
        Ok(())
    }

    /// Like [`set_watched`](Self::set_watched), for a resident that cannot go on if that fails.
    pub(crate) fn watch_or_remove(&self, key: Key, interest: Interest) -> Result<()> {
        self.set_watched(key, interest).inspect_err(|error| self.remove(key, Some(error.clone())))
    }

    /// Has [`Resident::settle`] called once, before the loop sleeps again.
    #[inline]
    pub(crate) fn settle_later(&self, key: Key) {
        let mut residents = self.0.residents.borrow_mut();
        if residents.get_mut(key).is_some_and(|slot| !mem::replace(&mut slot.unsettled, true)) {
            self.0.unsettled.borrow_mut().push(key);
        }
    }

    #[inline(always)]
    pub(super) fn settle(&self, key: Key) {
        if let Some(slot) = self.0.residents.borrow_mut().get_mut(key) {
            slot.unsettled = false;
        }
        self.visit_timed(key, |resident| resident.settle(self));
    }

    /// Writes come first, since they free memory. Returns whether anyone wanted the event.
    #[inline(always)]
    pub(super) fn dispatch(&self, event: Event) -> bool {
        let key = Key::from_bits(event.token);
        if let Some(errno) = event.failure {
            self.remove(key, Some(cannot_watch(io::Error::from_raw_os_error(errno))));
            return true;
        }
        // Asked anew for each callback, because an earlier one may have changed the interest.
        let wanted = || {
            self.0
                .residents
                .borrow()
                .get(key)
                .map_or(Interest::NONE, |slot| slot.interest & event.ready)
        };
        let wrote = wanted().writes() && self.visit_timed(key, |resident| resident.writable(self));
        let read = wanted().reads() && self.visit_timed(key, |resident| resident.readable(self));
        wrote || read
    }

    pub(super) fn announce_shutdown(&self) {
        let mut keys = self.0.residents.borrow().keys();
        keys.sort_by_key(|key| self.0.residents.borrow()[key.index()].on_shutdown);
        for key in keys {
            self.visit(key, |resident| resident.shutdown(self));
        }
    }

    pub(super) fn remove_all(&self, cause: &Error) {
        let keys = self.0.residents.borrow().keys();
        keys.into_iter().for_each(|key| self.remove(key, Some(cause.clone())));
    }

    pub(super) fn rebuild_poller(&self) -> Result<()> {
        if self.0.descriptor == Descriptor::Exposed {
            return Err(Error::invalid(
                "an embedded loop keeps its poller, whose descriptor is in use",
            ));
        }
        self.0
            .poller
            .borrow_mut()
            .rebuild()
            .map_err(|error| Error::io("rebuild the poller", error))?;
        let keys = self.0.residents.borrow().keys();
        let forget =
            |key: Key| (key, mem::take(&mut self.0.residents.borrow_mut()[key.index()].interest));
        let watched: Vec<_> = keys.into_iter().map(forget).collect();
        let failed: Vec<_> = watched
            .into_iter()
            .filter_map(|(key, interest)| Some((key, self.set_watched(key, interest).err()?)))
            .collect();
        failed.into_iter().for_each(|(key, error)| self.remove(key, Some(error)));
        Ok(())
    }
}
