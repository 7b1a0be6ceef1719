use super::*;
use crate::random::for_each_seed;

const SECOND: u64 = 1_000_000_000;

fn drain<T>(timers: &mut Timers<T>, now: u64) -> Vec<T> {
    std::iter::from_fn(|| timers.expire(now).and_then(|(key, _)| timers.remove(key))).collect()
}

#[test]
fn agrees_with_a_sorted_list() {
    for_each_seed(300, |random| {
        let (mut timers, mut now, mut keys) = (Timers::default(), 0_u64, Vec::new());
        // Deadline and name, in the order in which they were last set.
        let mut model: Vec<(u64, usize)> = Vec::new();
        let bits = *random.pick(&[3, 24, 34, 50, 64]);
        for _ in 0..400 {
            let deadline = now.saturating_add(random.magnitude(bits)).saturating_sub(2);
            let name = random.below(keys.len() + 1);
            let live = model.iter().position(|&(_, other)| other == name);
            match (random.below(5), keys.get(name)) {
                (0 | 1, _) | (_, None) => {
                    model.push((deadline, keys.len()));
                    keys.push(timers.insert(deadline, keys.len()));
                }
                (2, Some(&key)) => {
                    assert_eq!(timers.remove(key), live.map(|at| model.remove(at).1))
                }
                (3, Some(&key)) => {
                    assert_eq!(timers.reset(key, deadline), live.is_some());
                    let moved = live.map(|at| (deadline, model.remove(at).1));
                    model.extend(moved);
                }
                _ => {
                    now = now.saturating_add(random.magnitude(bits) / 8);
                    model.sort_by_key(|&(deadline, _)| deadline);
                    let due =
                        model.drain(..model.partition_point(|&(deadline, _)| deadline <= now));
                    assert_eq!(drain(&mut timers, now), Vec::from_iter(due.map(|(_, name)| name)));
                    assert!(timers.next_deadline().is_none_or(|next| next > now), "it would spin");
                }
            }
            let earliest = model.iter().map(|&(deadline, _)| deadline).min();
            assert_eq!(timers.next_deadline().is_some(), earliest.is_some());
            assert!(timers.next_deadline() <= earliest, "it would oversleep");
        }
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
