//! The simulator itself: it finds what it should, says so clearly, and replays.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use eddyline::testing::{Simulation, simulate};
use eddyline::{
    Bootstrap, Channel, Context, Error, Frame, Handler, LocalLoop, Promise, Result, ServerBootstrap,
};

use crate::{SEEDS, Shared, broadcast, chaos};

/// Ignores a shutdown, and the end of its input.
#[derive(Clone, Copy)]
struct Stubborn(fn(&[u8]));

impl Handler for Stubborn {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        self.0(&bytes);
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }

    fn shutdown(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }
}

fn connect(sim: &Simulation, handler: Stubborn) -> Result<Channel<Frame>> {
    let server = ServerBootstrap::new(sim.loops()).pipeline(move |p| p.handler(handler));
    let address = server.bind("127.0.0.1:0")?.local_addr();
    sim.wait(Bootstrap::new(sim.loops()).connect(address, move |p| p.handler(handler)))
}

#[track_caller]
fn assert_finds(expected: &str, scenario: impl FnMut(&Simulation) -> Result<()>) -> String {
    let failure = catch_unwind(AssertUnwindSafe(|| simulate(SEEDS, scenario))).unwrap_err();
    let report = *failure.downcast::<String>().unwrap();
    assert!(report.contains(expected), "{report}");
    report
}

#[test]
fn a_handler_that_takes_a_read_for_a_message_is_found_and_its_seed_fails_again() {
    let scenario = |sim: &Simulation| {
        let channel = connect(sim, Stubborn(|bytes| assert!(bytes == b"hello", "half a message")))?;
        _ = channel.write("hello".into());
        sim.advance(Duration::from_secs(1));
        sim.wait(sim.loops().shutdown_gracefully(Duration::ZERO, Duration::ZERO))
    };
    let report = assert_finds("half a message", scenario);
    let (_, rest) = report.split_once("replay it with EDDYLINE_SEEDS=").unwrap();
    let seed: u64 = rest.lines().next().unwrap().parse().unwrap();
    let again = catch_unwind(|| simulate(seed..seed + 1, scenario)).unwrap_err();
    assert_eq!(again.downcast_ref(), Some(&report));
}

#[test]
fn a_channel_that_outlives_the_shutdown_is_found() {
    assert_finds("channels stayed open", |sim| connect(sim, Stubborn(|_| ())).map(drop));
}

#[test]
fn a_spin_is_found() {
    fn again(local: &LocalLoop) {
        local.at_end_of_turn(again);
    }
    assert_finds("a loop spins", |sim| Ok(sim.loops().next().execute(again)?));
}

#[test]
fn traffic_that_never_ends_is_found() {
    struct Parrot;
    impl Handler for Parrot {
        type In = Frame;
        type Out = Frame;
        fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
            cx.write(bytes)
        }
    }
    assert_finds("answer each other for ever", |sim| {
        ServerBootstrap::new(sim.loops()).pipeline(|p| p.handler(Parrot)).bind("[::]:7")?;
        let channel =
            sim.wait(Bootstrap::new(sim.loops()).connect("[::1]:7", |p| p.handler(Parrot)))?;
        _ = channel.write("!".into());
        sim.wait(channel.closed())
    });
}

#[test]
fn offloaded_work_runs_after_the_call_that_offloads_it() {
    simulate(SEEDS, |sim| {
        let lock = Shared::<()>::default();
        let (for_job, guard) = (Shared::clone(&lock), lock.lock().unwrap());
        let job = sim.loops().next().offload(move || assert!(for_job.try_lock().is_ok()))?;
        drop(guard);
        sim.wait(job)
    });
}

#[test]
fn addresses_collide_as_they_do_on_a_real_machine() {
    simulate(0..1, |sim| {
        let bind = |address, shares| {
            let bootstrap = ServerBootstrap::new(sim.loops()).reuse_port(shares);
            bootstrap.pipeline(|p| p.handler(Stubborn(|_| ()))).bind(address).is_ok()
        };
        assert!(bind("0.0.0.0:32768", false) && bind("[::1]:32768", false));
        assert!(!bind("127.0.0.1:32768", true) && !bind("[::]:32768", false));
        assert!(bind("127.0.0.1:0", false) && bind("[::]:1", true) && bind("[::]:1", true));
        Ok(())
    });
}

#[test]
fn a_completion_that_never_comes_is_found() {
    assert_finds("a completion never came", |sim| {
        let (_kept, completion) = Promise::new();
        sim.wait(completion)
    });
}

#[test]
fn an_error_is_excused_only_by_a_disruption() {
    assert_finds("no disruption: unprovoked", |_| Err(Error::other("unprovoked")));
    let mut failures = 0;
    simulate(SEEDS, |sim| {
        let refused = connect(sim, Stubborn(|_| ())).inspect_err(|_| failures += 1);
        sim.wait(sim.loops().shutdown_gracefully(Duration::ZERO, Duration::ZERO))?;
        refused.map(drop)
    });
    assert!(failures > 0);
}

#[test]
fn every_seed_replays_exactly_and_they_reach_every_kind_of_ending() {
    let [first, second] = [(); 2].map(|()| {
        let mut diaries = Vec::new();
        simulate(SEEDS, |sim| chaos::scenario(sim).map(|diary| diaries.push(diary)));
        simulate(SEEDS, |sim| {
            broadcast::scenario(sim)
                .map(|()| diaries.push(vec![format!("{sim:?} {}", sim.random(usize::MAX))]))
        });
        diaries
    });
    assert!(first == second);
    assert!(BTreeSet::from_iter(&first).len() > first.len() * 3 / 4, "the runs hardly differ");
    let everything = first.concat().concat();
    for ending in
        ["refused", "reset by peer", "Broken pipe", "timed out", "cannot watch", "limit of"]
    {
        assert!(everything.contains(ending), "no channel ended with {ending:?}");
    }
}
