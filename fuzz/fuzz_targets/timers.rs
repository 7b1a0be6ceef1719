//! Any operations on the timers, at any times, against a sorted list: they expire in order and
//! never early, and a loop that sleeps as they ask neither oversleeps nor spins.

#![no_main]

use arbitrary::Arbitrary;
use eddyline::internals::CheckedTimers;
use libfuzzer_sys::fuzz_target;

#[derive(Arbitrary, Debug)]
enum Operation {
    Set(Deadline),
    Cancel { timer: u8 },
    Reset { timer: u8, deadline: Deadline },
    Advance { by: Nanos, most_expired: u8 },
}

#[derive(Arbitrary, Debug)]
enum Deadline {
    At(u64),
    In(Nanos),
    Ago(Nanos),
}

/// Any `u64`, with each level of the wheel as likely as any other.
#[derive(Arbitrary, Debug)]
struct Nanos {
    bits: u64,
    shift: u8,
}

impl Nanos {
    fn get(self) -> u64 {
        self.bits.wrapping_shr(self.shift.into())
    }
}

impl Deadline {
    fn given(self, now: u64) -> u64 {
        match self {
            Self::At(time) => time,
            Self::In(nanos) => now.saturating_add(nanos.get()),
            Self::Ago(nanos) => now.saturating_sub(nanos.get()),
        }
    }
}

fuzz_target!(|operations: Vec<Operation>| {
    let mut timers = CheckedTimers::default();
    for operation in operations {
        let now = timers.now();
        match operation {
            Operation::Set(deadline) => timers.set(deadline.given(now)),
            Operation::Cancel { timer } => timers.cancel(timer.into()),
            Operation::Reset { timer, deadline } => timers.reset(timer.into(), deadline.given(now)),
            Operation::Advance { by, most_expired } => {
                timers.advance(by.get(), most_expired.into())
            }
        }
    }
    timers.finish();
});
