//! One event with many completions, and one completion of many events.

use std::mem;

use super::{Completion, Promise};
use crate::error::Result;
use crate::sync::{Arc, Mutex, lock};

/// Promises that wait for the same thing. Those that nobody hears any more do not pile up.
#[derive(Default)]
pub(crate) struct Waiters(Vec<Promise<()>>);

impl Waiters {
    pub(crate) fn push(&mut self, promise: Promise<()>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(Promise::has_audience);
            self.0.reserve(self.0.len());
        }
        self.0.push(promise);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn complete(self, result: &Result<()>) {
        self.0.into_iter().for_each(|promise| promise.complete(result.clone()));
    }
}

/// Something that happens once, which any number of threads may ask about, before or after.
#[derive(Default)]
pub(crate) struct Latch(Mutex<(Option<Result<()>>, Waiters)>);

impl Latch {
    pub(crate) fn subscribe(&self) -> Completion<()> {
        let (outcome, waiters) = &mut *lock(&self.0);
        if let Some(outcome) = outcome {
            return Completion::ready(outcome.clone());
        }
        let (promise, completion) = Promise::new();
        waiters.push(promise);
        completion
    }

    /// The first outcome stands.
    pub(crate) fn open(&self, result: Result<()>) {
        let mut guard = lock(&self.0);
        let outcome = guard.0.get_or_insert(result).clone();
        let waiters = mem::take(&mut guard.1);
        drop(guard);
        waiters.complete(&outcome);
    }
}

/// Completes when all of `parts` have, with the first error among them.
pub(crate) fn all(parts: impl IntoIterator<Item = Completion<()>>) -> Completion<()> {
    struct Join(Option<Promise<()>>, Result<()>);

    impl Drop for Join {
        fn drop(&mut self) {
            if let Some(promise) = self.0.take() {
                promise.complete(self.1.clone());
            }
        }
    }

    let (promise, completion) = Promise::new();
    let join = Arc::new(Mutex::new(Join(Some(promise), Ok(()))));
    for part in parts {
        let join = Arc::clone(&join);
        part.on_complete(move |result| {
            let outcome = &mut lock(&join).1;
            *outcome = outcome.clone().and(result);
        });
    }
    completion
}
