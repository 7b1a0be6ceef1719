//! Turns figures into paired ratios, and those into a table and a chart.

pub mod chart;
pub mod table;

use anyhow::Result;

use crate::cases::{Case, Figure, Suite};
use crate::contenders::Runtime;
use crate::measure::Series;

pub struct Row {
    pub suite: Suite,
    pub case: &'static Case,
    pub outcome: Result<Vec<Series>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Spread {
    low: f64,
    median: f64,
    high: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted = Vec::from_iter(values);
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { low: sorted[0], median, high: sorted[last] }
    }
}

impl Row {
    fn series(&self) -> impl Iterator<Item = &Series> {
        self.outcome.iter().flatten()
    }

    fn series_of(&self, runtime: Runtime) -> Option<&Series> {
        self.series().find(|series| series.contender.runtime == runtime)
    }

    /// How many times better `this` did than `that`, each run against the same run.
    fn advantage(&self, this: &Series, that: &Series) -> Spread {
        let more_is_better = self.case.figure == Figure::Rate;
        let pairs = this.figures.iter().zip(&that.figures);
        Spread::of(pairs.map(|(this, that)| if more_is_better { this / that } else { that / this }))
    }

    /// The peer that eddyline does worst against, and how it does.
    fn against_best_peer(&self) -> Option<(&'static str, Spread)> {
        let eddyline = self.series_of(Runtime::Eddyline)?;
        (self.series().filter(|series| series.contender.is_peer()))
            .map(|peer| (peer.contender.name, self.advantage(eddyline, peer)))
            .min_by(|(_, a), (_, b)| a.median.total_cmp(&b.median))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cases, contenders};

    fn row(name: &str, results: &[(&str, [f64; 3])]) -> Row {
        let (suite, case) = cases::all().find(|(_, case)| case.name == name).unwrap();
        let series = results.iter().map(|(name, figures)| Series {
            contender: contenders::ALL.iter().find(|c| c.name == *name).unwrap(),
            figures: figures.to_vec(),
            busy: Vec::new(),
        });
        Row { suite, case, outcome: Ok(series.collect()) }
    }

    const RESULTS: &[(&str, [f64; 3])] = &[
        ("floor", [99.0; 3]),
        ("tokio-hand", [99.0; 3]),
        ("tokio", [1.0, 4.0, 2.0]),
        ("netty", [1.0; 3]),
        ("eddyline", [3.0, 8.0, 2.0]),
    ];

    #[test]
    fn runs_are_paired_and_only_a_library_can_be_the_best_peer() {
        let expected = Spread { low: 1.0, median: 2.0, high: 3.0 };
        assert_eq!(row("frames-256", RESULTS).against_best_peer(), Some(("tokio", expected)));
    }

    #[test]
    fn less_memory_is_better() {
        let expected = Spread { low: 0.125, median: 1.0 / 3.0, high: 0.5 };
        assert_eq!(row("memory-idle", RESULTS).against_best_peer(), Some(("netty", expected)));
    }
}
