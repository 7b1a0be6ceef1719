//! The model's filters.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::stat::{FileStat, fstat};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::abi::*;

const IS_RICH: bool = cfg!(evfilt_user);
const POLLRDHUP: PollFlags = PollFlags::from_bits_retain(libc::POLLRDHUP);

pub(super) struct Knotes {
    /// One that has been reported goes to the back, so that all get their turn.
    all: Vec<Knote>,
    /// Expires when the next timer is due.
    alarm: TimerFd,
    /// Readable while a user event is triggered.
    triggered: EventFd,
}

struct Knote {
    /// As it was added. Later changes do not alter its flags.
    added: kevent,
    condition: Condition,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    /// Of the file with this device and inode.
    Readiness(u64, u64),
    DueAt(Instant),
    Triggered,
    Untriggered,
}

fn descriptor<'a>(ident: usize) -> BorrowedFd<'a> {
    // SAFETY: it only goes to system calls, which refuse it if it is closed.
    unsafe { BorrowedFd::borrow_raw(ident as i32) }
}

fn readiness_of(file: FileStat) -> Condition {
    Condition::Readiness(file.st_dev, file.st_ino)
}

fn poll_once(ident: usize, flags: PollFlags) -> PollFlags {
    let mut polled = [libc::pollfd { fd: ident as i32, events: flags.bits(), revents: 0 }];
    // SAFETY: the list has one entry. nix's `poll` hides POLLRDHUP.
    unsafe { libc::poll(polled.as_mut_ptr(), 1, 0) };
    PollFlags::from_bits_retain(polled[0].revents)
}

impl Knote {
    fn new(change: &kevent) -> nix::Result<Self> {
        let condition = match change.filter {
            EVFILT_READ | EVFILT_WRITE => {
                assert_eq!(
                    change.flags & EV_CLEAR,
                    0,
                    "the model has no edge-triggered descriptors"
                );
                let file = fstat(descriptor(change.ident))?;
                match (change.filter, file.st_mode & libc::S_IFMT) {
                    (_, libc::S_IFREG | libc::S_IFDIR) => return Err(Errno::EINVAL),
                    (EVFILT_WRITE, libc::S_IFIFO)
                        if poll_once(change.ident, PollFlags::empty())
                            .contains(PollFlags::POLLERR) =>
                    {
                        return Err(Errno::EPIPE);
                    }
                    _ => readiness_of(file),
                }
            }
            EVFILT_TIMER => {
                assert_ne!(change.flags & EV_ONESHOT, 0, "the model has no periodic timers");
                // Some systems take no zero, and on some `data` has 32 bits.
                let count = u32::try_from(change.data)
                    .ok()
                    .filter(|count| (1..=i32::MAX as u32).contains(count));
                let unit = match change.fflags {
                    0 => Duration::from_millis(1),
                    NOTE_USECONDS if IS_RICH => Duration::from_micros(1),
                    _ => return Err(Errno::EINVAL),
                };
                Condition::DueAt(Instant::now() + unit * count.ok_or(Errno::EINVAL)?)
            }
            EVFILT_USER if IS_RICH => Condition::Untriggered,
            _ => return Err(Errno::EINVAL),
        };
        Ok(Self { added: *change, condition })
    }

    /// Closing a descriptor removes its knotes. The model finds out by looking.
    fn is_closed(&self) -> bool {
        matches!(self.condition, Condition::Readiness(..))
            && fstat(descriptor(self.added.ident)).map(readiness_of) != Ok(self.condition)
    }

    fn event(&self) -> Option<kevent> {
        let (wanted, ended) = match (self.condition, self.added.filter) {
            (Condition::Untriggered, _) => return None,
            (Condition::Triggered, _) => return Some(self.added),
            (Condition::DueAt(time), _) => {
                return (time <= Instant::now()).then_some(kevent { data: 1, ..self.added });
            }
            (_, EVFILT_READ) => {
                (PollFlags::POLLIN, POLLRDHUP | PollFlags::POLLHUP | PollFlags::POLLERR)
            }
            _ => (PollFlags::POLLOUT, PollFlags::POLLHUP | PollFlags::POLLERR),
        };
        let found = poll_once(self.added.ident, wanted | ended);
        // EV_EOF comes as soon as the peer has finished, whatever is still to be read.
        let flags = self.added.flags | if found.intersects(ended) { EV_EOF } else { 0 };
        found.intersects(wanted | ended).then_some(kevent {
            flags,
            data: found.contains(wanted).into(),
            ..self.added
        })
    }
}

impl Knotes {
    pub(super) fn new(mirror: &Epoll) -> nix::Result<Self> {
        let alarm = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        mirror.add(&alarm, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        let triggered = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        mirror.add(&triggered, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        Ok(Self { all: Vec::new(), alarm, triggered })
    }

    pub(super) fn apply(&mut self, mirror: &Epoll, change: &kevent) -> nix::Result<()> {
        if change.flags & !(EV_ADD | EV_DELETE | EV_ONESHOT | EV_CLEAR | EV_RECEIPT) != 0 {
            return Err(Errno::EINVAL);
        }
        let is_for_descriptor = matches!(change.filter, EVFILT_READ | EVFILT_WRITE);
        if is_for_descriptor {
            self.all.retain(|knote| knote.added.ident != change.ident || !knote.is_closed());
            fstat(descriptor(change.ident))?;
        }
        let known = self.all.iter().position(|knote| {
            (knote.added.ident, knote.added.filter) == (change.ident, change.filter)
        });
        match known {
            None if change.flags & EV_ADD == 0 => return Err(Errno::ENOENT),
            None => self.all.push(Knote::new(change)?),
            Some(index) if change.flags & EV_DELETE != 0 => _ = self.all.remove(index),
            // As in the BSDs' `filt_usertouch`, EV_CLEAR in a change outweighs a trigger.
            Some(index) if change.filter == EVFILT_USER && change.flags & EV_CLEAR != 0 => {
                self.all[index].condition = Condition::Untriggered;
            }
            Some(index) if change.filter == EVFILT_USER && change.fflags & NOTE_TRIGGER != 0 => {
                self.all[index].condition = Condition::Triggered;
            }
            // A timer that is added again keeps its old deadline.
            Some(_) => {}
        }
        if is_for_descriptor { self.mirror(mirror, change.ident) } else { self.announce() }
    }

    /// A descriptor's read and write events are separate, and need not be next to each other.
    pub(super) fn collect(&mut self, events: &mut [kevent]) -> usize {
        self.all.retain(|knote| !knote.is_closed());
        let (mut count, mut reported) = (0, Vec::new());
        for mut knote in std::mem::take(&mut self.all) {
            let Some((place, event)) =
                events.get_mut(count).and_then(|place| Some((place, knote.event()?)))
            else {
                self.all.push(knote);
                continue;
            };
            (*place, count) = (event, count + 1);
            if knote.added.flags & EV_CLEAR != 0 {
                knote.condition = Condition::Untriggered;
            }
            reported.extend((knote.added.flags & EV_ONESHOT == 0).then_some(knote));
        }
        self.all.append(&mut reported);
        events[..count].sort_by_key(|event| event.filter);
        self.announce().expect("the alarm is valid");
        count
    }

    /// What a wait has to poll. Not the epoll, which keeps watching a descriptor that has been
    /// closed if a duplicate of it is open.
    pub(super) fn to_poll<'a>(&self) -> Vec<PollFd<'a>> {
        let watched = self.all.iter().filter_map(|knote| match knote.added.filter {
            EVFILT_READ => Some((knote.added.ident, PollFlags::POLLIN)),
            EVFILT_WRITE => Some((knote.added.ident, PollFlags::POLLOUT)),
            _ => None,
        });
        let own = [self.alarm.as_fd(), self.triggered.as_fd()]
            .map(|fd| (fd.as_raw_fd() as usize, PollFlags::POLLIN));
        watched.chain(own).map(|(ident, flags)| PollFd::new(descriptor(ident), flags)).collect()
    }

    /// Has epoll watch the descriptor as its knotes do.
    fn mirror(&self, mirror: &Epoll, ident: usize) -> nix::Result<()> {
        let has = |filter| {
            self.all.iter().any(|knote| (knote.added.ident, knote.added.filter) == (ident, filter))
        };
        let mut flags = EpollFlags::empty();
        flags.set(EpollFlags::EPOLLIN, has(EVFILT_READ));
        flags.set(EpollFlags::EPOLLOUT, has(EVFILT_WRITE));
        _ = mirror.delete(descriptor(ident));
        if flags.is_empty() {
            Ok(())
        } else {
            mirror.add(descriptor(ident), EpollEvent::new(flags, 0))
        }
    }

    fn announce(&self) -> nix::Result<()> {
        let is_triggered = self.all.iter().any(|knote| knote.condition == Condition::Triggered);
        _ = if is_triggered {
            self.triggered.write(1).map(drop)
        } else {
            self.triggered.read().map(drop)
        };
        let due = self.all.iter().filter_map(|knote| match knote.condition {
            Condition::DueAt(time) => {
                Some(time.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)))
            }
            _ => None,
        });
        // Zero disarms it.
        self.alarm.set(
            Expiration::OneShot(due.min().unwrap_or_default().into()),
            TimerSetTimeFlags::empty(),
        )
    }
}
