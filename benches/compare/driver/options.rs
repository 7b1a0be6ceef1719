//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};

use crate::cases::{self, Case, Suite};
use crate::contenders::{self, Contender, Runtime};
use crate::measure::Plan;

/// Measures eddyline beside its peers, and writes a table and a chart.
#[derive(clap::Parser)]
pub struct Options {
    /// Only the cases whose names start with one of these
    #[arg(long, value_delimiter = ',', value_name = "PREFIXES")]
    cases: Vec<String>,
    /// Only the headline cases
    #[arg(long)]
    headline: bool,
    /// Only these contenders, each of which then has to be available
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    #[arg(value_parser = PossibleValuesParser::new(contenders::ALL.iter().map(|c| c.name)))]
    contenders: Vec<String>,
    /// Runs of each case
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::from(1..))]
    runs: usize,
    /// Seconds for each contender in each run
    #[arg(long, default_value = "0.2", value_parser = seconds)]
    seconds: Duration,
    /// Seconds that the JVM gets for compiling before each case
    #[arg(long, default_value = "5", value_parser = seconds, value_name = "SECONDS")]
    jvm_warm_up: Duration,
    /// Run each case once, briefly: replies are checked, but the figures mean nothing
    #[arg(long, conflicts_with_all = ["runs", "seconds", "jvm_warm_up"])]
    pub smoke: bool,
    /// Copy the eddyline programs to this directory, for --before, and measure nothing
    #[arg(long, value_name = "DIRECTORY")]
    pub save: Option<PathBuf>,
    /// Enter the eddyline programs in this directory as the contender `before`
    #[arg(long, value_name = "DIRECTORY")]
    pub before: Option<PathBuf>,
    /// Where compare.md and compare.svg go
    #[arg(long, value_name = "DIRECTORY")]
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/results"))]
    pub out: PathBuf,
    /// List the cases, and measure nothing
    #[arg(long)]
    pub list: bool,
    /// Be the load generator of this case
    #[arg(long, hide = true)]
    pub generate: Option<String>,
}

fn seconds(text: &str) -> Result<Duration> {
    let length = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(length >= Duration::from_millis(1), "the least is 0.001");
    Ok(length)
}

impl Options {
    pub fn plan(&self) -> Plan {
        let brief = Duration::from_millis(5);
        if self.smoke {
            return Plan { runs: 1, run_length: brief, jvm_warm_up: brief };
        }
        Plan { runs: self.runs, run_length: self.seconds, jvm_warm_up: self.jvm_warm_up }
    }

    pub fn chosen_cases(&self) -> Result<Vec<(Suite, &'static Case)>> {
        let mut chosen = Vec::from_iter(cases::all());
        chosen.retain(|(suite, _)| !self.headline || *suite != Suite::Wide);
        for prefix in &self.cases {
            let known = chosen.iter().any(|(_, case)| case.name.starts_with(prefix));
            ensure!(known, "no case starts with {prefix}");
        }
        let matches = |name: &str| self.cases.iter().any(|prefix| name.starts_with(prefix));
        chosen.retain(|(_, case)| self.cases.is_empty() || matches(case.name));
        Ok(chosen)
    }

    pub fn names(&self, contender: &Contender) -> bool {
        self.contenders.iter().any(|name| name == contender.name)
    }

    pub fn wants(&self, contender: &Contender) -> bool {
        match contender.runtime {
            Runtime::Before => self.before.is_some() || self.names(contender),
            _ => self.contenders.is_empty() || self.names(contender),
        }
    }
}
