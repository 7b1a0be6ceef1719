//! The method. A machine's speed drifts within seconds, so the contenders are all alive at once and
//! take short turns in random order, and only figures of the same run are compared.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use compare::turns::Work;

use crate::cases::{CHURN, Case, Figure, Load};
use crate::contenders::{Contender, Runtime};
use crate::session::{Host, Session};

const TURN: Duration = Duration::from_millis(25);
/// Turns for a new process to grow its buffers and fault their pages in.
const WARM_UP_TURNS: u32 = 3;
/// Memory hardly varies, and each run of it needs a new JVM.
const MOST_MEMORY_RUNS: usize = 2;
/// A page. A server may grow by nothing that shows, and a ratio needs more than zero.
const LEAST_GROWTH: f64 = 4096.0;

pub struct Plan {
    pub runs: usize,
    /// For each contender.
    pub run_length: Duration,
    pub jvm_warm_up: Duration,
}

/// One contender's results in one case, run by run.
pub struct Series {
    pub contender: &'static Contender,
    pub figures: Vec<f64>,
    /// The share of its turns for which the program was on a CPU. Empty for memory.
    pub busy: Vec<f64>,
}

/// A session, and what it has done in the current run.
struct Lane {
    session: Session,
    work: Work,
    elapsed: Duration,
    cpu_at_start: Duration,
}

pub struct Bench<'a> {
    pub host: &'a Host,
    pub plan: &'a Plan,
    pub case: &'a Case,
}

impl Bench<'_> {
    pub fn measure(&self, contenders: &[&'static Contender]) -> Result<Vec<Series>> {
        let empty = |&contender| Series { contender, figures: Vec::new(), busy: Vec::new() };
        let mut all: Vec<_> = contenders.iter().map(empty).collect();
        if self.case.figure == Figure::Memory {
            for Series { contender, figures, .. } in &mut all {
                let runs = 0..self.plan.runs.min(MOST_MEMORY_RUNS);
                let growth = runs.map(|_| self.memory_growth(contender).context(contender.name));
                *figures = growth.collect::<Result<_>>()?;
            }
        } else {
            let mut sessions: Vec<_> = contenders.iter().map(|_| None).collect();
            (0..self.plan.runs).try_for_each(|_| self.run(&mut all, &mut sessions))?;
        }
        Ok(all)
    }

    /// Each run has new processes, and so a new layout of memory, but a warm JVM is `kept`.
    fn run(&self, all: &mut [Series], kept: &mut [Option<Session>]) -> Result<()> {
        let mut lanes = Vec::new();
        for (Series { contender, .. }, kept) in all.iter().zip(kept.iter_mut()) {
            let started = kept.take().map_or_else(|| self.start_warm(self.case, contender), Ok);
            let session = started.context(contender.name)?;
            let cpu_at_start = session.program.cpu_time()?;
            let (work, elapsed) = (Work::default(), Duration::ZERO);
            lanes.push(Lane { session, work, elapsed, cpu_at_start });
        }
        let (started, mut order) = (Instant::now(), Vec::from_iter(0..lanes.len()));
        while started.elapsed() < self.plan.run_length * lanes.len() as u32 {
            fastrand::shuffle(&mut order);
            for &index in &order {
                lanes[index].turn(self.turn_length()).context(all[index].contender.name)?;
            }
        }
        for ((mut lane, series), kept) in lanes.into_iter().zip(all).zip(kept) {
            lane.record(self.case.figure, series).context(series.contender.name)?;
            *kept = (series.contender.runtime == Runtime::Netty).then_some(lane.session);
        }
        Ok(())
    }

    fn turn_length(&self) -> Duration {
        TURN.min(self.plan.run_length)
    }

    fn start_warm(&self, case: &Case, contender: &Contender) -> Result<Session> {
        let mut session = Session::start(self.host, case, contender)?;
        let jvm = contender.runtime == Runtime::Netty;
        session.turn(if jvm {
            self.plan.jvm_warm_up
        } else {
            WARM_UP_TURNS * self.turn_length()
        })?;
        Ok(session)
    }

    /// Churn comes first, so that what a server sets up once is not charged to the connections.
    fn memory_growth(&self, contender: &Contender) -> Result<f64> {
        let mut session = self.start_warm(&CHURN, contender)?;
        let before = session.program.resident_bytes()?;
        session.switch_load(self.host, self.case)?;
        session.turn(self.plan.run_length)?;
        let connections = if let Load::Idle(idle) = self.case.load { idle.connections } else { 1 };
        Ok((session.program.resident_bytes()? - before).max(LEAST_GROWTH) / connections as f64)
    }
}

impl Lane {
    fn turn(&mut self, length: Duration) -> Result<()> {
        let started = Instant::now();
        self.work.add(self.session.turn(length)?);
        self.elapsed += started.elapsed();
        Ok(())
    }

    /// CPU time spans the whole run, so work that a program puts off past its turn counts too.
    fn record(&mut self, figure: Figure, series: &mut Series) -> Result<()> {
        let Work { operations, latencies } = &mut self.work;
        ensure!(*operations > 0, "nothing was done");
        let cpu = self.session.program.cpu_time()? - self.cpu_at_start;
        series.busy.push(cpu.div_duration_f64(self.elapsed));
        series.figures.push(match figure {
            Figure::Percentile(percent) => {
                let rank = latencies.len() * percent / 100;
                latencies.select_nth_unstable(rank).1.as_secs_f64()
            }
            Figure::Cost => self.elapsed.as_secs_f64() / *operations as f64,
            _ => *operations as f64 / cpu.as_secs_f64(),
        });
        Ok(())
    }
}
