//! One-shot results that can be waited for, listened to or awaited.

mod loop_thread;
mod many;
#[cfg(all(test, loom))]
mod models;

use std::pin::Pin;
use std::task::{self, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

pub(crate) use loop_thread::LoopThread;
pub(crate) use many::{Latch, Waiters, all};

use crate::error::{Error, ErrorKind, Result, contain};
use crate::sync::{Arc, Condvar, Mutex, lock, wait_while};

/// The writing end of a [`Completion`]. Dropping it unanswered completes with
/// [`ErrorKind::Abandoned`], so nobody waits for ever.
pub struct Promise<T>(Option<Arc<Mailbox<T>>>);

/// A result that arrives later, exactly once.
///
/// [`wait`](Self::wait) for it, give it a [listener](Self::on_complete), or `.await` it on any
/// executor. Dropping it cancels nothing.
///
/// ```
/// let (promise, completion) = eddyline::Promise::new();
/// std::thread::spawn(|| promise.complete(Ok(42)));
/// assert_eq!(completion.wait()?, 42);
/// # Ok::<(), eddyline::Error>(())
/// ```
pub struct Completion<T>(Arc<Mailbox<T>>);

struct Mailbox<T> {
    state: Mutex<State<T>>,
    completed: Condvar,
}

enum State<T> {
    Pending(Audience<T>),
    Complete(Result<T>),
    Taken,
}

enum Audience<T> {
    Nobody,
    Thread,
    /// Is told that the result is there, and leaves it to be taken.
    Signal(Box<dyn FnOnce() + Send>),
    Task(Waker),
    Listener(Box<dyn FnOnce(Result<T>) + Send>),
}

impl<T> Promise<T> {
    /// Makes a promise and the completion that it will answer.
    pub fn new() -> (Self, Completion<T>) {
        let state = Mutex::new(State::Pending(Audience::Nobody));
        let mailbox = Arc::new(Mailbox { state, completed: Condvar::new() });
        (Self(Some(Arc::clone(&mailbox))), Completion(mailbox))
    }

    /// Delivers the result. A listener runs inside this call.
    pub fn complete(mut self, result: Result<T>) {
        if let Some(mailbox) = self.0.take() {
            mailbox.complete(result);
        }
    }

    /// Whether the result would reach anyone.
    fn has_audience(&self) -> bool {
        self.0.as_ref().is_some_and(|mailbox| {
            Arc::strong_count(mailbox) > 1
                || matches!(*lock(&mailbox.state), State::Pending(Audience::Listener(_)))
        })
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if let Some(mailbox) = self.0.take() {
            mailbox.complete(Err(ErrorKind::Abandoned.into()));
        }
    }
}

impl<T> Mailbox<T> {
    fn complete(&self, result: Result<T>) {
        let mut state = lock(&self.state);
        let State::Pending(audience) = mem::replace(&mut *state, State::Taken) else { return };
        if let Audience::Listener(listener) = audience {
            drop(state);
            _ = contain(|| listener(result));
            return;
        }
        *state = State::Complete(result);
        drop(state);
        match audience {
            Audience::Thread => self.completed.notify_one(),
            Audience::Signal(signal) => signal(),
            Audience::Task(waker) => waker.wake(),
            Audience::Nobody | Audience::Listener(_) => {}
        }
    }
}

impl<T> State<T> {
    fn is_pending(&self) -> bool {
        matches!(self, Self::Pending(_))
    }

    fn take(&mut self) -> Result<T> {
        match mem::replace(self, Self::Taken) {
            Self::Complete(result) => result,
            _ => Err(Error::invalid("this completion's result has already been taken")),
        }
    }
}

impl<T> Completion<T> {
    /// Whether the result has arrived.
    pub fn is_complete(&self) -> bool {
        !lock(&self.0.state).is_pending()
    }

    /// Blocks until the result arrives.
    ///
    /// # Errors
    /// The result's own. On a thread that runs an event loop, a wait that would block fails at
    /// once instead.
    pub fn wait(mut self) -> Result<T> {
        self.wait_timeout(Duration::MAX)
    }

    /// Like [`wait`](Self::wait), but gives up with [`ErrorKind::TimedOut`] after `timeout`.
    /// The completion can then be waited for again.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<T> {
        let mut state = lock(&self.0.state);
        if state.is_pending() {
            LoopThread::forbid_blocking()?;
            *state = State::Pending(Audience::Thread);
            state = wait_while(&self.0.completed, state, timeout, |state| state.is_pending());
        }
        if state.is_pending() {
            return Err(ErrorKind::TimedOut { waiting_for: "a completion", after: timeout }.into());
        }
        state.take()
    }

    /// Calls `listener` with the result: now if it is there, else on the thread that completes it.
    /// That is usually an event loop, so the listener must not block.
    pub fn on_complete(self, listener: impl FnOnce(Result<T>) + Send + 'static) {
        self.listen(listener);
    }

    /// Like `on_complete`, but the caller can still [`stop_listening`](Self::stop_listening).
    pub(crate) fn listen(&self, listener: impl FnOnce(Result<T>) + Send + 'static) {
        let mut state = lock(&self.0.state);
        if state.is_pending() {
            *state = State::Pending(Audience::Listener(Box::new(listener)));
            return;
        }
        let result = state.take();
        drop(state);
        listener(result);
    }

    /// A second pointer to the same result, for a caller that has to give this one away first.
    pub(crate) fn watcher(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Calls `signal` once the result can be taken without blocking.
    pub(crate) fn signal(&self, signal: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0.state);
        if state.is_pending() {
            *state = State::Pending(Audience::Signal(Box::new(signal)));
            return;
        }
        drop(state);
        signal();
    }

    pub(crate) fn stop_listening(self) {
        let _listener = mem::replace(&mut *lock(&self.0.state), State::Taken);
    }

    pub(crate) fn ready(result: Result<T>) -> Self {
        let (promise, completion) = Promise::new();
        promise.complete(result);
        completion
    }
}

impl<T: Send + 'static> Completion<Completion<T>> {
    pub(crate) fn flatten(self) -> Completion<T> {
        let (promise, completion) = Promise::new();
        self.on_complete(|outer| match outer {
            Ok(inner) => inner.on_complete(|result| promise.complete(result)),
            Err(error) => promise.complete(Err(error)),
        });
        completion
    }
}

impl<T> Future for Completion<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        let mut state = lock(&self.0.state);
        if state.is_pending() {
            *state = State::Pending(Audience::Task(cx.waker().clone()));
            return Poll::Pending;
        }
        Poll::Ready(state.take())
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Completion<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("is_complete", &self.is_complete()).finish()
    }
}
