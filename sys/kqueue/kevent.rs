//! `struct kevent`, whose field types differ from system to system, behind one shape.

use std::time::Duration;

use nix::errno::Errno;
use nix::sys::time::TimeSpec;

use super::calls::{Queue, abi};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Filter {
    Read,
    Write,
    Timer,
    #[cfg(evfilt_user)]
    User,
}

/// A change or an event. `udata` is never used: it is too narrow for a token on 32-bit systems.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Kevent(abi::kevent);

// SAFETY: the only pointer in it is `udata`, which stays null.
unsafe impl Send for Kevent {}

impl Kevent {
    // SAFETY: the struct is integers and a pointer.
    pub(super) const BLANK: Self = unsafe { std::mem::zeroed() };

    fn new(ident: usize, filter: Filter) -> Self {
        let mut change = Self::BLANK;
        change.0.ident = ident;
        change.0.filter = match filter {
            Filter::Read => abi::EVFILT_READ,
            Filter::Write => abi::EVFILT_WRITE,
            Filter::Timer => abi::EVFILT_TIMER,
            #[cfg(evfilt_user)]
            Filter::User => abi::EVFILT_USER,
        };
        // With a receipt for each change, one failure neither stops the rest nor takes an event.
        change.0.flags = abi::EV_RECEIPT;
        change
    }

    pub(super) fn add(ident: usize, filter: Filter) -> Self {
        let mut change = Self::new(ident, filter);
        change.0.flags |= abi::EV_ADD;
        change
    }

    pub(super) fn delete(ident: usize, filter: Filter) -> Self {
        let mut change = Self::new(ident, filter);
        change.0.flags |= abi::EV_DELETE;
        change
    }

    /// A timer that fires once, no sooner than `delay`, which has to be under 35 minutes.
    pub(super) fn timer(delay: Duration) -> Self {
        #[cfg(fine_kqueue_timers)]
        let (unit, nanos_per_unit) = (abi::NOTE_USECONDS, 1_000);
        #[cfg(not(fine_kqueue_timers))]
        let (unit, nanos_per_unit) = (0, 1_000_000);
        let mut change = Self::add(0, Filter::Timer);
        change.0.flags |= abi::EV_ONESHOT;
        change.0.fflags = unit;
        change.0.data = delay.as_nanos().div_ceil(nanos_per_unit).max(1) as _;
        change
    }

    /// A user event that falls silent once it has been reported.
    #[cfg(evfilt_user)]
    pub(super) fn user_event() -> Self {
        let mut change = Self::add(0, Filter::User);
        change.0.flags |= abi::EV_CLEAR;
        change
    }

    /// Has no EV_CLEAR: the event keeps its own, and in a change that flag undoes the trigger.
    #[cfg(evfilt_user)]
    pub(super) fn trigger() -> Self {
        let mut change = Self::new(0, Filter::User);
        change.0.fflags = abi::NOTE_TRIGGER;
        change
    }

    pub(super) fn ident(&self) -> usize {
        self.0.ident
    }

    pub(super) fn filter(&self) -> Filter {
        match self.0.filter {
            abi::EVFILT_READ => Filter::Read,
            abi::EVFILT_WRITE => Filter::Write,
            #[cfg(evfilt_user)]
            abi::EVFILT_USER => Filter::User,
            _ => Filter::Timer,
        }
    }

    /// What a receipt says.
    pub(super) fn outcome(&self) -> nix::Result<()> {
        let failed = self.0.flags & abi::EV_ERROR != 0 && self.0.data != 0;
        if failed { Err(Errno::from_raw(self.0.data as _)) } else { Ok(()) }
    }
}

/// Applies `changes` and returns their receipts, for which `receipts` must have room.
pub(super) fn apply<'a>(
    queue: &Queue,
    changes: &[Kevent],
    receipts: &'a mut [Kevent],
) -> nix::Result<&'a [Kevent]> {
    // Any more room could be filled with events, and a user event is reported only once.
    match call(queue, changes, &mut receipts[..changes.len()], Some(Duration::ZERO)) {
        // kqueue(2): an interrupted call has applied all its changes.
        Err(Errno::EINTR) => Ok(&[]),
        result => result,
    }
}

pub(super) fn apply_one(queue: &Queue, change: Kevent) -> nix::Result<()> {
    apply(queue, &[change], &mut [Kevent::BLANK])?.iter().try_for_each(Kevent::outcome)
}

pub(super) fn call<'a>(
    queue: &Queue,
    changes: &[Kevent],
    events: &'a mut [Kevent],
    timeout: Option<Duration>,
) -> nix::Result<&'a [Kevent]> {
    // SAFETY: `Kevent` is a transparent wrapper, and the casts keep the lifetimes.
    let (raw_changes, raw_events) = unsafe {
        (
            &*(changes as *const [Kevent] as *const [abi::kevent]),
            &mut *(events as *mut [Kevent] as *mut [abi::kevent]),
        )
    };
    let count = queue.kevent(
        raw_changes,
        raw_events,
        timeout.map(TimeSpec::from).as_ref().map(AsRef::as_ref),
    )?;
    Ok(&events[..count])
}
