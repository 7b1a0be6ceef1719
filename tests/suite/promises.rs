//! Completions, however they are consumed.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use eddyline::{Completion, Error, Fault, Promise};

use crate::support::*;

fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Arc::new(Unpark(thread::current())).into(), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

fn completed_soon() -> Completion<u32> {
    let (promise, completion) = Promise::new();
    thread::spawn(move || {
        thread::sleep(ms(5));
        promise.complete(Ok(7));
    });
    completion
}

#[test]
fn a_result_can_be_waited_for_or_awaited() {
    assert_eq!(completed_soon().wait().unwrap(), 7);
    assert_eq!(block_on(async { completed_soon().await.unwrap() + 1 }), 8);
}

#[test]
fn a_wait_that_timed_out_can_be_repeated() {
    let (promise, mut completion) = Promise::new();
    assert_fails(completion.wait_timeout(ms(1)), "timed out");
    promise.complete(Ok(7));
    assert_eq!(completion.wait_timeout(ms(0)).unwrap(), 7);
    assert_fails(completion.wait(), "already been taken");
}

#[test]
fn a_listener_runs_once_whether_it_comes_before_or_after() {
    let log = Log::default();
    let listen = |completion: Completion<u32>| {
        let log = log.clone();
        completion.on_complete(move |result| log.push(format!("{result:?}")));
    };
    let [(early, before), (late, after), (dropped, never)] = [(); 3].map(|()| Promise::new());
    listen(before);
    early.complete(Ok(1));
    late.complete(Ok(2));
    listen(after);
    listen(never);
    drop(dropped);
    assert_eq!(
        log.all(),
        ["Ok(1)", "Ok(2)", "Err(a promise or reply was dropped without an answer)"]
    );
}

#[test]
fn errors_say_whose_fault_they_are_and_keep_their_errno() {
    let os = |errno| Error::from(std::io::Error::from_raw_os_error(errno));
    assert_eq!(os(libc::ECONNRESET).fault(), Fault::Peer);
    assert_eq!(os(libc::EMFILE).fault(), Fault::System);
    assert_eq!(os(libc::EMFILE).as_io().unwrap().raw_os_error(), Some(libc::EMFILE));
    assert_eq!(Error::protocol("bad magic").fault(), Fault::Peer);
    assert_eq!(Error::other("my bug").fault(), Fault::Application);
    assert_eq!(std::error::Error::source(&Error::other("my bug")).unwrap().to_string(), "my bug");
}
