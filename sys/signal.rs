//! Turns signals into bytes in pipes.
//!
//! The handler may run on any thread at any moment. So it takes no lock, allocates nothing, and
//! writes only to pipes that are never closed: a subscriber leaves its pipe to the next one.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, process, ptr};

use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sighandler_t, siginfo_t};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::{read, write};

const MAX_SUBSCRIBERS: usize = 64;
/// The most that one [`Subscription::take`] counts.
const SIGNALS_PER_READ: usize = 64;
/// Every [`Signal`] has a number below this, on every system.
const NUMBERS: usize = 32;
const VACANT: c_int = 0;

/// A signal that a loop can [handle](crate::EventLoop::on_signal).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`: the terminal has gone, or a daemon is asked to reload.
    Hangup,
    /// `SIGINT`: Ctrl-C.
    Interrupt,
    /// `SIGQUIT`: Ctrl-\\.
    Quit,
    /// `SIGTERM`: a request to stop.
    Terminate,
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
    /// `SIGCHLD`: one or more children have ended, stopped or continued.
    Child,
    /// `SIGWINCH`: the terminal has changed its size.
    WindowChange,
}

impl Signal {
    fn number(self) -> c_int {
        match self {
            Self::Hangup => libc::SIGHUP,
            Self::Interrupt => libc::SIGINT,
            Self::Quit => libc::SIGQUIT,
            Self::Terminate => libc::SIGTERM,
            Self::User1 => libc::SIGUSR1,
            Self::User2 => libc::SIGUSR2,
            Self::Child => libc::SIGCHLD,
            Self::WindowChange => libc::SIGWINCH,
        }
    }
}

struct Slot {
    number: AtomicI32,
    pipe: OnceLock<Pipe>,
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    /// A forked child shares the pipe, and its signals must not pass for its parent's.
    process: u32,
}

/// The handler that ours has displaced, or zero. Each field holds one type of function only, so no
/// race can have one called as the other.
struct Chain {
    plain: AtomicUsize,
    with_info: AtomicUsize,
}

type PlainHandler = extern "C" fn(c_int);
type InfoHandler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
/// By number: what to restore, for as long as our handler is installed or is chained to.
type Displaced = [Option<libc::sigaction>; NUMBERS];

static SLOTS: [Slot; MAX_SUBSCRIBERS] =
    [const { Slot { number: AtomicI32::new(VACANT), pipe: OnceLock::new() } }; MAX_SUBSCRIBERS];
static CHAINS: [Chain; NUMBERS] =
    [const { Chain { plain: AtomicUsize::new(0), with_info: AtomicUsize::new(0) } }; NUMBERS];
/// Its lock also covers every change to the two above.
static DISPLACED: Mutex<Displaced> = Mutex::new([None; NUMBERS]);
/// A function may have several addresses, so ours is taken once.
static HANDLER: InfoHandler = handle;

/// Hears of one signal until it is dropped.
pub(crate) struct Subscription {
    number: c_int,
    slot: &'static Slot,
    pipe: &'static Pipe,
}

impl Subscription {
    pub(crate) fn new(signal: Signal) -> io::Result<Self> {
        let (number, mut displaced) = (signal.number(), lock_displaced());
        let slot = SLOTS.iter().find(|slot| slot.is_vacant()).ok_or_else(|| {
            io::Error::other(format!("a process can have {MAX_SUBSCRIBERS} subscribers to signals"))
        })?;
        let pipe = slot.empty_pipe()?;
        // First, so that the handler loses no signal.
        slot.number.store(number, SeqCst);
        install(number, &mut displaced).inspect_err(|_| slot.number.store(VACANT, SeqCst))?;
        Ok(Self { number, slot, pipe })
    }

    /// Is readable while there are signals to take.
    pub(crate) fn descriptor(&self) -> RawFd {
        self.pipe.reader.as_raw_fd()
    }

    pub(crate) fn take(&self) -> usize {
        let mut numbers = [0; SIGNALS_PER_READ];
        let count = read(&self.pipe.reader, &mut numbers).unwrap_or(0);
        // A handler that was slow may have written for the pipe's last subscriber.
        numbers[..count].iter().filter(|&&number| c_int::from(number) == self.number).count()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut displaced = lock_displaced();
        self.slot.number.store(VACANT, SeqCst);
        if SLOTS.iter().all(|slot| slot.number.load(SeqCst) != self.number) {
            // Fails only for a number that could not have been installed.
            _ = restore(self.number, &mut displaced);
        }
    }
}

impl Slot {
    fn is_vacant(&self) -> bool {
        self.number.load(SeqCst) == VACANT && self.pipe.get().is_none_or(Pipe::is_ours)
    }

    fn empty_pipe(&self) -> io::Result<&Pipe> {
        if let Some(pipe) = self.pipe.get() {
            while read(&pipe.reader, &mut [0; 512]).is_ok_and(|count| count > 0) {}
            return Ok(pipe);
        }
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(self.pipe.get_or_init(|| Pipe { reader, writer, process: process::id() }))
    }
}

impl Pipe {
    fn is_ours(&self) -> bool {
        self.process == process::id()
    }
}

impl Chain {
    fn set(&self, action: &libc::sigaction) {
        let handler = if has_handler(action) { action.sa_sigaction } else { 0 };
        let takes_info = action.sa_flags & libc::SA_SIGINFO != 0;
        self.plain.store(if takes_info { 0 } else { handler }, SeqCst);
        self.with_info.store(if takes_info { handler } else { 0 }, SeqCst);
    }

    fn call(&self, number: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let (plain, with_info) = (self.plain.load(SeqCst), self.with_info.load(SeqCst));
        if plain != 0 {
            // SAFETY: it was installed as a handler, without SA_SIGINFO.
            unsafe { mem::transmute::<usize, PlainHandler>(plain)(number) }
        } else if with_info != 0 {
            // SAFETY: it was installed as a handler, with SA_SIGINFO.
            unsafe { mem::transmute::<usize, InfoHandler>(with_info)(number, info, context) }
        }
    }
}

extern "C" fn handle(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    let subscribed = SLOTS.iter().filter(|slot| slot.number.load(SeqCst) == number);
    for pipe in subscribed.filter_map(|slot| slot.pipe.get()).filter(|pipe| pipe.is_ours()) {
        // A pipe that is full has signals enough to report.
        _ = write(&pipe.writer, &[number as u8]);
    }
    CHAINS[number as usize].call(number, info, context);
    Errno::set_raw(errno);
}

fn install(number: c_int, displaced: &mut Displaced) -> io::Result<()> {
    let (current, displaced) = (swap_action(number, None)?, &mut displaced[number as usize]);
    // A handler that came after ours may chain to it, and chaining back would never end.
    if is_ours(&current) || displaced.is_some() && has_handler(&current) {
        return Ok(());
    }
    CHAINS[number as usize].set(&current);
    // It keeps the mask, on which the displaced handler may rely.
    let mut ours = current;
    ours.sa_sigaction = HANDLER as sighandler_t;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    *displaced = Some(swap_action(number, Some(&ours))?);
    Ok(())
}

fn restore(number: c_int, displaced: &mut Displaced) -> io::Result<()> {
    if is_ours(&swap_action(number, None)?) {
        swap_action(number, displaced[number as usize].take().as_ref())?;
    }
    Ok(())
}

/// Returns the old action. `None` changes nothing.
fn swap_action(number: c_int, new: Option<&libc::sigaction>) -> io::Result<libc::sigaction> {
    // SAFETY: all zeros is a valid action.
    let mut old = unsafe { mem::zeroed() };
    let new = new.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: a new handler is ours, which is async-signal-safe, or the one that ours displaced.
    Errno::result(unsafe { libc::sigaction(number, new, &mut old) })?;
    Ok(old)
}

fn has_handler(action: &libc::sigaction) -> bool {
    !matches!(action.sa_sigaction, SIG_DFL | SIG_IGN)
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == HANDLER as sighandler_t
}

fn lock_displaced() -> MutexGuard<'static, Displaced> {
    DISPLACED.lock().unwrap_or_else(PoisonError::into_inner)
}
