//! The Linux poller: epoll, with an eventfd for wake-ups and a timerfd for deadlines.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use libc::{SYS_epoll_pwait, c_long, syscall};
use nix::errno::Errno;
use nix::sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::poller::{EVENTS_PER_WAIT, Event, Interest, Poller, Wait, Wakeup};

const WAKER: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;

/// A zero would disarm the timerfd.
const SHORTEST_ALARM: Duration = Duration::from_nanos(1);
/// Fits a 32-bit `time_t`.
const LONGEST_ALARM: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Epoll {
    queue: epoll::Epoll,
    doorbell: Arc<Doorbell>,
    /// `epoll_wait` counts whole milliseconds and adds the thread's timer slack. This does neither.
    timer: TimerFd,
    armed_for: Option<Instant>,
    ready: Box<[EpollEvent]>,
}

struct Doorbell(EventFd);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Fails only once the counter has reached 2^64.
        _ = self.0.write(1);
    }
}

impl Epoll {
    pub(crate) fn new() -> io::Result<Self> {
        let doorbell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        Ok(Self {
            queue: new_queue(&doorbell, &timer)?,
            doorbell: Arc::new(Doorbell(doorbell)),
            timer,
            armed_for: None,
            ready: vec![EpollEvent::empty(); EVENTS_PER_WAIT].into(),
        })
    }

    /// Goes round the C library's wrapper, a cancellation point, as `stream` does.
    fn collect(&mut self, timeout: c_long) -> nix::Result<usize> {
        const NO_MASK: c_long = 0;
        let queue = c_long::from(self.as_fd().as_raw_fd());
        let (events, len) = (self.ready.as_mut_ptr(), self.ready.len());
        // SAFETY: the kernel writes at most `len` events, and nix's type is a transparent wrapper.
        let count =
            unsafe { syscall(SYS_epoll_pwait, queue, events, len, timeout, NO_MASK, 0_usize) };
        Errno::result(count).map(|count| count as usize)
    }
}

fn new_queue(doorbell: &EventFd, timer: &TimerFd) -> io::Result<epoll::Epoll> {
    // Edge-triggered, so that neither has to be read to fall silent.
    let edge = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
    let queue = epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    queue.add(doorbell, EpollEvent::new(edge, WAKER))?;
    queue.add(timer, EpollEvent::new(edge, TIMER))?;
    Ok(queue)
}

fn readiness(flags: EpollFlags) -> Interest {
    let ended = EpollFlags::EPOLLHUP | EpollFlags::EPOLLERR;
    Interest::new(
        flags.intersects(EpollFlags::EPOLLIN | ended),
        flags.intersects(EpollFlags::EPOLLOUT | ended),
    )
}

impl Poller for Epoll {
    fn watch(&mut self, fd: RawFd, token: u64, old: Interest, new: Interest) -> io::Result<()> {
        // EPOLLHUP and EPOLLERR cannot be masked, so no interest has to mean no membership.
        let operation = match (old, new) {
            (Interest::NONE, _) => libc::EPOLL_CTL_ADD,
            (_, Interest::NONE) => libc::EPOLL_CTL_DEL,
            _ => libc::EPOLL_CTL_MOD,
        };
        let mut flags = EpollFlags::empty();
        flags.set(EpollFlags::EPOLLIN, new.reads());
        flags.set(EpollFlags::EPOLLOUT, new.writes());
        let mut event = libc::epoll_event { events: flags.bits().cast_unsigned(), u64: token };
        // SAFETY: `event` outlives the call, and the kernel checks both descriptors.
        let result =
            unsafe { libc::epoll_ctl(self.as_fd().as_raw_fd(), operation, fd, &mut event) };
        Errno::result(result)?;
        Ok(())
    }

    fn wait(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<Wakeup> {
        if let Wait::Until(deadline) = wait {
            self.hand_over(Some(deadline))?;
        }
        let (timeout, mut wakeup) = match wait {
            Wait::No => (0, Wakeup::Explained),
            Wait::Until(_) | Wait::Forever => (-1, Wakeup::Unexplained),
        };
        let count = match self.collect(timeout) {
            Err(Errno::EINTR) => return Ok(Wakeup::Explained),
            result => result?,
        };
        for event in &self.ready[..count] {
            match event.data() {
                WAKER => wakeup = Wakeup::Explained,
                TIMER => (wakeup, self.armed_for) = (Wakeup::Explained, None),
                token => events.push(Event::new(token, readiness(event.events()))),
            }
        }
        Ok(wakeup)
    }

    fn hand_over(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let Some(deadline) = deadline else { return Ok(()) };
        // One early wake-up is cheaper than a system call whenever a deadline moves back.
        if self.armed_for.is_some_and(|armed_for| armed_for <= deadline) {
            return Ok(());
        }
        let delay = deadline.saturating_duration_since(Instant::now());
        let expiry = Expiration::OneShot(delay.clamp(SHORTEST_ALARM, LONGEST_ALARM).into());
        self.timer.set(expiry, TimerSetTimeFlags::empty())?;
        self.armed_for = Some(deadline);
        Ok(())
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.doorbell).into()
    }

    fn rebuild(&mut self) -> io::Result<()> {
        self.queue = new_queue(&self.doorbell.0, &self.timer)?;
        Ok(())
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.0.as_fd()
    }
}
