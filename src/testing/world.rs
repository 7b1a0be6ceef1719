//! Real loops on one thread, with a kernel in memory and a virtual clock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::faults::Faults;
use super::kernel::Kernel;
use super::memory::Memory;
use super::poller::MemoryPoller;
use crate::blocking::BlockingPool;
use crate::clock::{Clock, nanos};
use crate::event_loop::{EventLoopGroup, Host, LocalLoop, LoopBuilder, Reactor};
use crate::sys::Poller;

/// More turns than this in a row, with no rest and no progress, are a spin.
const MAX_BUSY_TURNS: usize = 100_000;

pub(super) struct World {
    pub memory: Memory,
    pub group: EventLoopGroup,
    loops: Vec<Member>,
    time: Arc<AtomicU64>,
    busy_turns: Cell<usize>,
}

struct Member {
    reactor: RefCell<Reactor>,
    poller: MemoryPoller,
}

impl World {
    pub(super) fn new(loop_ids: impl IntoIterator<Item = u64>, faults: Faults) -> Self {
        let time = Arc::<AtomicU64>::default();
        let memory = Memory::new(Kernel::new(faults, Arc::clone(&time)));
        let host = host(&memory, &time);
        let member = |id| {
            let poller = MemoryPoller::new(&memory);
            let reactor =
                LoopBuilder::default().build_on(id, Box::new(poller.clone()), host.clone());
            poller.waker().wake();
            Member { reactor: RefCell::new(reactor), poller }
        };
        let loops: Vec<_> = loop_ids.into_iter().map(member).collect();
        let handles = loops.iter().map(|member| member.reactor.borrow().handle().clone());
        let group = EventLoopGroup::of(handles.collect());
        Self { memory, group, loops, time, busy_turns: Cell::new(0) }
    }

    pub(super) fn now(&self) -> u64 {
        self.time.load(Relaxed)
    }

    pub(super) fn after(&self, duration: Duration) -> u64 {
        self.now().saturating_add(nanos(duration))
    }

    pub(super) fn set_clock(&self, time: u64) {
        self.time.fetch_max(time, Relaxed);
    }

    /// Calls `action` as if it were a task of the loop at `index`.
    pub(super) fn enter<T>(&self, index: usize, action: impl FnOnce(&LocalLoop) -> T) -> T {
        let member = &self.loops[index];
        member.poller.waker().wake();
        member.reactor.borrow().enter(action)
    }

    /// Runs one job, or one turn of one loop. Returns false if nothing is due.
    pub(super) fn step(&self) -> bool {
        let job = self.memory.kernel().catch_up();
        if let Some(job) = job {
            job();
            return true;
        }
        let due: Vec<_> = self.loops.iter().filter(|member| member.is_due(self.now())).collect();
        if due.is_empty() {
            self.busy_turns.set(0);
            return false;
        }
        let member = *self.memory.kernel().faults.random.pick(&due);
        self.turn(member);
        true
    }

    fn turn(&self, member: &Member) {
        let moved_before = self.memory.kernel().bytes_moved;
        let mut reactor = member.reactor.borrow_mut();
        let outcome = reactor.turn(None).and_then(|_| reactor.prepare_for_outer_wait());
        outcome.expect("a poller in memory cannot fail");

        let mut kernel = self.memory.kernel();
        let took = kernel.faults.turn_time();
        self.set_clock(self.now().saturating_add(took));
        // Traffic that takes no time could go on for ever, too.
        let progressed = took > 0 && kernel.bytes_moved > moved_before;
        self.busy_turns.set(if progressed { 0 } else { self.busy_turns.get() + 1 });
        assert!(
            self.busy_turns.get() < MAX_BUSY_TURNS,
            "a loop spins: it is still busy after {MAX_BUSY_TURNS} turns"
        );
    }

    /// Moves the clock to the next thing that is due, but not past `limit`.
    pub(super) fn skip_idle_time(&self, limit: u64) {
        let deadlines = self.loops.iter().filter_map(Member::next_deadline);
        self.set_clock(deadlines.chain(self.memory.kernel().next_deadline()).fold(limit, u64::min));
    }
}

fn host(memory: &Memory, time: &Arc<AtomicU64>) -> Host {
    let system = Arc::new(memory.clone());
    let memory = memory.clone();
    let blocking = BlockingPool::Simulated(Arc::new(move |job| memory.kernel().offload(job)));
    Host { clock: Clock::manual(Arc::clone(time)), blocking, system }
}

impl Member {
    fn next_deadline(&self) -> Option<u64> {
        let reactor = self.reactor.borrow();
        reactor.next_deadline().filter(|_| !reactor.is_terminated())
    }

    fn is_due(&self, now: u64) -> bool {
        self.poller.would_wake() && !self.reactor.borrow().is_terminated()
            || self.next_deadline().is_some_and(|deadline| deadline <= now)
    }
}
