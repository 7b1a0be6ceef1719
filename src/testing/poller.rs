//! A poller on the kernel in memory. It never sleeps: its loop gets a turn only when it would wake.

use std::io;
use std::mem;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Instant;

use super::faults::{Disruption, Nuisance};
use super::kernel::Kernel;
use super::memory::Memory;
use super::socket::{State, Watch};
use crate::sys::errno::Errno;
use crate::sys::{Event, Interest, Poller, Wait, Wakeup};

#[derive(Clone)]
pub(super) struct MemoryPoller {
    memory: Memory,
    index: usize,
    doorbell: Arc<Doorbell>,
}

#[derive(Default)]
struct Doorbell(AtomicBool);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl MemoryPoller {
    pub(super) fn new(memory: &Memory) -> Self {
        let stirred = &mut memory.kernel().stirred;
        stirred.push(Default::default());
        Self { memory: memory.clone(), index: stirred.len() - 1, doorbell: Arc::default() }
    }

    /// Whether a wait would end now, its deadline aside.
    pub(super) fn would_wake(&self) -> bool {
        self.doorbell.0.load(Relaxed) || !self.memory.kernel().stirred[self.index].is_empty()
    }

    fn poll(&self, kernel: &mut Kernel, index: u32) -> Option<Event> {
        let key = kernel.sockets.key_at(index);
        let socket = kernel.sockets.get(key)?;
        let watch = socket.watch.filter(|watch| watch.poller == self.index)?;
        let ready = watch.interest & socket.readiness(kernel.room(key));
        if ready != Interest::NONE || watch.failure.is_some() {
            kernel.stirred[self.index].insert(index);
        }
        let is_spurious = kernel.faults.annoys(Nuisance::SpuriousEvent);
        let ready = if is_spurious { Interest::READ | Interest::WRITE } else { ready };
        (ready != Interest::NONE || watch.failure.is_some()).then_some(Event {
            token: watch.token,
            ready,
            failure: watch.failure,
        })
    }
}

impl Poller for MemoryPoller {
    fn watch(
        &mut self,
        fd: RawFd,
        token: u64,
        old: Interest,
        interest: Interest,
    ) -> io::Result<()> {
        let mut kernel = self.memory.kernel();
        let key = kernel.key_of(fd).ok_or_else(|| {
            io::Error::new(io::ErrorKind::Unsupported, "a test loop has no real descriptors")
        })?;
        let socket = kernel.socket(key);
        let (address, mut failure) =
            (socket.local.clone(), socket.watch.and_then(|watch| watch.failure));
        let is_spared = matches!(socket.state, State::Listening { .. } | State::Subscribed { .. });
        let may_fail = old == Interest::NONE && !is_spared;
        if may_fail && kernel.disrupts(Disruption::FailedRegistration, address) {
            // epoll says so at once, and kqueue in the next wait.
            if kernel.faults.random.below(2) == 0 {
                return Err(Errno::ENOMEM.into());
            }
            failure = Some(Errno::ENOMEM as i32);
        }
        let watch = Watch { poller: self.index, token, interest, failure };
        kernel.socket(key).watch = (interest != Interest::NONE).then_some(watch);
        kernel.stir(key);
        Ok(())
    }

    fn wait(&mut self, _: Wait, events: &mut Vec<Event>) -> io::Result<Wakeup> {
        let kernel = &mut *self.memory.kernel();
        if !kernel.faults.annoys(Nuisance::Interruption) {
            self.doorbell.0.store(false, Relaxed);
            let stirred = mem::take(&mut kernel.stirred[self.index]);
            events.extend(stirred.into_iter().filter_map(|index| self.poll(kernel, index)));
            kernel.faults.reorder(events);
        }
        Ok(Wakeup::Explained)
    }

    fn hand_over(&mut self, _: Option<Instant>) -> io::Result<()> {
        Ok(())
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.doorbell).into()
    }

    fn rebuild(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
