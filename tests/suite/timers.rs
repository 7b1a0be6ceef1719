//! Timers, on the virtual clock where the real one is not the point.

use std::cell::Cell;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use eddyline::LocalLoop;
use eddyline::testing::TestLoop;

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn logging(
    log: &Log,
    entry: impl ToString + Send + 'static,
) -> impl FnOnce(&LocalLoop) + Send + 'static {
    let log = log.clone();
    move |_| log.push(entry)
}

#[test]
fn a_timer_under_a_millisecond_is_never_early_and_never_spins() {
    let (rig, period) = (Rig::new(), Duration::from_micros(900));
    let (tick, ticks) = mpsc::channel();
    let mut runs = 0;
    let task = move |_: &LocalLoop| {
        tick.send(Instant::now()).unwrap();
        runs += 1;
        if runs < 200 { Continue(()) } else { Break(()) }
    };
    rig.event_loop().schedule_with_fixed_delay(period, period, task).unwrap();
    let ticks = Vec::from_iter(ticks);
    assert_eq!(ticks.len(), 200);
    assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] >= period));
    assert!(rig.turns() < 220, "{} turns", rig.turns());
}

#[test]
fn distant_timers_neither_fail_nor_fire() {
    for delay in [Duration::MAX, DAY * 36_500, DAY * 25] {
        let rig = Rig::new();
        rig.event_loop().schedule(delay, logging(&rig.log, "fired")).unwrap();
        rig.event_loop().schedule_at_fixed_rate(ms(0), delay, |_| Continue(())).unwrap();
        rig.assert_idle();
        assert_eq!(rig.on_loop(|_| "alive"), "alive");
        assert!(rig.log.all().is_empty());
    }
}

#[test]
fn a_repeating_timer_keeps_time_until_a_distant_one_is_due() {
    let (test, log, ticks) = (TestLoop::new(), Log::default(), Rc::new(Cell::new(0)));
    let counter = Rc::clone(&ticks);
    test.enter(|local| {
        local.schedule(DAY, logging(&log, "distant"));
        local.schedule_at_fixed_rate(secs(1), secs(1), move |_| {
            Continue(counter.set(counter.get() + 1))
        });
    });
    test.advance(DAY - Duration::from_nanos(1));
    assert_eq!((ticks.get(), log.count("distant")), (86_399, 0));
    test.advance(Duration::from_nanos(1));
    assert_eq!((ticks.get(), log.count("distant")), (86_400, 1));
}

#[test]
fn cancelling_drops_the_closure_at_once() {
    let (rig, token) = (Rig::new(), Arc::new(()));
    let held = Arc::clone(&token);
    let most_alive = rig.on_loop(move |local| {
        let set_and_cancel = |_| {
            let captured = Arc::clone(&held);
            assert!(local.cancel_timer(local.schedule(secs(3600), move |_| drop(captured))));
            Arc::strong_count(&held)
        };
        (0..1_000_000).map(set_and_cancel).max()
    });
    assert_eq!(most_alive, Some(2));

    for nth in 0..20_000 {
        let captured = Arc::clone(&token);
        let timer = rig.event_loop().schedule(secs(3600), move |_| drop(captured)).unwrap();
        if nth % 100 == 0 {
            rig.on_loop(|_| "the loop has set this one");
        }
        timer.cancel();
    }
    rig.on_loop(|_| ());
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_fixed_rate_keeps_its_grid_and_skips_missed_ticks_where_a_fixed_delay_drifts() {
    let (test, log) = (TestLoop::new(), Log::default());
    let start = test.enter(LocalLoop::now);
    let work = |name: &'static str| {
        let (log, test) = (log.clone(), test.clone());
        move |local: &LocalLoop| {
            let at = (local.now() - start).as_millis();
            log.push(format!("{name} {at}"));
            test.spend(ms(if log.count(name) == 2 { 25 } else { 3 }));
            if log.count(name) < 4 { Continue(()) } else { Break(()) }
        }
    };
    test.enter(|local| local.schedule_at_fixed_rate(ms(10), ms(10), work("rate")));
    test.advance(ms(100));
    test.enter(|local| local.schedule_with_fixed_delay(ms(10), ms(10), work("delay")));
    test.advance(ms(100));
    assert_eq!(log.only(&["rate"]), ["rate 10", "rate 20", "rate 50", "rate 60"]);
    assert_eq!(log.only(&["delay"]), ["delay 110", "delay 123", "delay 158", "delay 171"]);
}

#[test]
fn a_callback_can_cancel_itself_and_a_timer_that_is_due_with_it() {
    let (test, log) = (TestLoop::new(), Log::default());
    let ids = Rc::new(Cell::new(Vec::new()));
    let (cancelled, entries) = (Rc::clone(&ids), log.clone());
    test.enter(|local| {
        let first = local.schedule_at_fixed_rate(secs(1), secs(1), move |local| {
            entries.push("first");
            Continue(cancelled.take().into_iter().for_each(|id| assert!(local.cancel_timer(id))))
        });
        ids.set(vec![first, local.schedule(secs(1), logging(&log, "cancelled"))]);
        local.schedule(secs(1), logging(&log, "last"));
    });
    test.advance(secs(5));
    assert_eq!(log.all(), ["first", "last"]);
}

#[test]
fn a_delay_counts_from_the_call() {
    let (rig, (fired, has_fired)) = (Rig::new(), mpsc::channel());
    let after_work = move |local: &LocalLoop| {
        thread::sleep(ms(50));
        let set_at = Instant::now();
        local.schedule(ms(30), move |_| fired.send(set_at.elapsed()).unwrap());
    };
    rig.event_loop().schedule(ms(1), after_work).unwrap();
    assert!(has_fired.recv().unwrap() >= ms(30));
}

#[test]
fn a_timer_can_be_moved_or_cancelled_from_outside_before_and_after_the_loop_has_it() {
    for seen_first in [false, true] {
        let (test, log) = (TestLoop::new(), Log::default());
        let [sooner, later, never] = ["sooner", "later", "never"]
            .map(|name| test.handle().schedule(secs(10), logging(&log, name)).unwrap());
        if seen_first {
            test.run();
        }
        sooner.reset(secs(5));
        later.reset(secs(20));
        never.cancel();
        never.reset(secs(1));
        test.advance(secs(19));
        assert_eq!(log.all(), ["sooner"]);
        test.advance(secs(1));
        assert_eq!(log.all(), ["sooner", "later"]);
    }
}

#[test]
fn a_handlers_timers_hand_it_back_and_die_with_the_channel() {
    let (test, log, token) = (TestLoop::new(), Log::default(), Rc::new(()));
    let captured = Rc::clone(&token);
    let peer = test.open(|p| {
        p.handler(log.probe().on("active", move |cx| {
            let cancelled = cx.schedule(secs(1), |_, cx| cx.write("cancelled"));
            let moved = cx.schedule(secs(1), |_, cx| cx.write("moved"));
            assert!(cx.cancel_timer(cancelled) && cx.reset_timer(moved, secs(2)));
            let captured = Rc::clone(&captured);
            cx.schedule(secs(9), move |me: &mut Probe<_, _>, _| {
                Ok(me.log.push(format!("late {captured:?}")))
            });
            Ok(())
        }))
    });
    test.advance(ms(1999));
    assert_eq!(peer.receive(), "");
    test.advance(ms(1));
    assert_eq!(peer.receive(), "moved");
    peer.half_close();
    assert_eq!(Rc::strong_count(&token), 1);
    test.advance(secs(10));
    assert_eq!(log.count("late"), 0);
}

#[test]
fn a_long_delay_counts_from_within_the_turn_and_keeps_its_order_with_later_calls() {
    let (test, log) = (TestLoop::new(), Log::default());
    let note = |entry| {
        let log = log.clone();
        move |_: &eddyline::LocalLoop| log.push(entry)
    };
    test.enter(|local| {
        let moved_closer = local.schedule(secs(60), note("closer"));
        local.reset_timer(moved_closer, ms(500));
        let moved_away = local.schedule(ms(1), note("away"));
        test.spend(ms(100));
        local.reset_timer(moved_away, secs(2));
        local.schedule(secs(2), note("last"));
    });
    test.advance(ms(1999));
    assert_eq!(log.all(), ["closer"]);
    test.advance(ms(1));
    assert_eq!(log.all(), ["closer", "away", "last"]);
}
