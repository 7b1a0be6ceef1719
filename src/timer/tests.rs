use super::model::CheckedTimers;
use super::*;
use crate::random::for_each_seed;

const SECOND: u64 = 1_000_000_000;

fn drain<T>(timers: &mut Timers<T>, now: u64) -> Vec<T> {
    std::iter::from_fn(|| timers.expire(now).and_then(|(key, _)| timers.remove(key))).collect()
}

#[test]
fn agrees_with_a_sorted_list() {
    for_each_seed(300, |random| {
        let (mut timers, bits) = (CheckedTimers::default(), *random.pick(&[3, 24, 34, 50, 64]));
        for _ in 0..400 {
            let deadline = timers.now().saturating_add(random.magnitude(bits)).saturating_sub(2);
            match random.below(5) {
                0 | 1 => timers.set(deadline),
                2 => timers.cancel(random.bits() as usize),
                3 => timers.reset(random.bits() as usize, deadline),
                _ => timers.advance(random.magnitude(bits) / 8, *random.pick(&[1, usize::MAX])),
            }
        }
        timers.finish();
    });
}

/// Each level's span is crossed, in steps, three times over.
#[test]
fn a_repeating_timer_never_stalls_beside_a_distant_one() {
    for period in (0..7).map(|level| SECOND / 1000 * 64_u64.pow(level)) {
        let mut timers = Timers::default();
        let (repeating, distant) = (timers.insert(period, ()), timers.insert(200 * period + 1, ()));
        for now in (1..=200).map(|n| n * period) {
            assert_eq!(timers.next_deadline(), Some(now));
            assert_eq!(timers.expire(now - 1), None);
            assert_eq!(timers.expire(now), Some((repeating, now)));
            timers.reset(repeating, now + period);
        }
        assert_eq!(timers.expire(200 * period), None);
        assert_eq!(timers.expire(200 * period + 1), Some((distant, 200 * period + 1)));
    }
}

#[test]
fn a_lone_timer_takes_one_wake_up() {
    for deadline in [SECOND / 5000, SECOND + 7, 3600 * SECOND + 7, u64::MAX] {
        let mut timers = Timers::default();
        timers.insert(deadline, "due");
        assert_eq!(timers.next_deadline(), Some(deadline));
        assert_eq!(drain(&mut timers, deadline), ["due"]);
    }
}

/// The heap alone would give the same answers, but not in O(1).
#[test]
fn a_timer_stays_in_the_wheel_until_its_millisecond() {
    let mut timers = Timers::default();
    let key = timers.insert(SECOND, ());
    assert_eq!(timers.expire(SECOND - SECOND / 500), None);
    assert!(matches!(timers.entries[key.index()].place, Place::Wheel(_)));
    assert_eq!(timers.expire(SECOND - 1), None);
    assert!(matches!(timers.entries[key.index()].place, Place::Heap { .. }));
}

#[test]
fn a_postponed_timer_is_not_moved_until_its_old_deadline() {
    let mut timers = Timers::default();
    let key = timers.insert(SECOND, ());
    timers.reset(key, 60 * SECOND);
    assert_eq!(timers.next_deadline(), Some(SECOND));
    assert_eq!(timers.expire(SECOND), None);
    assert_eq!(timers.next_deadline(), Some(60 * SECOND));
}
