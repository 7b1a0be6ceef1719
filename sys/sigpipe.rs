//! Keeps `writev`, `sendfile` and `splice`, which take no `MSG_NOSIGNAL`, from raising SIGPIPE, and
//! leaves the process's disposition alone.

use std::cell::Cell;
use std::mem::MaybeUninit;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

thread_local! {
    static BLOCKED_FOR_GOOD: Cell<bool> = const { Cell::new(false) };
}

/// Blocks SIGPIPE for the rest of this thread's life. Only for threads that the library owns.
pub(super) fn block_for_good() {
    BLOCKED_FOR_GOOD.set(SigSet::from(Signal::SIGPIPE).thread_block().is_ok());
}

pub(super) fn is_blocked_for_good() -> bool {
    BLOCKED_FOR_GOOD.get()
}

/// Makes `call` with SIGPIPE blocked, and swallows the signal if the call raised it.
pub(super) fn suppressed<T>(call: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
    if is_blocked_for_good() {
        return call();
    }
    let sigpipe = SigSet::from(Signal::SIGPIPE);
    let mask = sigpipe.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let was_pending = mask.contains(Signal::SIGPIPE) && is_pending();
    let result = call();
    // Not only after EPIPE: a `sendfile` that fails midway returns its count and still raises.
    if !was_pending && is_pending() {
        sigpipe.wait()?;
    }
    mask.thread_set_mask()?;
    result
}

fn is_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: `sigpending` writes a whole set, and only then does `sigismember` read it.
    unsafe {
        libc::sigpending(pending.as_mut_ptr()) == 0
            && libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1
    }
}
