//! The driver: builds the contenders, measures them, and reports. The README gives the method.

mod cases;
mod contenders;
mod load;
mod measure;
mod nginx;
mod options;
mod process;
mod report;
mod session;
mod toolchain;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cases::{Case, Suite};
use clap::Parser;
use contenders::{Contender, Runtime};
use measure::Bench;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use options::Options;
use process::Cores;
use report::{Row, chart, table};
use session::Host;
use toolchain::{Toolchain, output};

/// A contender with its version, or with the reason why it cannot run.
type Entry = (&'static Contender, Result<String>);
type Chosen = (Suite, &'static Case);

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(name) = &options.generate {
        let (_, case) = cases::all().find(|(_, case)| case.name == name).context("no such case")?;
        // The driver takes the complaint in place of the turn's result.
        load::generate(case.load).unwrap_or_else(|error| println!("{error:#}"));
        return Ok(());
    }
    let cases = options.chosen_cases()?;
    if options.list {
        cases.iter().for_each(|(_, c)| println!("{:18} {:14} {}", c.name, c.program, c.load));
        return Ok(());
    }
    ensure!(!cfg!(debug_assertions), "the load generator needs `cargo run --release`");
    let toolchain = Toolchain::new(options.before.clone())?;
    match &options.save {
        Some(directory) => toolchain.save(directory),
        None => compare(&options, toolchain, cases),
    }
}

fn compare(options: &Options, toolchain: Toolchain, cases: Vec<Chosen>) -> Result<()> {
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    fs::create_dir_all(&options.out)?;

    let entries = prepare(options, &toolchain, &cases)?;
    let host = Host { toolchain, cores: Cores::available()? };
    let rows: Vec<_> = cases.into_iter().map(|c| measure(options, &host, &entries, c)).collect();
    publish(options, &host, &entries, &rows)?;
    ensure!(rows.iter().all(|row| row.outcome.is_ok()), "a case has failed");
    Ok(())
}

/// Builds what `cases` need. Only a peer that nobody has asked for by name may be unavailable.
fn prepare(options: &Options, tools: &Toolchain, cases: &[Chosen]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for contender in contenders::ALL.iter().filter(|c| options.wants(c)) {
        let entered = cases.iter().filter(|(suite, case)| contender.enters(*suite, case));
        let programs = Vec::from_iter(BTreeSet::from_iter(entered.map(|(_, case)| case.program)));
        if programs.is_empty() {
            continue;
        }
        let ours = matches!(contender.runtime, Runtime::Eddyline | Runtime::Before);
        match tools.prepare(contender.runtime, &programs) {
            Err(error) if ours || options.names(contender) => Err(error.context(contender.name))?,
            version => entries.push((contender, version)),
        }
    }
    ensure!(!entries.is_empty(), "none of these contenders enters any of these cases");
    Ok(entries)
}

fn measure(options: &Options, host: &Host, entries: &[Entry], (suite, case): Chosen) -> Row {
    eprintln!("{}", case.name);
    let able = entries.iter().filter(|(c, version)| version.is_ok() && c.enters(suite, case));
    let mut contenders: Vec<_> = able.map(|(contender, _)| *contender).collect();
    if let Err(error) = load::prepare(case.load) {
        eprintln!("not measured: {error:#}");
        contenders.clear();
    }
    Row { suite, case, outcome: Bench { host, plan: &options.plan(), case }.measure(&contenders) }
}

fn publish(options: &Options, host: &Host, entries: &[Entry], rows: &[Row]) -> Result<()> {
    let contenders: Vec<_> = entries.iter().map(|(contender, _)| *contender).collect();
    let mut page = format!("# eddyline beside its peers\n\n{}\n\n", conditions(options, host)?);
    for same_runtime in entries.chunk_by(|(a, _), (b, _)| a.runtime == b.runtime) {
        page += &match &same_runtime[0] {
            (first, Ok(version)) => format!("- {}: {version}\n", first.name),
            (first, Err(error)) => format!("- {}: **not measured**: {error:#}\n", first.name),
        };
    }
    page += &format!("\n{}", table::render(rows, &contenders));
    print!("{page}");
    fs::write(options.out.join("compare.md"), page)?;
    fs::write(options.out.join("compare.svg"), chart::render(rows))?;
    eprintln!("wrote compare.md and compare.svg to {}", options.out.display());
    Ok(())
}

fn conditions(options: &Options, host: &Host) -> Result<String> {
    let (plan, processors) = (options.plan(), fs::read_to_string("/proc/cpuinfo")?);
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    Ok(format!(
        "{}Runs: {}, of {:?} for each contender, on {} with Linux {} and {}. Cores: {:?} for the \
         server, {:?} for two loops, {:?} for the load.",
        if options.smoke { "**A smoke test: the figures mean nothing.** " } else { "" },
        plan.runs,
        plan.run_length,
        model.unwrap_or(std::env::consts::ARCH),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        output(Command::new("rustc").arg("--version"))?,
        host.cores.for_server(1),
        host.cores.for_server(2),
        host.cores.for_load(),
    ))
}
