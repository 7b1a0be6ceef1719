//! Signals: real ones, each test in a process of its own, and those of a test loop.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, channel};
use std::{mem, ptr};

use eddyline::testing::TestLoop;
use eddyline::{EmbeddedLoop, EventLoop, EventLoopGroup, Frame, LoopState, Signal};
use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sighandler_t, siginfo_t};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::errno::Errno;

use crate::support::*;

static FOREIGN_CALLS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn foreign(_: c_int) {
    FOREIGN_CALLS.fetch_add(1, SeqCst);
}

fn subscribe(event_loop: &EventLoop, signal: Signal, flow: ControlFlow<()>) -> Receiver<()> {
    let (sender, calls) = channel();
    event_loop.on_signal(signal, move |_| sender.send(()).map_or(Break(()), |()| flow)).unwrap();
    calls
}

/// The handler has run when this returns.
fn raise(number: c_int) {
    // SAFETY: the call takes no pointers.
    assert_eq!(unsafe { libc::raise(number) }, 0);
}

fn handler_of(number: c_int) -> sighandler_t {
    // SAFETY: all zeros is a valid action, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(number: c_int, handler: sighandler_t, flags: c_int) {
    // SAFETY: all zeros is a valid action, and this file's handlers are async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        libc::sigaction(number, &action, ptr::null_mut());
    }
}

fn run_dry(embedded: &mut EmbeddedLoop) {
    while embedded.turn(Some(ms(0))).unwrap() {}
}

#[test]
fn each_subscriber_gets_its_own_signal_from_the_moment_that_it_asks() {
    in_own_process(|| {
        use Signal::*;
        let mut embedded = EmbeddedLoop::new().unwrap();
        let signals = [Hangup, Interrupt, Quit, Terminate, User1, User2, Child, WindowChange];
        let pairs =
            signals.map(|it| [(); 2].map(|()| subscribe(embedded.handle(), it, Continue(()))));
        let numbers = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD, SIGWINCH];
        for (index, number) in numbers.into_iter().enumerate() {
            (0..=index).for_each(|_| raise(number));
        }
        run_dry(&mut embedded);
        for (index, pair) in pairs.into_iter().enumerate() {
            assert_eq!(pair.map(|calls| calls.try_iter().count()), [index + 1; 2]);
        }
    });
}

#[test]
fn the_earlier_disposition_returns_with_the_last_subscriber_and_pipes_are_reused() {
    in_own_process(|| {
        let mut descriptors = None;
        for earlier in [SIG_DFL, SIG_IGN, foreign as *const () as sighandler_t] {
            set_handler(SIGUSR1, earlier, 0);
            let (mut embedded, before) = (EmbeddedLoop::new().unwrap(), FOREIGN_CALLS.load(SeqCst));
            let flows = [Break(()), Continue(())];
            let calls = flows.map(|flow| subscribe(embedded.handle(), Signal::User1, flow));
            for _ in 0..2 {
                raise(SIGUSR1);
                run_dry(&mut embedded);
            }
            assert_eq!(calls.map(|calls| calls.try_iter().count()), [1, 2]);
            assert_eq!(FOREIGN_CALLS.load(SeqCst) - before, if earlier > SIG_IGN { 2 } else { 0 });
            // It stays in the pipe, and the next subscriber must not get it.
            raise(SIGUSR1);
            drop(embedded);
            assert_eq!(handler_of(SIGUSR1), earlier);
            assert_eq!(*descriptors.get_or_insert_with(open_descriptors), open_descriptors());
        }
    });
}

#[test]
fn a_later_handler_that_chains_to_ours_is_left_alone() {
    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    static OURS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn later(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
        foreign(number);
        // SAFETY: the library installs its handler with SA_SIGINFO.
        unsafe { mem::transmute::<usize, Handler>(OURS.load(SeqCst))(number, info, context) }
    }
    in_own_process(|| {
        let mut embedded = EmbeddedLoop::new().unwrap();
        for round in 1..=2 {
            let calls = subscribe(embedded.handle(), Signal::User1, Break(()));
            if round == 1 {
                OURS.store(handler_of(SIGUSR1), SeqCst);
                set_handler(SIGUSR1, later as Handler as sighandler_t, libc::SA_SIGINFO);
            }
            raise(SIGUSR1);
            run_dry(&mut embedded);
            assert_eq!((calls.try_iter().count(), FOREIGN_CALLS.load(SeqCst)), (1, round));
        }
    });
}

#[test]
fn a_flood_neither_blocks_the_handler_nor_changes_errno() {
    in_own_process(|| {
        let mut embedded = EmbeddedLoop::new().unwrap();
        let calls = subscribe(embedded.handle(), Signal::User1, Continue(()));
        Errno::EDOM.set();
        (0..70_000).for_each(|_| raise(SIGUSR1));
        assert_eq!(Errno::last(), Errno::EDOM);
        run_dry(&mut embedded);
        assert!(calls.try_iter().count() > 0);
    });
}

#[test]
fn subscribers_are_limited() {
    in_own_process(|| {
        let embedded = EmbeddedLoop::new().unwrap();
        let subscribe = || embedded.handle().on_signal(Signal::User2, |_| Continue(()));
        (0..64).for_each(|_| subscribe().unwrap());
        assert_fails(subscribe(), "64 subscribers");
    });
}

#[test]
fn a_group_stops_on_either_signal_or_when_it_is_dropped() {
    in_own_process(|| {
        let earlier = handler_of(SIGTERM);
        for number in [Some(SIGTERM), Some(SIGINT), None] {
            let group = EventLoopGroup::builder().loops(2).build().unwrap();
            group.shutdown_on_signal(secs(600)).unwrap();
            let terminated = group.terminated();
            match number {
                Some(number) => raise(number),
                None => drop(group),
            }
            done(terminated);
            assert_eq!(handler_of(SIGTERM), earlier);
        }
    });
}

#[test]
fn a_shutdown_waits_for_its_timeout_or_a_second_signal() {
    let endings: [fn(&TestLoop); 2] =
        [|test| test.advance(secs(1)), |test| test.raise(Signal::Interrupt)];
    for end in endings {
        let test = TestLoop::new();
        EventLoopGroup::from(test.handle()).shutdown_on_signal(secs(10)).unwrap();
        let mut owed = Vec::new();
        let silent = Log::default().probe::<Frame, Frame>().on_read(move |cx, _| {
            owed.push(cx.reply_later());
            Ok(())
        });
        let peer = test.open(|p| p.handler(silent));
        peer.send("never answered");
        test.raise(Signal::Hangup);
        assert_eq!(test.handle().state(), LoopState::Running);
        test.raise(Signal::Terminate);
        test.advance(secs(9));
        assert_eq!(test.handle().state(), LoopState::ShuttingDown);
        end(&test);
        assert_eq!(test.handle().state(), LoopState::Terminated);
        assert_fails(test.handle().on_signal(Signal::Quit, |_| Continue(())), "shut down");
    }
}
