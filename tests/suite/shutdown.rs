//! Stopping loops and groups.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use eddyline::testing::TestLoop;
use eddyline::{CloseReason, EventLoopGroup, Frame, LocalLoop, LoopState, ServerBootstrap};

use crate::support::*;

#[test]
fn listeners_stop_first_then_handlers_are_told_and_channels_drain() {
    in_own_process(|| {
        let rig = Rig::new();
        let (address, log) = (Arc::new(std::sync::OnceLock::new()), rig.log.clone());
        let own_address = Arc::clone(&address);
        let server = ServerBootstrap::new(&rig.group).pipeline(move |p| {
            let (address, probe): (_, Probe) = (Arc::clone(&own_address), log.probe());
            p.handler(probe.on("shutdown", move |cx| {
                assert!(TcpStream::connect(address.get().unwrap()).is_err());
                cx.write(pattern(16 * MIB).into()).map(|()| cx.close())
            }))
        });
        let server = server.bind("127.0.0.1:0").unwrap();
        let client = connect(*address.get_or_init(|| ip_of(&server)));
        rig.log.wait_for("active");
        let terminated = rig.group.shutdown_gracefully(Duration::ZERO, Duration::MAX);
        done(server.closed());
        assert_eq!(rig.event_loop().state(), LoopState::ShuttingDown);
        assert!(read_to_end(&client) == pattern(16 * MIB));

        // The client never closes, and is not waited for once it has acknowledged everything.
        done(terminated);
        assert_eq!(rig.event_loop().state(), LoopState::Terminated);
        assert_eq!(rig.log.closed().reason, CloseReason::Shutdown);
        rig.log.closed().to_result().unwrap();
    });
}

#[test]
fn the_timeout_aborts_what_is_left_and_then_hooks_run() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test
        .open(|p| p.handler::<Probe>(log.probe().on("shutdown", |cx| cx.write("unread".into()))));
    let entries = log.clone();
    test.enter(|local| {
        local.schedule(secs(3600), |_| panic!("a distant timer neither runs nor delays"));
        local.on_shutdown(move |local| entries.push(format!("hook {:?}", local.handle().state())));
    });
    peer.set_window(0);
    test.handle().shutdown_gracefully(secs(1), secs(100));
    let terminated = test.handle().shutdown_gracefully(secs(1), secs(10));
    test.advance(ms(9999));
    assert!(!terminated.is_complete());
    test.advance(ms(1));
    test.result(terminated).unwrap();
    assert_eq!(
        log.only(&["shutdown", "inactive", "hook"]),
        ["shutdown", "inactive", "hook ShutDown"]
    );
    assert_eq!(log.closed().unsent, 6);
    assert_fails(test.handle().execute(|_| ()), "the event loop has shut down");
}

#[test]
fn each_task_restarts_the_quiet_period() {
    let test = TestLoop::new();
    let terminated = test.handle().shutdown_gracefully(secs(2), secs(60));
    for _ in 0..3 {
        test.advance(ms(1999));
        test.result(test.handle().submit(|_| ()).unwrap()).unwrap();
    }
    test.advance(ms(1999));
    assert!(!terminated.is_complete());
    test.advance(ms(1));
    assert!(terminated.is_complete());
}

#[test]
fn every_loop_takes_tasks_until_all_have_drained() {
    let (group, log) = (EventLoopGroup::builder().loops(3).build().unwrap(), Log::default());
    let [busy, drained, unused] = group.loops() else { unreachable!() };
    done(drained.submit(|_| ()).unwrap());
    let entries = log.clone();
    let server = ServerBootstrap::new(busy)
        .pipeline(move |p| p.handler::<Probe>(entries.probe().on("shutdown", |_| Ok(()))));
    let client = connect(server.bind("127.0.0.1:0").unwrap().local_addr());
    log.wait_for("active");
    let terminated = group.shutdown_gracefully(Duration::ZERO, Duration::MAX);
    log.wait_for("shutdown");
    thread::sleep(ms(20));
    done(drained.submit(|_| ()).unwrap());
    done(unused.submit(|_| ()).unwrap());
    drop(client);
    done(terminated);
}

#[test]
fn whatever_races_a_shutdown_runs_or_is_refused_and_nothing_leaks() {
    in_own_process(|| {
        let before = open_descriptors();
        for round in 0..30 {
            let (group, log) =
                (EventLoopGroup::builder().loops(2).build().unwrap(), Log::default());
            let (entries, ran) = (log.clone(), Arc::new(AtomicUsize::new(0)));
            let server =
                ServerBootstrap::new(&group).pipeline(move |p| p.handler(echo(entries.probe())));
            let address = ip_of(&server.bind("127.0.0.1:0").unwrap());
            let client = connect(address);
            let channel = log.channel::<Frame>(0);
            thread::scope(|scope| {
                let submit = || {
                    let ran = Arc::clone(&ran);
                    group.next().submit(move |_| ran.fetch_add(1, Relaxed)).ok()
                };
                let tasks =
                    scope.spawn(move || std::iter::from_fn(submit).take(5000).collect::<Vec<_>>());
                let writes =
                    scope.spawn(|| (0..5000).map_while(|_| channel.write("x".into()).ok()).count());
                scope.spawn(|| (0..200).map_while(|_| TcpStream::connect(address).ok()).count());
                thread::sleep(Duration::from_micros(round * 100));
                let terminated = group.shutdown_gracefully(Duration::ZERO, PATIENCE);
                assert_eq!(read_to_end(client).len(), writes.join().unwrap());
                done(terminated);
                assert_eq!(tasks.join().unwrap().into_iter().map(done).count(), ran.load(Relaxed));
            });
            assert_eq!(log.count("registered"), log.count("inactive"));
        }
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn dropping_the_last_handle_drains_and_joins() {
    in_own_process(|| {
        let (group, log) = (EventLoopGroup::builder().loops(2).build().unwrap(), Log::default());
        let (handle, entries) = (group.loops()[0].clone(), log.clone());
        let server =
            ServerBootstrap::new(group).pipeline(move |p| p.handler(echo(entries.probe())));
        let server = server.bind("127.0.0.1:0").unwrap();
        let (address, mut client) = (server.local_addr(), connect(server.local_addr()));
        client.write_all(b"the server keeps its group alive").unwrap();
        log.wait_for("read");
        drop(server);
        assert_eq!((handle.state(), log.count("inactive")), (LoopState::Terminated, 1));
        assert_eq!(read_to_end(client), b"the server keeps its group alive");
        TcpListener::bind(address).unwrap();
    });
}

#[test]
fn the_last_handle_can_be_dropped_on_one_of_its_own_threads() {
    let group = EventLoopGroup::builder().loops(2).build().unwrap();
    let (terminated, handle, (hand_over, take)) =
        (group.terminated(), group.loops()[0].clone(), mpsc::channel());
    group.submit_to_each(|_| ()).unwrap();
    let dropped =
        handle.submit(move |_: &LocalLoop| drop::<EventLoopGroup>(take.recv().unwrap())).unwrap();
    hand_over.send(group).unwrap();
    done(dropped);
    done(terminated);
}

#[test]
fn a_loop_that_gets_work_during_a_shutdown_keeps_the_others_open() {
    let (group, log) = (EventLoopGroup::builder().loops(2).build().unwrap(), Log::default());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let open_on = |index: usize| {
        let log = log.clone();
        let bootstrap = eddyline::Bootstrap::new(&group.loops()[index]);
        done(bootstrap.connect(listener.local_addr().unwrap(), move |p| {
            p.handler::<Probe>(log.probe().on("shutdown", |_| Ok(())))
        }))
    };
    let first = open_on(0);
    let terminated = group.shutdown_gracefully(Duration::ZERO, Duration::MAX);
    let late = open_on(1);
    first.abort();
    done(first.closed());
    thread::sleep(ms(20));
    done(group.loops()[0].submit(|_| ()).unwrap());
    late.abort();
    done(terminated);
}
