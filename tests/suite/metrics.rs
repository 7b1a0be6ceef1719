//! A loop's figures, and its reports of callbacks that block it.

use std::sync::mpsc;
use std::thread;

use eddyline::testing::TestLoop;
use eddyline::{EventLoopGroup, Frame};

use crate::support::*;

#[test]
fn channels_bytes_and_closes_are_counted() {
    let test = TestLoop::new();
    let [asked, ended, broken, stalled] =
        [(); 4].map(|()| test.open(|p| p.handler::<Probe>(echo(Log::default().probe()))));
    stalled.set_window(3);
    stalled.send("0123456789");
    let metrics = test.handle().metrics();
    assert_eq!((metrics.channels, metrics.bytes_read), (4, 10));
    assert_eq!((metrics.bytes_written, metrics.pending_bytes), (3, 7));

    asked.channel().abort();
    ended.half_close();
    broken.reset();
    test.handle().shutdown_gracefully(ms(0), secs(1));
    test.advance(secs(1));
    let (metrics, closes) = (test.handle().metrics(), test.handle().metrics().closes);
    assert_eq!([closes.requested, closes.peer_closed, closes.failed, closes.shutdown], [1; 4]);
    assert_eq!((metrics.channels, metrics.pending_bytes, metrics.timers), (0, 0, 0));
}

#[test]
fn timers_busy_time_and_lag_follow_the_clock() {
    let test = TestLoop::new();
    for (delay, work) in [(1, 70), (2, 20), (60, 0)] {
        let clock = test.clone();
        test.enter(|local| local.schedule(secs(delay), move |_| clock.spend(ms(work))));
    }
    assert_eq!(test.handle().metrics().timers, 3);
    test.advance(secs(10));
    let metrics = test.handle().metrics();
    assert_eq!((metrics.timers, metrics.busy, metrics.lag), (1, ms(90), ms(70)));
    test.advance(secs(2));
    assert_eq!(test.handle().metrics().lag, ms(0));
    test.advance(secs(60));
}

#[test]
fn a_blocked_loop_still_shows_its_queue_and_its_lag() {
    let group = EventLoopGroup::builder().loops(2).build().unwrap();
    let (event_loop, (release, held)) = (group.next(), mpsc::channel::<()>());
    let (started, has_started) = mpsc::channel();
    event_loop.execute(move |_| _ = (started.send(()), held.recv())).unwrap();
    has_started.recv().unwrap();
    (0..100).for_each(|_| event_loop.execute(|_| ()).unwrap());
    thread::sleep(ms(20));
    let metrics = group.metrics();
    assert!(metrics.queued_tasks == 100 && metrics.lag >= ms(20), "{metrics:?}");
    drop(release);
    eventually(|| group.metrics().queued_tasks == 0 && group.metrics().busy >= ms(20));
}

#[test]
fn an_idle_loop_does_not_wake() {
    let rig = Rig::new();
    rig.on_loop(|_| ());
    rig.assert_idle();
    let before = rig.group.metrics().wakeups;
    rig.on_loop(|_| ());
    rig.assert_idle();
    assert_eq!(rig.group.metrics().wakeups, before + 1);
}

#[test]
fn a_callback_that_blocks_is_reported_with_its_channel() {
    in_own_process(|| {
        let mut expected = Vec::new();
        let log = traced(|| {
            let test = TestLoop::new();
            let clock = test.clone();
            let slow = Log::default().probe().on_read(move |cx, bytes: Frame| {
                let (later, time) = (clock.clone(), ms(bytes[0].into()));
                cx.schedule(secs(1), move |_, _| Ok(later.spend(2 * time)));
                Ok(clock.spend(time))
            });
            let bystander = test.open(|p| p.handler::<Probe>(echo(Log::default().probe())));
            let peer = test.open(|p| p.handler::<Probe>(slow));
            let clock = test.clone();
            for millis in [49, 100] {
                peer.send([millis]);
                bystander.send("x");
            }
            test.enter(|local| local.schedule(secs(5), move |_| clock.spend(ms(300))));
            test.advance(secs(10));
            let channel =
                |took| format!("a channel blocked its event loop {} {took}", peer.channel().id());
            expected = vec![
                channel("100ms"),
                channel("200ms"),
                "a timer blocked its event loop 300ms".into(),
            ];
            peer.reset();
        });
        let expected =
            Vec::from_iter(expected.iter().map(|line| format!("eddyline::blocked {line}")));
        assert_eq!(log.only(&["eddyline::blocked"]), expected);
    });
}

#[test]
fn the_real_clock_finds_a_task_and_a_call_that_block() {
    in_own_process(|| {
        let log = traced(|| {
            let rig = Rig::new();
            let _client = rig.client(|p, probe: Probe| p.handler(probe));
            let channel = rig.log.channel::<Frame>(0);
            rig.event_loop().execute(|_| thread::sleep(ms(130))).unwrap();
            done(channel.call(|_: &mut Probe, _| Ok(thread::sleep(ms(130)))));
        });
        assert!(
            log.count("eddyline::blocked a task") > 0
                && log.count("eddyline::blocked a channel") > 0
        );
    });
}
