//! The Markdown tables.

use super::{Row, Spread};
use crate::cases::{Figure, Suite};
use crate::contenders::{Contender, Runtime};

/// A server that was on its CPU for less of the time than this was waiting for its load.
const SATURATED: f64 = 0.9;

const LEGEND: &str = "Each cell is the median of the runs, with their range. A figure in /s is \
    operations for each second of the server's CPU time, and a bare number is that rate as a share \
    of the floor's. For times and bytes, less is better. A ratio with × is above 1 where eddyline \
    is ahead. † marks a server that was off its CPU for over a tenth of its turns. On a quiet \
    machine the load generator was then the limit, and the rate includes the cost of sleeping.\n";

pub fn render(rows: &[Row], contenders: &[&Contender]) -> String {
    let mut text = LEGEND.to_owned();
    for rows in rows.chunk_by(|a, b| a.suite == b.suite) {
        let title = match rows[0].suite {
            Suite::Servers => "Servers",
            Suite::TlsAndUdp => "TLS and UDP",
            Suite::Web => "HTTP and WebSocket",
            Suite::InProcess => "Tasks and timers",
            Suite::Wide => "Other shapes",
        };
        text += &format!("\n## {title}\n\n{}", table(rows, contenders));
    }
    text
}

fn table(rows: &[Row], contenders: &[&Contender]) -> String {
    let mut columns = contenders.to_vec();
    columns.retain(|contender| rows.iter().any(|row| contender.enters(row.suite, row.case)));
    let mut header = vec!["Case", "Load"];
    header.extend(columns.iter().map(|contender| contender.name));
    header.push("Against the best peer");
    let has_before = columns.iter().any(|contender| contender.runtime == Runtime::Before);
    header.extend(has_before.then_some("Against before"));

    let mut text = format!("| {} |\n{}|\n", header.join(" | "), "|---".repeat(header.len()));
    for row in rows {
        let mut cells =
            vec![row.case.name.into(), format!("`{}`: {}", row.case.program, row.case.load)];
        cells.extend(columns.iter().map(|contender| cell(row, contender)));
        cells.push(verdict(row));
        cells.extend(has_before.then(|| against_before(row).unwrap_or_default()));
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn cell(row: &Row, contender: &Contender) -> String {
    let Some(series) = row.series().find(|series| series.contender.name == contender.name) else {
        return if contender.enters(row.suite, row.case) { "not measured" } else { "–" }.into();
    };
    let figures = Spread::of(series.figures.iter().copied());
    let text = match (row.case.figure, row.series_of(Runtime::Floor)) {
        (Figure::Rate, Some(floor)) if contender.runtime != Runtime::Floor => {
            ratio(row.advantage(series, floor), "")
        }
        (Figure::Rate, _) => quantity(figures, "/s"),
        (Figure::Cost | Figure::Percentile(_), _) => quantity(figures, "s"),
        (Figure::Memory, _) => quantity(figures, "B"),
    };
    let starved = row.case.figure == Figure::Rate
        && Spread::of(series.busy.iter().copied()).median < SATURATED;
    if starved { text + " †" } else { text }
}

fn verdict(row: &Row) -> String {
    match (&row.outcome, row.against_best_peer()) {
        (Err(error), _) => format!("**failed**: {error:#}"),
        (_, Some((peer, advantage))) => format!("{} {peer}", ratio(advantage, "×")),
        (_, None) => "–".into(),
    }
}

fn against_before(row: &Row) -> Option<String> {
    let (now, before) = (row.series_of(Runtime::Eddyline)?, row.series_of(Runtime::Before)?);
    Some(ratio(row.advantage(now, before), "×"))
}

fn ratio(Spread { low, median, high }: Spread, sign: &str) -> String {
    let decimals = if median < 0.1 { 3 } else { 2 };
    format!("{median:.decimals$}{sign} ({low:.decimals$}–{high:.decimals$})")
}

/// Three significant digits of the median, with an SI prefix.
fn quantity(Spread { low, median, high }: Spread, unit: &str) -> String {
    let thousands = (median.log10() / 3.0).floor().clamp(-3.0, 3.0);
    let prefix = ["n", "µ", "m", "", "k", "M", "G"][(thousands + 3.0) as usize];
    let [low, median, high] = [low, median, high].map(|value| value / 1000_f64.powf(thousands));
    let decimals = 2 - median.log10().clamp(0.0, 2.0) as usize;
    format!("{median:.decimals$} {prefix}{unit} ({low:.decimals$}–{high:.decimals$})")
}
