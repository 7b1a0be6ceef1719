//! Synchronisation primitives, swapped for loom's when its models run.

use std::sync::PoisonError;

pub(crate) use primitives::*;

/// Locks whether or not a holder panicked: no lock in this crate is held across a broken invariant.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(all(test, loom)))]
mod primitives {
    pub(crate) use std::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};
    pub(crate) use std::thread_local as per_thread;
    use std::time::Duration;

    pub(crate) fn wait_while<'a, T>(
        condvar: &Condvar,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        let woken = condvar.wait_timeout_while(guard, timeout, condition);
        woken.unwrap_or_else(super::PoisonError::into_inner).0
    }
}

#[cfg(all(test, loom))]
mod primitives {
    use std::time::Duration;

    pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};

    macro_rules! per_thread {
        (static $name:ident: $type:ty = const $value:block;) => {
            loom::thread_local!(static $name: $type = $value);
        };
    }
    pub(crate) use per_thread;

    /// loom has no time, so a timeout is either over at once or never.
    pub(crate) fn wait_while<'a, T>(
        condvar: &Condvar,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        while !timeout.is_zero() && condition(&mut guard) {
            guard = condvar.wait(guard).unwrap();
        }
        guard
    }

    /// Checks every interleaving with up to three preemptions. Without a bound, the retries of a
    /// compare-and-swap loop keep a model of three threads from finishing.
    pub(crate) fn model(scenario: impl Fn() + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        (builder.preemption_bound, builder.max_branches) = (Some(3), 10_000);
        builder.check(scenario);
    }

    /// For a scenario with a whole event loop, for which loom's own stacks are too small.
    pub(crate) fn large_model(scenario: fn()) {
        let roomy = || loom::thread::Builder::new().stack_size(1 << 15);
        model(move || roomy().spawn(scenario).unwrap().join().unwrap());
    }
}
