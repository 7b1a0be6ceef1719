//! What the queue does on one thread. The loom models cover the races.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Batch, Consumer, Queue};

type Log = RefCell<Vec<u32>>;

fn push(queue: &Queue<Log>, number: u32) -> Result<Consumer, u32> {
    queue.push(number, |number, log| log.borrow_mut().push(number))
}

fn run(mut batch: Batch<Log>) -> Vec<u32> {
    let log = Log::default();
    while !batch.is_empty() {
        assert!(batch.run_next(&log));
    }
    assert!(!batch.run_next(&log));
    log.into_inner()
}

#[test]
fn a_batch_is_the_tasks_so_far_in_order() {
    let queue = Queue::default();
    assert!(!queue.has_tasks());
    (1..=3).for_each(|number| assert_eq!(push(&queue, number), Ok(Consumer::Awake)));
    assert!(queue.has_tasks());
    let first = queue.take();
    assert!(!queue.has_tasks());
    assert_eq!(push(&queue, 4), Ok(Consumer::Awake));
    assert_eq!((run(first), run(queue.take())), (vec![1, 2, 3], vec![4]));
}

#[test]
fn only_the_first_push_finds_the_consumer_asleep() {
    let queue = Queue::default();
    assert!(queue.try_sleep() && queue.try_sleep());
    assert!(!queue.has_tasks() && queue.take().is_empty());
    assert_eq!([push(&queue, 1), push(&queue, 2)], [Ok(Consumer::Asleep), Ok(Consumer::Awake)]);
    assert!(!queue.try_sleep());
    queue.woke();
    assert_eq!(run(queue.take()), [1, 2]);
}

#[test]
fn a_consumer_that_woke_by_itself_needs_no_wake_up() {
    let queue = Queue::default();
    assert!(queue.try_sleep());
    queue.woke();
    assert_eq!(push(&queue, 1), Ok(Consumer::Awake));
}

#[test]
fn a_closed_queue_stays_closed_and_hands_payloads_back() {
    let queue = Queue::default();
    assert_eq!(push(&queue, 1), Ok(Consumer::Awake));
    assert_eq!(run(queue.close()), [1]);
    assert!(!queue.has_tasks() && queue.take().is_empty() && !queue.try_sleep());
    queue.woke();
    assert_eq!(push(&queue, 2), Err(2));
}

#[test]
fn tasks_that_never_run_go_with_their_batch_or_queue() {
    let (queue, payload) = (Queue::<()>::default(), Arc::new(()));
    let push = || queue.push(Arc::clone(&payload), |_, ()| panic!("it ran")).unwrap();
    _ = [push(), push()];
    let batch = queue.take();
    _ = push();
    drop(batch);
    assert_eq!(Arc::strong_count(&payload), 2);
    drop(queue);
    assert_eq!(Arc::strong_count(&payload), 1);
}

#[test]
fn tasks_of_any_size_and_alignment_keep_their_payloads() {
    #[repr(align(4096))]
    struct Aligned(u32);
    let queue = Queue::<Log>::default();
    for number in 0..100 {
        _ = push(&queue, number);
        _ = queue.push([number; 200], |all, log| log.borrow_mut().push(all[199]));
        _ = queue.push(Aligned(number), |aligned, log| log.borrow_mut().push(aligned.0));
    }
    assert_eq!(run(queue.take()), Vec::from_iter((0..100).flat_map(|number| [number; 3])));
}
