//! The whole loop under loom, on a poller that has nothing but its waker.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use super::{EventLoop, Host, LoopBuilder, LoopState, Reactor};
use crate::blocking::BlockingPool;
use crate::clock::Clock;
use crate::error::ErrorKind;
use crate::sync::{Condvar, Mutex, large_model, lock, wait_while};
use crate::sys::{Event, Interest, Poller, Wait, Wakeup};
use crate::transport::NativeSystem;

#[derive(Default)]
struct Doorbell(Mutex<bool>, Condvar);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        *lock(&self.0) = true;
        self.1.notify_one();
    }
}

impl Poller for Arc<Doorbell> {
    fn wait(&mut self, wait: Wait, _: &mut Vec<Event>) -> io::Result<Wakeup> {
        let timeout = if wait == Wait::No { Duration::ZERO } else { Duration::MAX };
        *wait_while(&self.1, lock(&self.0), timeout, |rung| !*rung) = false;
        Ok(Wakeup::Explained)
    }

    fn waker(&self) -> Waker {
        Arc::clone(self).into()
    }

    fn watch(&mut self, _: RawFd, _: u64, _: Interest, _: Interest) -> io::Result<()> {
        unreachable!("these loops have no descriptors")
    }

    fn hand_over(&mut self, _: Option<Instant>) -> io::Result<()> {
        unreachable!("these loops are not embedded")
    }

    fn rebuild(&mut self) -> io::Result<()> {
        unreachable!("these loops do not spin")
    }
}

fn reactor(builder: LoopBuilder) -> Reactor {
    let (clock, system) = (Clock::manual(Arc::default()), Arc::new(NativeSystem));
    let blocking = BlockingPool::Simulated(Arc::new(|job| job()));
    builder.build_on(0, Box::new(Arc::<Doorbell>::default()), Host { clock, blocking, system })
}

fn on_a_thread<T: 'static>(reactor: &Reactor, act: fn(&EventLoop) -> T) -> JoinHandle<T> {
    let handle = reactor.handle().clone();
    thread::spawn(move || act(&handle))
}

fn submit(handle: &EventLoop) -> bool {
    handle.execute(|_| ()).is_ok()
}

#[test]
fn a_bounded_queue_admits_only_one_of_two_to_its_last_place() {
    large_model(|| {
        let reactor = reactor(LoopBuilder::default().max_queued_tasks(1));
        let [first, second] = [(); 2].map(|()| on_a_thread(&reactor, submit));
        assert_ne!(first.join().unwrap(), second.join().unwrap());
    });
}

#[test]
fn a_bounded_queue_gets_every_place_back_and_lets_a_shutdown_pass() {
    large_model(|| {
        let mut reactor = reactor(LoopBuilder::default().max_queued_tasks(1));
        let producer = on_a_thread(&reactor, |handle| {
            handle.submit(|_| ()).unwrap().wait().unwrap();
            assert!(submit(handle), "a task that has run still holds its place");
            handle.shutdown_gracefully(Duration::ZERO, Duration::MAX).wait().unwrap();
        });
        reactor.run().unwrap();
        producer.join().unwrap();
    });
}

#[test]
fn a_task_that_races_the_shutdown_is_answered_or_handed_back() {
    large_model(|| {
        let mut reactor = reactor(LoopBuilder::default());
        let producer = on_a_thread(&reactor, |handle| match handle.submit(|_| 7) {
            Ok(answer) => assert_eq!(answer.wait().unwrap(), 7),
            Err(rejected) => assert!(matches!(rejected.error.kind(), ErrorKind::ShutDown)),
        });
        reactor.handle().shutdown_gracefully(Duration::ZERO, Duration::MAX);
        reactor.run().unwrap();
        producer.join().unwrap();
    });
}

#[test]
fn whoever_sees_a_loop_terminated_sees_all_that_it_did() {
    large_model(|| {
        let (reactor, cell) =
            (reactor(LoopBuilder::default()), std::rc::Rc::new(UnsafeCell::new(())));
        let (handle, seen) = (reactor.handle().clone(), cell.clone());
        let watcher = thread::spawn(move || {
            if handle.state() == LoopState::Terminated {
                seen.with(|_| ());
            }
        });
        reactor.enter(|local| local.on_shutdown(move |_| cell.with_mut(|_| ())));
        drop(reactor);
        watcher.join().unwrap();
    });
}
