//! Several loops that share the work.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, thread};

use super::shutdown::{self, TIMEOUT_ON_DROP};
use super::{EventLoop, LocalLoop, LoopBuilder, LoopState};
use crate::error::Result;
use crate::promise::{self, Completion};

pub(super) type Chooser = Box<dyn Fn(&[EventLoop]) -> usize + Send + Sync>;

/// Event loops, each on a thread of its own.
///
/// Clones, servers and bootstraps share the group. When the last of them is dropped, the group
/// shuts down gracefully, with a timeout of 15 seconds, and the drop waits for that. On one of the
/// group's own threads it does not wait.
///
/// ```
/// use std::time::Duration;
///
/// let group = eddyline::EventLoopGroup::builder().loops(2).thread_name("network").build()?;
/// group.next().execute(|_| println!("on a loop"))?;
/// group.shutdown_gracefully(Duration::ZERO, Duration::from_secs(5)).wait()?;
/// # Ok::<(), eddyline::Error>(())
/// ```
#[derive(Clone)]
pub struct EventLoopGroup {
    loops: Arc<Loops>,
    /// `None` in a group that only stands for a loop which something else owns.
    _owner: Option<Arc<Owner>>,
}

/// A group's loops without the ownership, which is how things that live on those loops hold them.
pub(crate) struct Loops {
    all: Box<[EventLoop]>,
    chooser: Option<Chooser>,
    turn: AtomicUsize,
}

struct Owner(Arc<Loops>);

impl EventLoopGroup {
    /// A group with one loop for each core, or with as many as `EDDYLINE_THREADS` says.
    ///
    /// # Errors
    /// If that variable is not a valid count, or the system has no descriptors left.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> LoopBuilder {
        LoopBuilder::default()
    }

    pub(super) fn owning(all: Box<[EventLoop]>, chooser: Option<Chooser>) -> Self {
        let loops = Loops::new(all, chooser);
        Self { _owner: Some(Arc::new(Owner(Arc::clone(&loops)))), loops }
    }

    /// Stands for loops that something else owns.
    pub(crate) fn of(all: Box<[EventLoop]>) -> Self {
        Self { loops: Loops::new(all, None), _owner: None }
    }

    /// The loop that the chooser picks, by default each in turn.
    pub fn next(&self) -> &EventLoop {
        self.loops.next()
    }

    /// All the loops.
    pub fn loops(&self) -> &[EventLoop] {
        self.loops.all()
    }

    /// Runs a clone of `task` on every loop.
    ///
    /// # Errors
    /// If a loop rejects it. The loops before that one still run it.
    pub fn submit_to_each<T: Send + 'static>(
        &self,
        task: impl FnOnce(&LocalLoop) -> T + Clone + Send + 'static,
    ) -> Result<Vec<Completion<T>>> {
        self.loops().iter().map(|event_loop| Ok(event_loop.submit(task.clone())?)).collect()
    }

    /// Closes the listeners, tells every handler, and lets the channels drain.
    ///
    /// The group terminates once no channel is left and no task has run for `quiet_period`. Until
    /// then all its loops take tasks. After `timeout` it aborts what is left. A later call can only
    /// bring that moment forward. The result is [`terminated`](Self::terminated).
    pub fn shutdown_gracefully(&self, quiet_period: Duration, timeout: Duration) -> Completion<()> {
        shutdown::request(self.loops(), quiet_period, timeout)
    }

    /// Completes when every loop has terminated.
    pub fn terminated(&self) -> Completion<()> {
        promise::all(self.loops().iter().map(EventLoop::terminated))
    }

    pub(crate) fn unowned(&self) -> Arc<Loops> {
        Arc::clone(&self.loops)
    }
}

impl Loops {
    fn new(all: Box<[EventLoop]>, chooser: Option<Chooser>) -> Arc<Self> {
        Arc::new(Self { all, chooser, turn: AtomicUsize::new(0) })
    }

    pub(crate) fn next(&self) -> &EventLoop {
        let index = match &self.chooser {
            Some(choose) => choose(&self.all),
            None => self.turn.fetch_add(1, Relaxed),
        };
        &self.all[index % self.all.len()]
    }

    pub(crate) fn all(&self) -> &[EventLoop] {
        &self.all
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let loops = self.0.all();
        // After a shutdown that was asked for, its own timeout stands.
        if loops.iter().any(|member| member.state() < LoopState::ShuttingDown) {
            shutdown::request(loops, Duration::ZERO, TIMEOUT_ON_DROP);
        }
        let threads: Vec<_> =
            loops.iter().filter_map(|member| member.0.lifecycle.take_thread()).collect();
        // The others would wait for this loop to drain, so it cannot even join them.
        if threads.iter().all(|handle| handle.thread().id() != thread::current().id()) {
            threads.into_iter().for_each(|handle| _ = handle.join());
        }
    }
}

impl From<&Self> for EventLoopGroup {
    fn from(group: &Self) -> Self {
        group.clone()
    }
}

/// A group of just this loop, so that a bootstrap can take either. It does not own the loop.
impl From<&EventLoop> for EventLoopGroup {
    fn from(event_loop: &EventLoop) -> Self {
        Self::of(Box::new([event_loop.clone()]))
    }
}

impl fmt::Debug for EventLoopGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventLoopGroup").field(&self.loops()).finish()
    }
}
