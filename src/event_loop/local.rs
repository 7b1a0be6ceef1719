//! A loop as its own thread sees it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::time::Instant;

use super::EventLoop;
use super::reactor::Descriptor;
use super::residents::Slot;
use super::shutdown::Shutdown;
use super::stopwatch::Stopwatch;
use super::timers::Action;
use super::values::Values;
use crate::slab::{Key, Slab};
use crate::sync::per_thread;
use crate::sys::Poller;
use crate::timer::Timers;

pub(super) type LocalTask = Box<dyn FnOnce(&LocalLoop)>;

/// The running loop, as tasks and callbacks get it. Nothing given to it needs to be `Send`.
pub struct LocalLoop(pub(super) Rc<Parts>);

/// No cell here is borrowed while the user's code runs, or while the user's values are dropped.
pub(super) struct Parts {
    handle: EventLoop,
    pub descriptor: Descriptor,
    pub poller: RefCell<Box<dyn Poller>>,
    pub residents: RefCell<Slab<Slot>>,
    pub stopwatch: Stopwatch,
    pub unsettled: RefCell<Vec<Key>>,
    pub timers: RefCell<Timers<Action>>,
    /// Timers that have been set or reset since the clock was read for them, with their delays.
    pub undated: RefCell<Vec<(Key, u64)>>,
    pub end_of_turn: RefCell<VecDeque<LocalTask>>,
    pub shutdown: RefCell<Option<Shutdown>>,
    pub shutdown_hooks: RefCell<VecDeque<LocalTask>>,
    pub values: RefCell<Values>,
}

per_thread! {
    static CURRENT: RefCell<Option<LocalLoop>> = const { RefCell::new(None) };
}

impl LocalLoop {
    pub(super) fn new(
        handle: EventLoop,
        poller: Box<dyn Poller>,
        descriptor: Descriptor,
        stopwatch: Stopwatch,
    ) -> Self {
        Self(Rc::new(Parts {
            handle,
            descriptor,
            poller: RefCell::new(poller),
            residents: RefCell::default(),
            stopwatch,
            unsettled: RefCell::default(),
            timers: RefCell::default(),
            undated: RefCell::default(),
            end_of_turn: RefCell::default(),
            shutdown: RefCell::default(),
            shutdown_hooks: RefCell::default(),
            values: RefCell::default(),
        }))
    }

    /// The handle that other threads use.
    pub fn handle(&self) -> &EventLoop {
        &self.0.handle
    }

    /// The time by this loop's clock, which is virtual in a `testing::TestLoop`.
    pub fn now(&self) -> Instant {
        let clock = &self.0.handle.0.clock;
        clock.instant(clock.now()).expect("the present is an instant")
    }

    /// Runs `task` at the end of this turn, after I/O, timers and tasks and before output is
    /// flushed. One that is added by such a task runs in the next turn.
    pub fn at_end_of_turn(&self, task: impl FnOnce(&Self) + 'static) {
        self.0.end_of_turn.borrow_mut().push_back(Box::new(task));
    }

    /// Runs `hook` when the loop has closed its channels and is about to terminate.
    pub fn on_shutdown(&self, hook: impl FnOnce(&Self) + 'static) {
        self.0.shutdown_hooks.borrow_mut().push_back(Box::new(hook));
    }

    /// Not `Clone`: a copy kept by the user could add work that an embedded loop never hears of.
    pub(crate) fn share(&self) -> Self {
        Self(Rc::clone(&self.0))
    }

    pub(super) fn with_current<T>(action: impl FnOnce(&Self) -> T) -> Option<T> {
        let current = CURRENT.try_with(|current| current.borrow().as_ref().map(Self::share));
        current.ok()?.map(|local| action(&local))
    }

    /// Makes this the thread's current loop until the result is dropped.
    pub(super) fn enter(&self) -> Entered {
        Entered { outer: swap_current(Some(self.share())) }
    }
}

/// On a thread that is exiting no loop is current, and handles go through the queue.
fn swap_current(local: Option<LocalLoop>) -> Option<LocalLoop> {
    CURRENT.try_with(|current| current.replace(local)).ok()?
}

pub(super) struct Entered {
    outer: Option<LocalLoop>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        swap_current(self.outer.take());
    }
}

impl fmt::Debug for LocalLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalLoop").field(self.handle()).finish()
    }
}
