//! Synchronisation primitives, swapped for loom's when its models run.

#[cfg(not(all(test, loom)))]
pub(crate) use std::sync::atomic;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(all(test, loom))]
pub(crate) use loom::sync::atomic;

/// Locks whether or not a holder panicked: no lock in this crate is held across a broken invariant.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Checks every interleaving with up to three preemptions. Without a bound, the retries of a
/// compare-and-swap loop keep a model of three threads from finishing.
#[cfg(all(test, loom))]
pub(crate) fn model(scenario: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(scenario);
}
