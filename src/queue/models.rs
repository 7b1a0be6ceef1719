//! loom explores the interleavings of these, a producer stalled in the middle of its push
//! included. It fails a model that deadlocks, leaks an `Arc` or races on a cell.

use std::cell::RefCell;

use loom::cell::UnsafeCell;
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

use super::{Batch, Consumer, Queue};
use crate::sync::model;

type Log = RefCell<Vec<u32>>;

/// A queue and a stand-in for the eventfd, which remembers a wake until the next sleep.
#[derive(Default)]
struct Loop {
    queue: Queue<Log>,
    rung: Mutex<bool>,
    bell: Condvar,
}

/// Plain memory, so that a task which was not properly published is a data race.
struct Payload(UnsafeCell<u32>, #[expect(dead_code, reason = "loom counts its drops")] Arc<()>);

impl Loop {
    fn submit(&self, number: u32) -> bool {
        let payload = Payload(UnsafeCell::new(0), Arc::new(()));
        // SAFETY: the payload is not shared yet.
        payload.0.with_mut(|cell| unsafe { *cell = number });
        let pushed = self.queue.push(payload, |payload, log: &Log| {
            // SAFETY: the task owns its payload.
            log.borrow_mut().push(payload.0.with(|cell| unsafe { *cell }));
        });
        if matches!(pushed, Ok(Consumer::Asleep)) {
            *self.rung.lock().unwrap() = true;
            self.bell.notify_one();
        }
        pushed.is_ok()
    }

    fn turn(&self, log: &Log) {
        if self.queue.try_sleep() {
            let mut rung = self.rung.lock().unwrap();
            while !std::mem::take(&mut *rung) {
                rung = self.bell.wait(rung).unwrap();
            }
            drop(rung);
            self.queue.woke();
        }
        run(self.queue.take(), log);
    }
}

fn run(mut batch: Batch<Log>, log: &Log) {
    while batch.run_next(log) {}
}

/// Submits `numbers` from a new thread, which returns those that were accepted.
fn producer(target: &Arc<Loop>, numbers: &'static [u32]) -> thread::JoinHandle<Vec<u32>> {
    let target = Arc::clone(target);
    thread::spawn(move || numbers.iter().copied().filter(|&number| target.submit(number)).collect())
}

#[test]
fn no_wake_up_is_lost_and_each_producer_keeps_its_order() {
    model(|| {
        let (target, log) = (Arc::new(Loop::default()), Log::default());
        let producers = [producer(&target, &[1, 2]), producer(&target, &[3])];
        while log.borrow().len() < 3 {
            target.turn(&log);
        }
        producers.into_iter().for_each(|producer| drop(producer.join().unwrap()));
        assert!(matches!(log.borrow()[..], [1, 2, 3] | [1, 3, 2] | [3, 1, 2]));
    });
}

#[test]
fn a_task_that_races_shutdown_either_runs_or_comes_back() {
    model(|| {
        let (target, log) = (Arc::new(Loop::default()), Log::default());
        let producers = [producer(&target, &[1, 2]), producer(&target, &[3])];
        target.turn(&log);
        run(target.queue.close(), &log);
        let accepted = producers.map(|producer| producer.join().unwrap()).concat();
        log.borrow_mut().sort_unstable();
        assert_eq!(*log.borrow(), accepted);
        assert!(!target.submit(4));
    });
}

#[test]
fn only_one_producer_wakes_a_sleeper() {
    model(|| {
        let queue = Arc::new(Queue::<()>::default());
        assert!(queue.try_sleep());
        let pushes = [(); 2].map(|()| {
            let queue = Arc::clone(&queue);
            thread::spawn(move || queue.push((), |(), ()| {}))
        });
        let found = pushes.map(|push| push.join().unwrap().unwrap());
        assert!(found.contains(&Consumer::Asleep) && found.contains(&Consumer::Awake));
    });
}

#[test]
fn tasks_that_never_run_are_dropped_once() {
    model(|| {
        let target = Arc::new(Loop::default());
        let producer = producer(&target, &[1, 2]);
        drop(target.queue.take());
        assert_eq!(producer.join().unwrap(), [1, 2]);
    });
}
