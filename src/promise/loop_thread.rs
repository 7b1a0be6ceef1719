//! Turns a wait that would deadlock a loop into an error.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::sync::per_thread;

per_thread! {
    static LOOPS_ON_THREAD: Cell<usize> = const { Cell::new(0) };
}

/// While one of these lives, its thread runs an event loop and may not block on a completion.
pub(crate) struct LoopThread(PhantomData<*const ()>);

impl LoopThread {
    pub(crate) fn claim() -> Self {
        LOOPS_ON_THREAD.with(|loops| loops.update(|count| count + 1));
        Self(PhantomData)
    }

    pub(super) fn forbid_blocking() -> Result<()> {
        match LOOPS_ON_THREAD.with(Cell::get) {
            0 => Ok(()),
            _ => Err(Error::invalid(
                "waiting would block this thread's event loop; use `on_complete` or `when_done`, \
                 or in a scenario `Simulation::wait`",
            )),
        }
    }
}

impl Drop for LoopThread {
    fn drop(&mut self) {
        LOOPS_ON_THREAD.with(|loops| loops.update(|count| count - 1));
    }
}
