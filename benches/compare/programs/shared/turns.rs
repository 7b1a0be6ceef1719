//! How the driver hands out turns: it writes a line with a length in microseconds, and reads back a
//! line with the number of operations done, followed by any latencies in nanoseconds.

use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};

/// What was done in one or more turns.
#[derive(Debug, Default)]
pub struct Work {
    pub operations: u64,
    pub latencies: Vec<Duration>,
}

impl Work {
    pub fn of(operations: usize) -> Self {
        Self { operations: operations as u64, latencies: Vec::new() }
    }

    pub fn add(&mut self, more: Self) {
        self.operations += more.operations;
        self.latencies.extend(more.latencies);
    }
}

impl FromStr for Work {
    type Err = Error;

    /// A line that is not numbers is the program's account of its failure.
    fn from_str(line: &str) -> Result<Self> {
        match line.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>().as_deref() {
            Ok([operations, nanos @ ..]) => {
                let latencies = nanos.iter().copied().map(Duration::from_nanos).collect();
                Ok(Self { operations: *operations, latencies })
            }
            _ => Err(anyhow!("{line}")),
        }
    }
}

/// Runs `turn` whenever the driver asks, until the driver hangs up.
pub fn serve(mut turn: impl FnMut(Duration) -> Result<Work>) -> Result<()> {
    for line in io::stdin().lines() {
        let work = turn(Duration::from_micros(line?.parse()?))?;
        let nanos: String = work.latencies.iter().map(|l| format!(" {}", l.as_nanos())).collect();
        println!("{}{nanos}", work.operations);
    }
    Ok(())
}

/// Like [`serve`], filling each turn with at least one `step`.
pub fn serve_steps(mut step: impl FnMut() -> Result<Work>) -> Result<()> {
    serve(|length| {
        let (started, mut work) = (Instant::now(), step()?);
        while started.elapsed() < length {
            work.add(step()?);
        }
        Ok(work)
    })
}
