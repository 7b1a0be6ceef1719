//! Runs a whole program, again and again, on a network that does its worst.

use std::env;
use std::fmt;
use std::ops::Range;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::time::Duration;

use super::audit::Audit;
use super::faults::Faults;
use super::world::World;
use crate::channel::Tap;
use crate::error::{Error, ErrorKind, Result, contain, take_contained_panic};
use crate::event_loop::EventLoopGroup;
use crate::promise::Completion;
use crate::signal::Signal;

const SEEDS_VARIABLE: &str = "EDDYLINE_SEEDS";
const MOST_LOOPS: usize = 3;
/// Virtual time. Only a wait that nothing would ever end takes this long.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// In one wait. A day of endless traffic would take hours to play.
const MOST_STEPS: usize = 1_000_000;
const DISRUPTIONS_SHOWN: usize = 20;

/// Plays `scenario` once for each of `seeds`, or for those that `EDDYLINE_SEEDS` names: `7`, or
/// `0..1000000`. Afterwards it shuts the loops down gracefully.
///
#[doc = include_str!("../../docs/simulation.md")]
///
/// # Panics
/// At the first seed that fails, and if `EDDYLINE_SEEDS` has neither form.
#[track_caller]
pub fn simulate(seeds: Range<u64>, mut scenario: impl FnMut(&Simulation) -> Result<()>) {
    let chosen = env::var(SEEDS_VARIABLE).ok().filter(|text| !text.trim().is_empty());
    let seeds = chosen.map_or(seeds, |text| {
        parse_seeds(&text).unwrap_or_else(|| {
            panic!("{SEEDS_VARIABLE} must be a seed, or a range like 0..1000, not {text:?}")
        })
    });
    for seed in seeds {
        let simulation = Simulation::new(seed);
        if let Err(failure) = contain(|| simulation.play(&mut scenario)) {
            let report = simulation.report(seed, &failure);
            // The handlers' last callbacks may fail too, and the report should come after that.
            _ = contain(|| drop(simulation));
            panic!("{report}");
        }
    }
}

fn parse_seeds(text: &str) -> Option<Range<u64>> {
    let number = |text: &str| text.trim().replace('_', "").parse::<u64>().ok();
    let seeds = match text.split_once("..") {
        Some((start, end)) => number(start)?..number(end)?,
        None => number(text)?..number(text)?.checked_add(1)?,
    };
    (!seeds.is_empty()).then_some(seeds)
}

/// One run of a scenario. See [`simulate`].
pub struct Simulation {
    world: World,
    audit: Rc<Audit>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut faults = Faults::seeded(seed);
        let loops = 1 + faults.random.below(MOST_LOOPS);
        let is_audited = faults.random.below(4) > 0;
        // The same ids in every run, in case the scenario's bytes or choices depend on them.
        let world = World::new(0..loops as u64, faults);
        let audit = Audit::new(world.memory.clone());
        // Some runs go without, since a codec above an auditor no longer encodes straight into the
        // outbound buffer.
        for index in (0..loops).filter(|_| is_audited) {
            let audit = Rc::clone(&audit);
            let tap = Tap(Box::new(move |chain| chain.on_top_of(audit.auditor())));
            world.enter(index, |local| local.get_or_init(|| tap));
        }
        Self { world, audit }
    }

    /// From one to three loops, for servers and clients alike. They run only inside
    /// [`wait`](Self::wait) and [`advance`](Self::advance).
    pub fn loops(&self) -> &EventLoopGroup {
        &self.world.group
    }

    /// Runs the loops until `completion` has its result, and returns that.
    ///
    /// # Errors
    /// The result's own.
    ///
    /// # Panics
    /// If a check fails, or there is no result after a day of virtual time.
    #[track_caller]
    pub fn wait<T>(&self, completion: Completion<T>) -> Result<T> {
        self.run(PATIENCE, || completion.is_complete());
        assert!(completion.is_complete(), "a completion never came");
        completion.wait()
    }

    /// Runs the loops for `duration` of virtual time.
    ///
    /// # Panics
    /// If a check fails.
    pub fn advance(&self, duration: Duration) {
        self.run(duration, || false);
    }

    /// Plays `signal` to its [subscribers](crate::EventLoop::on_signal) on these loops, which get
    /// it when they next run. The process gets none.
    pub fn raise(&self, signal: Signal) {
        self.world.memory.kernel().raise(signal);
    }

    /// A number below `bound` that follows from the seed, for varying the scenario itself.
    ///
    /// # Panics
    /// If `bound` is zero.
    pub fn random(&self, bound: usize) -> usize {
        self.world.memory.kernel().faults.random.below(bound)
    }

    /// Whether a fault has struck that may fail a connection. Until one does, none may fail.
    pub fn is_disrupted(&self) -> bool {
        !self.world.memory.kernel().disruptions.is_empty()
    }

    fn run(&self, longest: Duration, is_done: impl Fn() -> bool) {
        let end = self.world.after(longest);
        for _ in 0..MOST_STEPS {
            if let Some(panic) = take_contained_panic() {
                resume_unwind(Box::new(message(&panic)));
            }
            if is_done() || self.world.now() >= end {
                return;
            }
            if !self.world.step() {
                self.world.skip_idle_time(end);
            }
        }
        panic!("no end after {MOST_STEPS} turns: do two handlers answer each other for ever?");
    }

    fn play(&self, scenario: impl FnOnce(&Self) -> Result<()>) {
        take_contained_panic();
        if let Err(error) = scenario(self) {
            assert!(self.is_disrupted(), "the scenario failed with no disruption: {error}");
        }
        let terminated = self.loops().shutdown_gracefully(Duration::ZERO, Duration::MAX);
        self.run(PATIENCE, || terminated.is_complete());
        self.audit.conclude();
        assert!(terminated.is_complete(), "the shutdown never ended, so channels stayed open");
        // The kernel may still hold jobs, and the last output of closed sockets.
        self.run(PATIENCE, || self.world.memory.kernel().next_deadline().is_none());
        let leaked = self.world.memory.kernel().sockets.keys().len();
        assert!(leaked == 0, "{leaked} sockets were never closed");
        let metrics = self.loops().metrics();
        assert_eq!((metrics.channels, metrics.pending_bytes), (0, 0), "the metrics have drifted");
    }

    fn report(&self, seed: u64, failure: &Error) -> String {
        let (time, why) = (Duration::from_nanos(self.world.now()), message(failure));
        let disruptions = &self.world.memory.kernel().disruptions;
        let last = &disruptions[disruptions.len().saturating_sub(DISRUPTIONS_SHOWN)..];
        format!(
            "seed {seed} failed at {time:?}: {why}\n\
             replay it with {SEEDS_VARIABLE}={seed}\n\
             the last disruptions: {last:#?}"
        )
    }
}

fn message(panic: &Error) -> String {
    match panic.kind() {
        ErrorKind::Panicked(message) => message.clone(),
        _ => panic.to_string(),
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed = Duration::from_nanos(self.world.now());
        f.debug_struct("Simulation")
            .field("elapsed", &elapsed)
            .field("disruptions", &self.world.memory.kernel().disruptions)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::parse_seeds;

    #[test]
    fn seeds_are_one_number_or_a_range_that_is_not_empty() {
        assert_eq!([" 7\n", "0 .. 1_000"].map(parse_seeds), [Some(7..8), Some(0..1000)]);
        assert_eq!(["seven", "5..5", "3..", "-1"].map(parse_seeds), [None, None, None, None]);
    }
}
