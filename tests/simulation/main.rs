//! The library under its own simulator. `EDDYLINE_SEEDS` makes the tests named `survives` run more.

mod broadcast;
mod chaos;
mod datagrams;
#[cfg(feature = "http")]
mod http;
#[allow(dead_code, reason = "the simulator picks the seeds here")]
#[path = "../../src/random.rs"]
mod random;
mod relay;
mod requests;
mod simulator;
#[cfg(feature = "tls")]
mod tls;
mod unix;
#[cfg(feature = "websocket")]
mod websocket;

use std::sync::{Arc, LazyLock, Mutex};

use eddyline::testing::Simulation;
use eddyline::{ChannelOptions, Closed, Frame};
use random::Random;

const SEEDS: std::ops::Range<u64> = 0..300;

/// What one handler has seen.
#[derive(Debug, Default)]
struct Seen {
    messages: Vec<Frame>,
    input_closed: bool,
    closed: Option<Closed>,
}

type Shared<T> = Arc<Mutex<T>>;

/// For choices that are made inside handlers.
fn dice(sim: &Simulation) -> Random {
    Random::new(sim.random(usize::MAX) as u64)
}

/// From none to 512 KiB, mostly few.
fn some_bytes(random: &mut Random) -> Frame {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| Random::new(0).bytes(1 << 20));
    let bits = if random.below(8) == 0 { 19 } else { 15 };
    Frame::from_static(&NOISE[random.below(1 << 19)..][..random.magnitude(bits) as usize])
}

/// Settings that change how a channel gets its work done, and not the result.
fn some_tuning(random: &mut Random) -> ChannelOptions {
    let high = random.magnitude(17) as usize;
    ChannelOptions::new()
        .watermarks(random.below(high + 1), high)
        .read_budget(*random.pick(&[1, 4]))
        .write_budget(*random.pick(&[1, 16]))
        .max_owed_replies(*random.pick(&[1, 3, 16]))
}
