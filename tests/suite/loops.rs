//! Tasks, wake-ups, budgets and threads.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::os::unix::thread::RawPthread;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use eddyline::{
    BusyPoll, EmbeddedLoop, ErrorKind, EventLoopGroup, FileRegion, Frame, LocalLoop, LoopState,
    Outlook, Select, SelectStrategy,
};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::support::*;

#[test]
fn no_wake_up_is_lost_in_a_million_round_trips() {
    static RUN: AtomicUsize = AtomicUsize::new(0);
    let rig = Rig::new();
    for expected in 1..=1_000_000 {
        rig.event_loop().execute(|_| _ = RUN.fetch_add(1, Relaxed)).unwrap();
        let deadline = Instant::now() + PATIENCE;
        while RUN.load(Relaxed) != expected {
            assert!(Instant::now() < deadline, "task {expected} never ran");
            thread::yield_now();
        }
    }
    rig.assert_idle();
}

#[test]
fn tasks_keep_each_producers_order() {
    let (rig, seen) = (Rig::new(), Arc::new(Mutex::new([0; 4])));
    thread::scope(|scope| {
        for producer in 0..4 {
            let (rig, seen) = (&rig, &seen);
            scope.spawn(move || {
                for nth in 0..20_000 {
                    let seen = Arc::clone(seen);
                    let count_if_next = move |_: &LocalLoop| {
                        let count = &mut seen.lock().unwrap()[producer];
                        *count += usize::from(*count == nth);
                    };
                    rig.event_loop().execute(count_if_next).unwrap();
                }
            });
        }
    });
    assert_eq!(rig.on_loop(move |_| *seen.lock().unwrap()), [20_000; 4]);
}

#[test]
fn a_late_wake_up_never_reaches_a_reused_descriptor() {
    for _ in 0..100 {
        let group = EventLoopGroup::builder().loops(1).build().unwrap();
        let handle = group.next().clone();
        done(handle.submit(|_| ()).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                while handle.execute(|_| ()).is_ok() {
                    thread::yield_now()
                }
            });
            group.shutdown_gracefully(Duration::ZERO, Duration::ZERO);
            drop(group);
            let files: Vec<_> = (0..8).map(|_| temporary_file(b"")).collect();
            done(handle.shutdown_gracefully(Duration::ZERO, Duration::ZERO));
            assert!(files.iter().all(|file| file.metadata().unwrap().len() == 0));
        });
    }
}

#[test]
fn work_that_resubmits_itself_starves_nothing() {
    fn task(local: &LocalLoop) {
        _ = local.handle().execute(task);
    }
    fn timer(local: &LocalLoop) {
        local.schedule(Duration::ZERO, timer);
    }
    fn end_of_turn(local: &LocalLoop) {
        local.at_end_of_turn(end_of_turn);
    }
    fn refill(cx: &mut eddyline::Context<'_, Probe>) -> eddyline::Result<()> {
        let flushed = cx.flushed();
        cx.when_done(flushed, |_, cx, _| refill(cx));
        cx.write("more".into())
    }
    let rig = Rig::new();
    let fed = rig.client(|p, probe| p.handler(probe.on("active", refill)));
    let reader = thread::spawn(move || _ = (&fed).read_to_end(&mut Vec::new()));
    rig.on_loop(|local| [task, timer, end_of_turn].into_iter().for_each(|start| start(local)));

    assert_echoes(&rig.client(|p, probe| p.handler(echo(probe))), b"I/O goes on");
    let log = rig.log.clone();
    rig.event_loop().schedule(ms(5), move |_| log.push("timer")).unwrap();
    rig.log.wait_for("timer");
    done(rig.group.shutdown_gracefully(Duration::ZERO, ms(50)));
    reader.join().unwrap();
}

#[test]
fn a_flood_and_a_huge_download_leave_turns_for_others() {
    let (rig, stop) = (Rig::new(), AtomicBool::new(false));
    let file = temporary_file(b"");
    file.set_len(1 << 40).unwrap();
    let region = FileRegion::new(file).unwrap();
    let download = rig.client(move |p, probe| {
        let region = region.clone();
        p.handler(probe.on("active", move |cx| cx.write(region.clone())))
    });
    let flood = rig.client(|p, probe: Probe| p.handler(probe));
    let pings = rig.client(|p, probe| p.handler(echo(probe)));
    thread::scope(|scope| {
        let (mut buffer, junk) = (vec![0; MIB], pattern(MIB));
        let (stop, mut download, mut flood) = (&stop, &download, &flood);
        scope.spawn(move || {
            while !stop.load(Relaxed) {
                download.read_exact(&mut buffer).unwrap()
            }
        });
        scope.spawn(move || {
            while !stop.load(Relaxed) {
                flood.write_all(&junk).unwrap()
            }
        });
        rig.log.wait_for("read");
        (0..100).for_each(|_| assert_echoes(&pings, b"ping"));
        stop.store(true, Relaxed);
    });
}

#[test]
fn signals_neither_hasten_a_timer_nor_lose_a_wake_up() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: the handler does nothing, and no other test uses this signal.
    unsafe { signal(Signal::SIGUSR1, SigHandler::Handler(ignore)) }.unwrap();
    let rig = Rig::new();
    let loop_thread = rig.on_loop(|_| pthread_self() as RawPthread as usize);
    let (start, (fired, has_fired)) = (Instant::now(), mpsc::channel());
    rig.event_loop().schedule(ms(100), move |_| fired.send(Instant::now()).unwrap()).unwrap();
    let fired_at = loop {
        pthread_kill(loop_thread as _, Signal::SIGUSR1).unwrap();
        if let Ok(time) = has_fired.recv_timeout(ms(1)) {
            break time;
        }
        assert_eq!(rig.on_loop(|_| 1), 1);
    };
    assert!(fired_at - start >= ms(100));
    rig.assert_idle();
}

#[test]
fn a_panic_ends_only_its_task_or_channel() {
    let rig = Rig::new();
    rig.event_loop().execute(|_| panic!("in a task")).unwrap();
    rig.event_loop()
        .schedule_at_fixed_rate(ms(0), ms(1), |_| -> ControlFlow<()> { panic!("in a timer") })
        .unwrap();
    assert_fails(
        outcome(rig.event_loop().submit(|_| panic!("in {}", "submit")).unwrap()),
        "panicked: in submit",
    );

    let address = rig.serve(|p, probe| {
        p.codec(eddyline::codec::Lines::new()).handler(probe.on_read(|cx, line: Frame| {
            assert_ne!(line, "boom");
            cx.write(line)
        }))
    });
    let (mut doomed, bystander) = (connect(address), connect(address));
    doomed.write_all(b"before\nboom\nafter\n").unwrap();
    assert_eq!(read_to_end(doomed), b"before\n");
    assert!(matches!(rig.log.closed().error.unwrap().kind(), ErrorKind::Panicked(_)));
    assert_echoes(&bystander, b"unharmed\n");
    rig.assert_idle();
}

#[test]
fn a_loop_cannot_wait_for_itself() {
    let rig = Rig::new();
    assert!(!rig.event_loop().in_event_loop());
    assert!(rig.on_loop(|local| local.handle().in_event_loop()));
    assert_fails(
        rig.on_loop(|local| local.handle().submit(|_| ()).unwrap().wait()),
        "would block this thread's event loop",
    );
}

#[test]
fn threads_start_on_first_use_as_the_builder_says() {
    let log = Log::default();
    let started = log.clone();
    let group = EventLoopGroup::builder()
        .loops(3)
        .thread_name("worker")
        .stack_size(16 * MIB)
        .on_thread_start(move |index| {
            started.push(format!("{index} {}", thread::current().name().unwrap()))
        })
        .build()
        .unwrap();
    let deep = |_: &LocalLoop| std::hint::black_box(&mut [1_u8; 4 * MIB])[0];
    assert_eq!(done(group.loops()[1].submit(deep).unwrap()), 1);
    let states: Vec<_> = group.loops().iter().map(|each| each.state()).collect();
    assert_eq!(states, [LoopState::NotStarted, LoopState::Running, LoopState::NotStarted]);
    drop(group);
    assert_eq!(log.all(), ["1 worker-1"]);
}

#[test]
fn a_thread_that_cannot_start_is_that_calls_error() {
    let group = EventLoopGroup::builder().loops(1).stack_size(usize::MAX / 4).build().unwrap();
    assert_fails(group.next().execute(|_| ()), "cannot start an event loop's thread");
    assert_eq!(group.next().state(), LoopState::NotStarted);
}

#[test]
fn loops_are_chosen_in_turn_or_by_the_chooser() {
    let picks = |group: EventLoopGroup| -> Vec<_> {
        (0..4)
            .map(|_| group.next())
            .map(|next| group.loops().iter().position(|each| each == next).unwrap())
            .collect()
    };
    assert_eq!(picks(EventLoopGroup::builder().loops(3).build().unwrap()), [0, 1, 2, 0]);
    assert_eq!(
        picks(EventLoopGroup::builder().loops(3).chooser(|loops| loops.len() + 2).build().unwrap()),
        [2; 4]
    );
}

#[test]
fn bad_settings_say_what_is_wrong() {
    assert_fails(EventLoopGroup::builder().loops(0).build(), "from 1 to 4096 loops, not 0");
    assert_fails(EventLoopGroup::builder().io_ratio(101).build(), "io_ratio must be from 1 to 100");
    assert_fails(EventLoopGroup::builder().thread_name("a\0").build(), "contains a NUL");
    assert_fails(
        EventLoopGroup::builder().blocking_pool(0, 1).build_embedded(),
        "at least one thread",
    );
}

#[test]
fn a_half_built_group_closes_what_it_had_opened() {
    in_own_process(|| {
        let before = open_descriptors();
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 32, 32).unwrap();
        assert_fails(EventLoopGroup::builder().loops(64).build(), "Too many open files");
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn a_bounded_queue_hands_the_task_back_and_lets_a_close_through() {
    let mut embedded = EventLoopGroup::builder().max_queued_tasks(2).build_embedded().unwrap();
    let (handle, log) = (embedded.handle().clone(), Log::default());
    let task = |name| {
        let log = log.clone();
        move |_: &LocalLoop| log.push(name)
    };
    handle.execute(task("first")).unwrap();
    handle.execute(task("second")).unwrap();
    let rejected = handle.execute(task("third")).unwrap_err();
    assert_fails(Err::<(), _>(&rejected), "limit of 2 queued tasks");
    let server = eddyline::ServerBootstrap::new(&handle)
        .pipeline(|p| p.handler(echo(Log::default().probe())));
    embedded.run_until(server.bind("127.0.0.1:0").unwrap().close()).unwrap();
    embedded.run_until(handle.submit(rejected.task).unwrap()).unwrap();
    assert_eq!(log.all(), ["first", "second", "third"]);
}

#[test]
fn a_turn_runs_timers_then_tasks_then_end_of_turn_tasks() {
    let (mut embedded, log) = (EmbeddedLoop::new().unwrap(), Log::default());
    let [end, task, timer] = ["end of turn", "task", "timer"].map(|name| {
        let log = log.clone();
        move |_: &LocalLoop| log.push(name)
    });
    embedded.handle().execute(task).unwrap();
    embedded
        .enter(|local| (local.at_end_of_turn(end), local.schedule(Duration::ZERO, timer)))
        .unwrap();
    assert!(embedded.turn(None).unwrap());
    assert_eq!(log.all(), ["timer", "task", "end of turn"]);
}

#[test]
fn io_ratio_shares_a_turn_between_io_and_tasks() {
    let tasks_in_one_turn = |ratio| {
        let mut embedded = EventLoopGroup::builder().io_ratio(ratio).build_embedded().unwrap();
        let log = Log::default();
        for log in std::iter::repeat_n(log.clone(), 1000) {
            embedded.handle().execute(move |_| log.push("task")).unwrap();
        }
        embedded.enter(|local| local.schedule(Duration::ZERO, |_| thread::sleep(ms(200)))).unwrap();
        embedded.turn(None).unwrap();
        log.count("task")
    };
    assert_eq!(tasks_in_one_turn(100), 64);
    assert_eq!(tasks_in_one_turn(1), 1000);
}

#[test]
fn busy_polling_goes_on_for_its_time_and_then_sleeps() {
    let log = Log::default();
    let (decisions, mut strategy) = (log.clone(), BusyPoll(ms(20)));
    let recording = move |outlook: Outlook| {
        let select = strategy.select(outlook);
        decisions.push(format!("{select:?} {}", outlook.idle_for >= ms(20)));
        select
    };
    let group = EventLoopGroup::builder().loops(1).select_strategy(recording).build().unwrap();
    group.next().execute(|_| ()).unwrap();
    log.wait_for("Sleep");
    assert!(log.count("Poll false") > 1);
    assert_eq!(log.only(&["Sleep", "Poll true"]), ["Sleep true"]);
}

#[test]
fn no_strategy_can_strand_a_task() {
    let group =
        EventLoopGroup::builder().loops(1).select_strategy(|_| Select::Sleep).build().unwrap();
    let inner = done(group.next().submit(|local| local.handle().submit(|_| 7).unwrap()).unwrap());
    assert_eq!(done(inner), 7);
}

#[test]
fn rebuilding_the_poller_under_traffic_loses_nothing() {
    let rig = Rig::new();
    let (address, sent) = (rig.serve(|p, probe| p.handler(echo(probe))), pattern(8 * MIB));
    let client = connect(address);
    thread::scope(|scope| {
        scope.spawn(|| (&client).write_all(&sent).unwrap());
        for expected in sent.chunks(64 * 1024) {
            done(rig.event_loop().rebuild_poller());
            assert!(read_exactly(&client, expected.len()) == expected);
        }
    });
    assert_echoes(&connect(address), b"the listener moved too");
    rig.assert_idle();
}

#[test]
fn each_loop_has_its_own_values() {
    let group = EventLoopGroup::builder().loops(2).build().unwrap();
    let count = |local: &LocalLoop| {
        let counter = local.get_or_init(|| std::cell::Cell::new(0));
        counter.set(counter.get() + 1);
        counter.get()
    };
    done(group.loops()[1].submit(count).unwrap());
    assert_eq!(Vec::from_iter(group.submit_to_each(count).unwrap().into_iter().map(done)), [1, 2]);
}

#[test]
fn the_blocking_pool_is_bounded() {
    let group = EventLoopGroup::builder().blocking_pool(2, 1).build().unwrap();
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock().unwrap();
    let offload = || {
        let gate = Arc::clone(&gate);
        group.next().offload(move || gate.lock().map(|_| thread::current().id()).unwrap())
    };
    let jobs = [(); 3].map(|()| offload().unwrap());
    assert_fails(offload(), "limit of 1 queued blocking jobs");
    drop(closed);
    assert!(std::collections::HashSet::from(jobs.map(done)).len() <= 2);
}
