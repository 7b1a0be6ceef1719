//! A promise against each way of hearing of it. Each value is an `Arc` of loom's, so a model fails
//! if one leaks or is dropped twice, as it does if a thread waits for ever.

use std::task::Wake;

use loom::sync::Notify;
use loom::thread::{self, JoinHandle};

use super::*;
use crate::sync::model;

type Value = Arc<u32>;

fn answered_on_a_thread() -> (JoinHandle<()>, Completion<Value>) {
    let (promise, completion) = Promise::new();
    (thread::spawn(move || promise.complete(Ok(Arc::new(7)))), completion)
}

#[test]
fn a_wait_gets_the_result_also_after_one_that_timed_out() {
    model(|| {
        let (answerer, mut completion) = answered_on_a_thread();
        let result = completion.wait_timeout(Duration::ZERO).or_else(|_| completion.wait());
        assert_eq!(*result.unwrap(), 7);
        answerer.join().unwrap();
    });
}

#[test]
fn a_listener_is_called_once_by_whichever_thread_comes_second() {
    model(|| {
        let ((answerer, completion), heard) =
            (answered_on_a_thread(), Arc::new(Mutex::new(vec![])));
        let ear = Arc::clone(&heard);
        completion.on_complete(move |result| lock(&ear).push(*result.unwrap()));
        answerer.join().unwrap();
        assert_eq!(*lock(&heard), [7]);
    });
}

#[test]
fn a_task_that_was_left_pending_is_woken() {
    struct Task(Notify);
    impl Wake for Task {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.notify();
        }
    }
    model(|| {
        let (answerer, mut completion) = answered_on_a_thread();
        let task = std::sync::Arc::new(Task(Notify::new()));
        let waker = Waker::from(task.clone());
        let result = loop {
            match Pin::new(&mut completion).poll(&mut task::Context::from_waker(&waker)) {
                Poll::Ready(result) => break result,
                Poll::Pending => task.0.wait(),
            }
        };
        assert_eq!(*result.unwrap(), 7);
        answerer.join().unwrap();
    });
}

#[test]
fn a_result_that_nobody_wants_any_more_is_dropped_once() {
    for give_up in [drop, Completion::stop_listening] as [fn(Completion<Value>); 2] {
        model(move || {
            let (answerer, completion) = answered_on_a_thread();
            give_up(completion);
            answerer.join().unwrap();
        });
    }
}

#[test]
fn a_promise_that_is_dropped_ends_the_wait() {
    model(|| {
        let (promise, completion) = Promise::<Value>::new();
        let dropper = thread::spawn(move || drop(promise));
        assert!(matches!(completion.wait().unwrap_err().kind(), ErrorKind::Abandoned));
        dropper.join().unwrap();
    });
}

#[test]
fn those_who_ask_a_latch_as_it_opens_all_hear_of_it() {
    model(|| {
        let latch = Arc::new(Latch::default());
        let opener = Arc::clone(&latch);
        let opener = thread::spawn(move || opener.open(Ok(())));
        all([latch.subscribe(), latch.subscribe()]).wait().unwrap();
        opener.join().unwrap();
    });
}
