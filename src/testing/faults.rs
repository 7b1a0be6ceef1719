//! The dice: which faults a run has, and when they strike.

use crate::random::Random;

/// What any network does, and no program may notice.
#[derive(Clone, Copy)]
pub(super) enum Nuisance {
    /// A call, or the network, moves fewer bytes than it could.
    ShortCount,
    Interruption,
    WouldBlock,
    SpuriousEvent,
    /// Events come in another order, and some only in a later wait.
    Reordering,
    Delay,
    SlowTurn,
    SmallBuffer,
}

/// What a program has to survive, though it may fail a connection.
#[derive(Clone, Copy, Debug)]
pub(super) enum Disruption {
    Stall,
    Reset,
    /// One direction ends early with a FIN, as when a peer dies or a middlebox gives up.
    HalfClose,
    FailedLookup,
    FailedConnect,
    FailedAccept,
    FailedRegistration,
    /// Of a datagram, as is the next.
    Loss,
    Duplication,
}

const NUISANCES: usize = Nuisance::SmallBuffer as usize + 1;
const DISRUPTIONS: usize = Disruption::Duplication as usize + 1;

/// In bits of nanoseconds: about a millisecond, and about nine minutes.
const LONGEST_DELAY: usize = 20;
const LONGEST_STALL: usize = 39;
const USUAL_BUFFER: usize = 1 << 20;

/// Each run has its own mix, since one with a little of everything would never get far.
pub(super) struct Faults {
    pub random: Random,
    /// A fault strikes at one chance in this many. Zero is never.
    nuisance_odds: [usize; NUISANCES],
    disruption_odds: [usize; DISRUPTIONS],
    /// In nanoseconds.
    shortest_turn: u64,
}

impl Faults {
    pub(super) fn none() -> Self {
        let (nuisance_odds, disruption_odds, shortest_turn) = Default::default();
        Self { random: Random::new(0), nuisance_odds, disruption_odds, shortest_turn }
    }

    /// Half of all seeds have no disruption.
    pub(super) fn seeded(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let nuisance_odds = [(); NUISANCES].map(|()| *random.pick(&[0, 2, 2, 4, 16]));
        let odds: &[usize] = if random.below(2) == 0 { &[0] } else { &[0, 0, 0, 4, 16, 64, 512] };
        let disruption_odds = [(); DISRUPTIONS].map(|()| *random.pick(odds));
        Self { random, nuisance_odds, disruption_odds, shortest_turn: 1000 }
    }

    pub(super) fn annoys(&mut self, nuisance: Nuisance) -> bool {
        self.roll(self.nuisance_odds[nuisance as usize])
    }

    pub(super) fn disrupts(&mut self, disruption: Disruption) -> bool {
        self.roll(self.disruption_odds[disruption as usize])
    }

    fn roll(&mut self, odds: usize) -> bool {
        odds > 0 && self.random.below(odds) == 0
    }

    /// How many of `count` bytes move: at least one, if there are any.
    pub(super) fn portion(&mut self, count: usize) -> usize {
        if count > 1 && self.annoys(Nuisance::ShortCount) {
            1 + self.random.magnitude(count.ilog2() as usize + 1) as usize % count
        } else {
            count
        }
    }

    /// In nanoseconds, and zero unless `nuisance` strikes.
    pub(super) fn delay(&mut self, nuisance: Nuisance) -> u64 {
        if self.annoys(nuisance) { self.random.magnitude(LONGEST_DELAY) } else { 0 }
    }

    pub(super) fn turn_time(&mut self) -> u64 {
        self.shortest_turn + self.delay(Nuisance::SlowTurn)
    }

    /// In nanoseconds: a millisecond or more, and often past every default timeout.
    pub(super) fn stall(&mut self) -> u64 {
        (1 + self.random.magnitude(LONGEST_STALL - LONGEST_DELAY)) << LONGEST_DELAY
    }

    pub(super) fn buffer_size(&mut self) -> usize {
        if self.annoys(Nuisance::SmallBuffer) {
            1 + self.random.magnitude(14) as usize
        } else {
            USUAL_BUFFER
        }
    }

    /// Kernels grow a buffer that is in use. Here that keeps a long stream from taking long to
    /// play.
    pub(super) fn buffer_growth(&self, bytes_through: usize) -> usize {
        let has_small_buffers = self.nuisance_odds[Nuisance::SmallBuffer as usize] > 0;
        if has_small_buffers { bytes_through.div_ceil(8) } else { 0 }
    }

    pub(super) fn reorder<T>(&mut self, events: &mut Vec<T>) {
        if !events.is_empty() && self.annoys(Nuisance::Reordering) {
            (1..events.len()).for_each(|index| events.swap(index, self.random.below(index + 1)));
            events.truncate(1 + self.random.below(events.len()));
        }
    }
}
