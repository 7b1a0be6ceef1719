//! Settings for loops and their threads.

use std::num::NonZero;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, thread};

use super::group::Chooser;
use super::lifecycle::{Launch, Lifecycle};
use super::reactor::{Descriptor, Reactor};
use super::{EmbeddedLoop, EventLoop, EventLoopGroup, Host, Select, SelectStrategy};
use crate::blocking::BlockingPool;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::sys::{NativePoller, Poller};
use crate::transport::NativeSystem;

const THREADS_VARIABLE: &str = "EDDYLINE_THREADS";
const MAX_LOOPS: usize = 4096;

/// Builds an [`EventLoopGroup`] or an [`EmbeddedLoop`]. A bad setting is reported by the build.
#[must_use]
pub struct LoopBuilder {
    loops: Option<usize>,
    chooser: Option<Chooser>,
    max_tasks: Option<usize>,
    blocking_threads: usize,
    blocking_queue: usize,
    settings: Settings,
}

/// What a loop's thread needs to know.
pub(super) struct Settings {
    pub thread_name: String,
    pub stack_size: Option<usize>,
    pub on_thread_start: Option<Box<dyn Fn(usize) + Send + Sync>>,
    pub strategy: Box<dyn Fn() -> Box<dyn SelectStrategy> + Send + Sync>,
    pub io_ratio: u8,
    pub spin_threshold: Option<u32>,
    pub blocking_threshold: Duration,
}

impl Default for LoopBuilder {
    fn default() -> Self {
        let settings = Settings {
            thread_name: "eddyline".to_owned(),
            stack_size: None,
            on_thread_start: None,
            strategy: Box::new(|| Box::new(|_| Select::Sleep)),
            io_ratio: 50,
            spin_threshold: Some(512),
            blocking_threshold: Duration::from_millis(100),
        };
        Self {
            loops: None,
            chooser: None,
            max_tasks: None,
            blocking_threads: 128,
            blocking_queue: 1 << 20,
            settings,
        }
    }
}

impl LoopBuilder {
    /// The number of loops, from 1 to 4,096. Default: `EDDYLINE_THREADS`, or else one for each
    /// core.
    pub fn loops(mut self, count: usize) -> Self {
        self.loops = Some(count);
        self
    }

    /// Picks the loop for each new channel, by its index modulo their number. Default: in turn.
    pub fn chooser(
        mut self,
        choose: impl Fn(&[EventLoop]) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.chooser = Some(Box::new(choose));
        self
    }

    /// Threads are called this, a hyphen and their index. Default: `eddyline`.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.settings.thread_name = prefix.into();
        self
    }

    /// Each loop thread's stack, in bytes. Default: the standard library's.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.settings.stack_size = Some(bytes);
        self
    }

    /// Runs first on each loop's thread, with the loop's index: the place to pin it to a core.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.settings.on_thread_start = Some(Box::new(hook));
        self
    }

    /// How loops wait. Each gets a clone.
    pub fn select_strategy(mut self, strategy: impl SelectStrategy + Clone + Send + Sync) -> Self {
        self.settings.strategy = Box::new(move || Box::new(strategy.clone()));
        self
    }

    /// The percentage of a busy loop's time that goes to I/O and timers rather than tasks, from 1
    /// to 100. Whatever it is, a turn runs at least 64 waiting tasks. Default: 50.
    pub fn io_ratio(mut self, percent: u8) -> Self {
        self.settings.io_ratio = percent;
        self
    }

    /// Rebuilds the poller after this many wake-ups in a row without a reason. Zero never does.
    /// Default: 512.
    pub fn spin_threshold(mut self, wakeups: u32) -> Self {
        self.settings.spin_threshold = Some(wakeups).filter(|&wakeups| wakeups > 0);
        self
    }

    /// A callback that takes this long is reported through `tracing`, under the target
    /// `eddyline::blocked`. It is timed to within 10 ms. Default: 100 ms.
    pub fn report_blocking_after(mut self, time: Duration) -> Self {
        self.settings.blocking_threshold = time;
        self
    }

    /// Bounds the tasks and timer requests that may wait in each loop's queue. Channel operations
    /// and completions pass regardless, since they have bounds of their own. Default: no bound.
    pub fn max_queued_tasks(mut self, count: usize) -> Self {
        self.max_tasks = Some(count);
        self
    }

    /// Bounds the pool for blocking work, which the loops share: its threads, which start on
    /// demand, and the jobs that may wait for one. Default: 128 and 1,048,576.
    pub fn blocking_pool(mut self, threads: usize, queued_jobs: usize) -> Self {
        (self.blocking_threads, self.blocking_queue) = (threads, queued_jobs);
        self
    }

    /// Makes a group. Each of its threads starts when its loop is first given work.
    ///
    /// # Errors
    /// If a setting or `EDDYLINE_THREADS` is not valid, or the system has no descriptors left.
    pub fn build(self) -> Result<EventLoopGroup> {
        self.validate()?;
        let count = self.loops.map_or_else(default_loop_count, Ok)?;
        let (host, settings) = (self.system_host(), Arc::new(self.settings));
        let loops = (0..count).map(|index| {
            let poller = new_poller()?;
            let waker = poller.waker();
            let lifecycle =
                Lifecycle::new(Some(Launch { poller, settings: Arc::clone(&settings), index }));
            Ok(EventLoop::new(EventLoop::new_id(), waker, host.clone(), lifecycle, self.max_tasks))
        });
        Ok(EventLoopGroup::owning(loops.collect::<Result<_>>()?, self.chooser))
    }

    /// Makes one loop for the calling thread to run. Settings for groups and threads do not apply.
    ///
    /// # Errors
    /// If a setting is not valid, or the system has no descriptors left.
    pub fn build_embedded(self) -> Result<EmbeddedLoop> {
        self.validate()?;
        let poller = new_poller()?;
        let descriptor = poller.as_fd().try_clone_to_owned()?;
        EmbeddedLoop::around(
            self.build_on(EventLoop::new_id(), Box::new(poller), self.system_host()),
            descriptor,
        )
    }

    /// The seam through which tests put a loop on another poller and host.
    pub(crate) fn build_on(&self, id: u64, poller: Box<dyn Poller>, host: Host) -> Reactor {
        let handle = EventLoop::new(id, poller.waker(), host, Lifecycle::new(None), self.max_tasks);
        Reactor::new(handle, poller, &self.settings, Descriptor::Exposed)
    }

    fn system_host(&self) -> Host {
        let name = format!("{}-blocking", self.settings.thread_name);
        let blocking = BlockingPool::new(name, self.blocking_threads, self.blocking_queue);
        Host { clock: Clock::system(), blocking, system: Arc::new(NativeSystem) }
    }

    fn validate(&self) -> Result<()> {
        let Settings { io_ratio, thread_name, .. } = &self.settings;
        let complaint = match self.loops {
            Some(count) if !(1..=MAX_LOOPS).contains(&count) => {
                format!("a group has from 1 to {MAX_LOOPS} loops, not {count}")
            }
            _ if !(1..=100).contains(io_ratio) => {
                format!("io_ratio must be from 1 to 100, not {io_ratio}")
            }
            _ if thread_name.contains('\0') => {
                format!("the thread name {thread_name:?} contains a NUL")
            }
            _ if self.blocking_threads == 0 => {
                "the blocking pool needs at least one thread".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(complaint))
    }
}

fn new_poller() -> Result<NativePoller> {
    NativePoller::new().map_err(|error| Error::io("create an event loop's poller", error))
}

fn default_loop_count() -> Result<usize> {
    let value = env::var_os(THREADS_VARIABLE).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(thread::available_parallelism().map_or(1, NonZero::get)),
        text => {
            text.parse().ok().filter(|count| (1..=MAX_LOOPS).contains(count)).ok_or_else(|| {
                Error::invalid(format!(
                    "{THREADS_VARIABLE} must be a whole number from 1 to {MAX_LOOPS}, not {text:?}"
                ))
            })
        }
    }
}

impl fmt::Debug for LoopBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopBuilder").field("loops", &self.loops).finish_non_exhaustive()
    }
}
