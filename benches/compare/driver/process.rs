//! Child processes that are pinned, talk in lines, and never outlive the driver.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::{prctl, signal::Signal};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// How long a child may take over one line, on a busy machine too.
const PATIENCE: Duration = Duration::from_secs(90);
const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores that the driver may use. The last is the load generator's.
pub struct Cores(Vec<usize>);

impl Cores {
    pub fn available() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        Ok(Self((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()))
    }

    pub fn for_load(&self) -> &[usize] {
        &self.0[self.0.len() - 1..]
    }

    /// One for each loop, as far as they go.
    pub fn for_server(&self, loops: usize) -> &[usize] {
        &self.0[..loops.min(self.0.len() - 1).max(1)]
    }
}

fn cpu_set(cores: &[usize]) -> Result<CpuSet> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    Ok(set)
}

/// Has the kernel kill the child if this process ends without running destructors.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) }
}

pub struct Process {
    child: Child,
    /// Its standard input and output: a socket, since a pipe has no timeout.
    lines: BufReader<UnixStream>,
}

impl Process {
    pub fn spawn(mut command: Command, cores: &[usize]) -> Result<Self> {
        let ((ours, theirs), cores) = (UnixStream::pair()?, cpu_set(cores)?);
        ours.set_read_timeout(Some(PATIENCE))?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        // SAFETY: the hook makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(THIS_THREAD, &cores)?)) };
        let spawned = die_with_parent(&mut command).spawn();
        let child = spawned.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, lines: BufReader::new(ours) })
    }

    pub fn tell(&mut self, line: impl ToString) {
        // If it has ended, `hear` finds its last words, which say more than this error would.
        _ = self.lines.get_mut().write_all((line.to_string() + "\n").as_bytes());
    }

    pub fn hear(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.lines.read_line(&mut line).context("no answer")? > 0, "the process ended");
        Ok(line.trim_end().to_owned())
    }

    /// Of all its threads, in the kernel and outside it.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.child.id() as i32))?.now()?.into())
    }

    /// Counted from the page tables, since the figure in `status` may lag by many pages.
    pub fn resident_bytes(&self) -> Result<f64> {
        let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.child.id()))?;
        let kibibytes = totals.split_whitespace().skip_while(|word| *word != "Rss:").nth(1);
        Ok(kibibytes.context("the process ended")?.parse::<f64>()? * 1024.0)
    }

    /// Moves the threads called `name` to `cores`, and returns how many there were.
    pub fn move_threads(&self, name: &str, cores: &[usize]) -> Result<usize> {
        let mut moved = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten() {
            if fs::read_to_string(thread.path().join("comm")).is_ok_and(|n| n.trim_end() == name) {
                let id = Pid::from_raw(thread.file_name().to_string_lossy().parse()?);
                sched_setaffinity(id, &cpu_set(cores)?)?;
                moved += 1;
            }
        }
        Ok(moved)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
