//! The poller for macOS and the BSDs.

#[cfg_attr(modelled, path = "../../tests/kqueue_model/mod.rs")]
mod calls;
mod doorbell;
mod kevent;
mod table;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use calls::Queue;
use doorbell::Doorbell;
use kevent::{Filter, Kevent};
use nix::errno::Errno;
use table::Table;

use super::poller::{EVENTS_PER_WAIT, Event, Interest, Poller, Wait, Wakeup};

/// macOS refuses a wait of years, and a timer's microseconds have to fit 32 bits.
const LONGEST_SLEEP: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Kqueue {
    queue: Arc<Queue>,
    doorbell: Arc<Doorbell>,
    table: Table,
    /// The deadline of the timer that an outer loop waits on. A wait has a timeout of its own.
    armed_for: Option<Instant>,
    changes: Vec<Kevent>,
    /// The receipts of changes that failed, for the next wait to report.
    failed: Vec<Kevent>,
    received: Box<[Kevent]>,
}

impl Kqueue {
    pub(crate) fn new() -> io::Result<Self> {
        let doorbell = Arc::new(Doorbell::new()?);
        Ok(Self {
            queue: new_queue(&doorbell)?,
            doorbell,
            table: Table::default(),
            armed_for: None,
            changes: Vec::new(),
            failed: Vec::new(),
            received: vec![Kevent::BLANK; EVENTS_PER_WAIT].into(),
        })
    }

    fn apply_changes(&mut self) -> io::Result<()> {
        self.changes.clear();
        self.table.take_changes(&mut self.changes);
        for batch in self.changes.chunks(self.received.len()) {
            let receipts = kevent::apply(&self.queue, batch, &mut self.received)?;
            self.failed.extend(receipts.iter().filter(|receipt| self.table.is_news(receipt)));
        }
        Ok(())
    }

    fn arm(&mut self, deadline: Instant) -> io::Result<()> {
        // Not every system restarts a timer that is added again. It may be gone already.
        if self.armed_for.take().is_some() {
            _ = kevent::apply_one(&self.queue, Kevent::delete(0, Filter::Timer));
        }
        kevent::apply_one(&self.queue, Kevent::timer(time_until(deadline)))?;
        self.armed_for = Some(deadline);
        Ok(())
    }
}

fn new_queue(doorbell: &Doorbell) -> io::Result<Arc<Queue>> {
    let queue = Arc::new(Queue::kqueue()?);
    doorbell.install(&queue)?;
    Ok(queue)
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP)
}

impl Poller for Kqueue {
    fn watch(&mut self, fd: RawFd, token: u64, _: Interest, new: Interest) -> io::Result<()> {
        let ident = usize::try_from(fd).map_err(|_| Errno::EBADF)?;
        self.table.want(ident, token, new);
        if new == Interest::NONE {
            self.failed.retain(|receipt| receipt.ident() != ident);
        }
        Ok(())
    }

    fn wait(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<Wakeup> {
        self.apply_changes()?;
        let timeout = match wait {
            Wait::Until(deadline) if self.failed.is_empty() => Some(time_until(deadline)),
            Wait::Forever if self.failed.is_empty() => None,
            _ => Some(Duration::ZERO),
        };
        self.failed.drain(..).for_each(|receipt| self.table.report(&receipt, events));
        let received = match kevent::call(&self.queue, &[], &mut self.received, timeout) {
            Err(Errno::EINTR) => return Ok(Wakeup::Explained),
            result => result?,
        };
        let mut explained = match wait {
            Wait::No => true,
            Wait::Until(deadline) => received.is_empty() && deadline <= Instant::now(),
            Wait::Forever => false,
        };
        for event in received {
            if event.filter() == Filter::Timer {
                (explained, self.armed_for) = (true, None);
            } else if self.doorbell.answer(event) {
                explained = true;
            } else {
                // EV_EOF is left to the read, since data may come before it.
                self.table.report(event, events);
            }
        }
        Ok(if explained { Wakeup::Explained } else { Wakeup::Unexplained })
    }

    fn hand_over(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        self.apply_changes()?;
        if !self.failed.is_empty() {
            self.doorbell.ring();
        }
        match deadline {
            Some(deadline) if self.armed_for.is_none_or(|armed_for| deadline < armed_for) => {
                self.arm(deadline)
            }
            _ => Ok(()),
        }
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.doorbell).into()
    }

    fn rebuild(&mut self) -> io::Result<()> {
        self.queue = new_queue(&self.doorbell)?;
        (self.table, self.armed_for, self.failed) = Default::default();
        // The old queue may have taken a wake-up with it.
        self.doorbell.ring();
        Ok(())
    }
}

impl AsFd for Kqueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}
