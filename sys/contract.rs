//! The contract of [`Poller`], checked on whichever back end is compiled in.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::{Event, Interest, NativePoller, Poller, Wait, Wakeup};

const NONE: Interest = Interest::NONE;
const READ: Interest = Interest::READ;
const WRITE: Interest = Interest::WRITE;
const BOTH: Interest = Interest::new(true, true);
/// Uses all 64 bits.
const TOKEN: u64 = 0xFEDC_BA98_7654_3210;

struct Subject(NativePoller);

impl Subject {
    fn new() -> Self {
        Self(NativePoller::new().unwrap())
    }

    fn watch(&mut self, fd: &impl AsRawFd, token: u64, old: Interest, new: Interest) {
        self.0.watch(fd.as_raw_fd(), token, old, new).unwrap();
    }

    fn wait(&mut self, wait: Wait) -> (Vec<Event>, Wakeup) {
        let mut events = Vec::new();
        let wakeup = self.0.wait(wait, &mut events).unwrap();
        (events, wakeup)
    }

    /// The events of one poll, with the directions in `watched` alone.
    fn poll(&mut self, watched: Interest) -> Vec<(u64, Interest)> {
        let (events, _) = self.wait(Wait::No);
        assert!(events.iter().all(|event| event.failure.is_none()));
        events.into_iter().map(|event| (event.token, event.ready & watched)).collect()
    }

    /// Whether a wait sleeps until its deadline.
    fn sleeps(&mut self) -> bool {
        let deadline = Instant::now() + Duration::from_millis(30);
        self.wait(Wait::Until(deadline)) == (Vec::new(), Wakeup::Explained)
            && Instant::now() >= deadline
    }

    fn is_woken(&mut self) -> bool {
        let deadline = Instant::now() + Duration::from_secs(20);
        self.wait(Wait::Until(deadline)) == (Vec::new(), Wakeup::Explained)
            && Instant::now() < deadline
    }

    fn is_readable(&self, within_ms: u16) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], within_ms).unwrap() == 1
    }
}

/// A socket with `bytes` to read, and its peer.
fn pair(bytes: &[u8]) -> (UnixStream, UnixStream) {
    let (socket, mut peer) = UnixStream::pair().unwrap();
    peer.write_all(bytes).unwrap();
    (socket, peer)
}

#[test]
fn readiness_is_level_triggered_and_both_directions_are_one_event() {
    let (mut poller, (mut socket, _peer), (other, _other_peer)) =
        (Subject::new(), pair(b"x"), pair(b"x"));
    poller.watch(&socket, TOKEN, NONE, BOTH);
    poller.watch(&other, 2, NONE, BOTH);
    for _ in 0..2 {
        let mut events = poller.poll(BOTH);
        events.sort_by_key(|&(token, _)| token);
        assert_eq!(events, [(2, BOTH), (TOKEN, BOTH)]);
    }
    poller.watch(&other, 2, BOTH, NONE);
    socket.read_exact(&mut [0]).unwrap();
    assert_eq!(poller.poll(BOTH), [(TOKEN, WRITE)]);
}

#[test]
fn every_change_of_interest_takes_effect_with_or_without_a_wait_in_between() {
    let all = [NONE, READ, WRITE, BOTH];
    for (code, waits_between) in (0..64).flat_map(|code| [(code, false), (code, true)]) {
        let (mut poller, (socket, _peer), mut current) = (Subject::new(), pair(b"x"), NONE);
        for (step, next) in
            [all[code % 4], all[code / 4 % 4], all[code / 16]].into_iter().enumerate()
        {
            if next != current {
                poller.watch(&socket, TOKEN, std::mem::replace(&mut current, next), next);
            }
            if waits_between || step != 1 {
                assert_eq!(
                    poller.poll(BOTH),
                    Vec::from_iter((next != NONE).then_some((TOKEN, next)))
                );
            }
        }
    }
}

#[test]
fn a_number_that_is_closed_and_reused_between_waits_belongs_to_its_new_owner() {
    for (was_applied, new_interest) in [(true, READ), (false, READ), (true, WRITE), (true, NONE)] {
        let (mut poller, (old, _old_peer), (new, _new_peer)) =
            (Subject::new(), pair(b"x"), pair(b"x"));
        let mut number = OwnedFd::from(old);
        poller.watch(&number, 1, NONE, READ);
        if was_applied {
            assert_eq!(poller.poll(BOTH), [(1, READ)]);
        }
        poller.watch(&number, 1, READ, BOTH);
        poller.watch(&number, 1, BOTH, NONE);
        nix::unistd::dup2(&new, &mut number).unwrap();
        if new_interest != NONE {
            poller.watch(&number, 2, NONE, new_interest);
        }
        assert_eq!(
            poller.poll(BOTH),
            Vec::from_iter((new_interest != NONE).then_some((2, new_interest)))
        );
    }
}

#[test]
fn a_hang_up_is_readiness_with_its_data_intact_and_is_silent_without_interest() {
    let (mut poller, (mut socket, peer)) = (Subject::new(), pair(b"abc"));
    poller.watch(&socket, TOKEN, NONE, READ);
    peer.shutdown(Shutdown::Both).unwrap();
    assert_eq!(poller.poll(READ), [(TOKEN, READ)]);
    poller.watch(&socket, TOKEN, READ, NONE);
    assert!(poller.sleeps());
    poller.watch(&socket, TOKEN, NONE, READ);
    assert_eq!(io::read_to_string(&mut socket).unwrap(), "abc");
    assert_eq!(poller.poll(READ), [(TOKEN, READ)]);
}

#[test]
fn one_change_that_fails_is_reported_and_spoils_no_other() {
    let (mut poller, sockets) = (Subject::new(), [pair(b"x"), pair(b"x"), pair(b"x")]);
    let [(before, _a), (closed, _b), (after, _c)] = sockets;
    poller.watch(&closed, 0, NONE, READ);
    poller.poll(READ);
    poller.watch(&closed, 0, READ, NONE);
    drop(closed);
    poller.watch(&before, 1, NONE, READ);
    let refused =
        poller.0.watch(50_000, 2, NONE, READ).err().and_then(|error| error.raw_os_error());
    poller.watch(&after, 3, NONE, READ);

    let (failed, ready): (Vec<_>, Vec<_>) =
        poller.wait(Wait::Forever).0.into_iter().partition(|event| event.failure.is_some());
    assert_eq!(HashSet::from_iter(ready.iter().map(|event| event.token)), HashSet::from([1, 3]));
    let reports = refused
        .map(|errno| (2, errno))
        .into_iter()
        .chain(failed.iter().map(|event| (event.token, event.failure.unwrap())));
    assert_eq!(Vec::from_iter(reports), [(2, libc::EBADF)]);
}

#[test]
#[cfg(not(target_os = "netbsd"))] // It refuses the filter with EBADF.
fn a_pipe_with_no_reader_is_writable() {
    let (mut poller, (_, writer)) = (Subject::new(), io::pipe().unwrap());
    poller.watch(&writer, TOKEN, NONE, WRITE);
    assert_eq!(poller.poll(WRITE), [(TOKEN, WRITE)]);
}

#[test]
fn more_ready_descriptors_than_one_wait_returns_take_turns() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(2048), hard).unwrap();
    let (mut poller, (socket, _peer)) = (Subject::new(), pair(b"x"));
    let copies: Vec<_> = (0..1100).map(|_| socket.try_clone().unwrap()).collect();
    copies.iter().zip(0..).for_each(|(copy, token)| poller.watch(copy, token, NONE, READ));
    let (first, second) = (poller.poll(READ), poller.poll(READ));
    assert!(first.len() < copies.len());
    assert_eq!(
        first.iter().chain(&second).map(|&(token, _)| token).collect::<HashSet<_>>().len(),
        copies.len()
    );
}

#[test]
fn wakes_are_merged_and_remembered_and_the_waker_works_again() {
    let mut poller = Subject::new();
    let waker = poller.0.waker();
    for _ in 0..2 {
        waker.wake_by_ref();
        waker.wake_by_ref();
        assert!(poller.is_woken() && poller.sleeps());
    }
    (0..100_000).for_each(|_| waker.wake_by_ref());
    assert!(poller.is_woken() && poller.sleeps());
    drop(poller);
    waker.wake();
}

#[test]
fn changes_do_not_swallow_a_wake() {
    let (mut poller, (socket, _peer)) = (Subject::new(), pair(b""));
    poller.0.waker().wake();
    poller.watch(&socket, TOKEN, NONE, READ);
    assert!(poller.is_woken());
}

#[test]
fn a_distant_deadline_is_no_error_and_a_wake_from_another_thread_ends_it() {
    let mut poller = Subject::new();
    let century = Instant::now() + Duration::from_secs(100 * 365 * 24 * 60 * 60);
    poller.0.hand_over(Some(century)).unwrap();
    for wait in [Wait::Until(century), Wait::Forever] {
        let waker = poller.0.waker();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(10));
            waker.wake();
        });
        assert_eq!(poller.wait(wait), (Vec::new(), Wakeup::Explained));
    }
}

#[test]
fn a_deadline_under_a_millisecond_takes_one_wait() {
    let mut poller = Subject::new();
    for micros in [0, 1, 200, 900] {
        let deadline = Instant::now() + Duration::from_micros(micros);
        assert_eq!(poller.wait(Wait::Until(deadline)), (Vec::new(), Wakeup::Explained));
        assert!(Instant::now() >= deadline);
    }
}

#[test]
fn a_rebuild_forgets_descriptors_and_keeps_wakers_and_their_wakes() {
    let (mut poller, (socket, _peer)) = (Subject::new(), pair(b"x"));
    let waker = poller.0.waker();
    poller.watch(&socket, 1, NONE, READ);
    poller.poll(READ);
    waker.wake_by_ref();
    poller.0.rebuild().unwrap();
    assert!(poller.is_woken() && poller.sleeps());
    waker.wake_by_ref();
    assert!(poller.is_woken());
    poller.watch(&socket, 2, NONE, READ);
    assert_eq!(poller.poll(READ), [(2, READ)]);
}

#[test]
fn after_a_hand_over_the_descriptor_covers_deadlines_wakes_and_new_interest() {
    let (mut poller, (socket, _peer)) = (Subject::new(), pair(b"x"));
    for millis in [0, 20] {
        poller.0.hand_over(Some(Instant::now() + Duration::from_secs(600))).unwrap();
        assert!(!poller.is_readable(0));
        let deadline = Instant::now() + Duration::from_millis(millis);
        poller.0.hand_over(Some(deadline)).unwrap();
        assert!(poller.is_readable(20_000) && Instant::now() >= deadline);
        assert_eq!(poller.poll(BOTH), []);
    }
    poller.0.waker().wake();
    assert!(poller.is_readable(0) && poller.is_woken() && !poller.is_readable(0));
    poller.watch(&socket, TOKEN, NONE, READ);
    poller.0.hand_over(None).unwrap();
    assert!(poller.is_readable(0));
}
