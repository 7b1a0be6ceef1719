//! A loop on the caller's thread, and inside another loop.

use std::io::Write;
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use eddyline::{EmbeddedLoop, LoopState, Promise, ServerBootstrap};
use nix::poll::{PollFd, PollFlags, poll};

use crate::support::*;

fn is_readable(embedded: &EmbeddedLoop, within_ms: u16) -> bool {
    poll(&mut [PollFd::new(embedded.as_fd(), PollFlags::POLLIN)], within_ms).unwrap() == 1
}

/// Plays an outer loop, which turns this one only when its descriptor says so.
#[track_caller]
fn drive_until(embedded: &mut EmbeddedLoop, log: &Log, entry: &str) {
    while log.count(entry) == 0 {
        assert!(is_readable(embedded, 60_000), "nothing announced {entry:?}");
        embedded.turn(Some(Duration::ZERO)).unwrap();
    }
    let fell_silent =
        (0..5).any(|_| !embedded.turn(Some(Duration::ZERO)).unwrap() && !is_readable(embedded, 0));
    assert!(fell_silent);
}

#[test]
fn the_descriptor_announces_tasks_timers_and_io() {
    let (mut embedded, log) = (EmbeddedLoop::new().unwrap(), Log::default());
    assert!(!is_readable(&embedded, 0));

    let (handle, entries) = (embedded.handle().clone(), log.clone());
    thread::spawn(move || handle.execute(move |_| entries.push("task")).unwrap());
    drive_until(&mut embedded, &log, "task");

    let (entries, set_at) = (log.clone(), Instant::now());
    embedded.enter(|local| local.schedule(ms(20), move |_| entries.push("timer"))).unwrap();
    drive_until(&mut embedded, &log, "timer");
    assert!(set_at.elapsed() >= ms(20));

    let entries = log.clone();
    embedded.enter(|local| local.at_end_of_turn(move |_| entries.push("end of turn"))).unwrap();
    drive_until(&mut embedded, &log, "end of turn");

    let entries = log.clone();
    let server =
        ServerBootstrap::new(embedded.handle()).pipeline(move |p| p.handler(echo(entries.probe())));
    let mut client = connect(server.bind("127.0.0.1:0").unwrap().local_addr());
    client.write_all(b"ping").unwrap();
    drive_until(&mut embedded, &log, "read ping");
    assert_eq!(read_exactly(&client, 4), b"ping");

    log.channel::<eddyline::Frame>(0).write("between turns".into()).unwrap();
    log.channel::<eddyline::Frame>(0).fire_user_event("written");
    drive_until(&mut embedded, &log, "written");
    assert_eq!(read_exactly(&client, 13), b"between turns");
}

#[test]
fn a_turn_sleeps_until_its_timeout() {
    let (mut embedded, start) = (EmbeddedLoop::new().unwrap(), Instant::now());
    assert!(!embedded.turn(Some(ms(20))).unwrap());
    assert!(start.elapsed() >= ms(20));
}

#[test]
fn run_returns_after_a_shutdown() {
    let mut embedded = EmbeddedLoop::new().unwrap();
    embedded
        .handle()
        .schedule(ms(1), |local| _ = local.handle().shutdown_gracefully(ms(0), PATIENCE))
        .unwrap();
    embedded.run().unwrap();
    assert_eq!(embedded.handle().state(), LoopState::Terminated);
    assert!(!embedded.turn(None).unwrap());
}

#[test]
fn its_thread_runs_until_a_completion_and_cannot_block_on_one() {
    let (mut embedded, (promise, mut completion)) = (EmbeddedLoop::new().unwrap(), Promise::new());
    assert_fails(completion.wait_timeout(PATIENCE), "would block");
    thread::spawn(move || promise.complete(Ok(7)));
    assert_eq!(embedded.run_until(completion).unwrap(), 7);
}

#[test]
fn it_keeps_its_poller() {
    let mut embedded = EmbeddedLoop::new().unwrap();
    assert_fails(
        embedded.run_until(embedded.handle().rebuild_poller()),
        "an embedded loop keeps its poller",
    );
}

#[test]
fn the_descriptor_falls_silent_after_termination() {
    let mut embedded = EmbeddedLoop::new().unwrap();
    embedded.handle().shutdown_gracefully(ms(0), PATIENCE);
    assert!((0..5).any(|_| embedded.turn(Some(ms(0))).is_ok() && !is_readable(&embedded, 0)));
    assert_eq!(embedded.handle().state(), LoopState::Terminated);
}
