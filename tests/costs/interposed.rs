//! Stand-ins for glibc's functions, which count each thread's calls and can fail them.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Recv,
    Send,
    Writev,
    Sendmsg,
    Recvmmsg,
    Sendmmsg,
    Sendfile,
    Splice,
    Accept,
    EpollCreate,
    EpollCtl,
    EpollWait,
    SetTimer,
}

const CALLS: usize = Call::SetTimer as usize + 1;

/// Gets a call and how many of its kind came before. An answer replaces the real call's.
pub type Script = fn(Call, usize) -> Option<nix::Result<c_long>>;

thread_local! {
    static COUNTS: [Cell<usize>; CALLS] = const { [const { Cell::new(0) }; CALLS] };
    static SCRIPT: Cell<Script> = const { Cell::new(|_, _| None) };
}

/// Also sets this thread's counts to zero.
pub fn follow(script: Script) {
    SCRIPT.set(script);
    COUNTS.with(|counts| counts.iter().for_each(|count| count.set(0)));
}

pub fn count(call: Call) -> usize {
    COUNTS.with(|counts| counts[call as usize].get())
}

/// How many of each of `calls` this thread makes in `action`.
pub fn counted<const N: usize>(calls: [Call; N], action: impl FnOnce()) -> [usize; N] {
    follow(|_, _| None);
    action();
    calls.map(count)
}

fn scripted(call: Call) -> Option<c_long> {
    let earlier = COUNTS.with(|counts| counts[call as usize].replace(count(call) + 1));
    Some(SCRIPT.get()(call, earlier)?.inspect_err(|errno| errno.set()).unwrap_or(-1))
}

macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty as $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // No lock, since locks make system calls.
            static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            if let Some(result) = Option::<Call>::from($call).and_then(scripted) {
                return result as $result;
            }
            if REAL.load(Relaxed).is_null() {
                let name = concat!(stringify!($name), "\0").as_ptr().cast();
                // SAFETY: the name ends in a NUL.
                REAL.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name) }, Relaxed);
            }
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: glibc's function has this signature, and gets the caller's own arguments.
            unsafe { std::mem::transmute::<*mut c_void, Real>(REAL.load(Relaxed))($($argument),*) }
        }
    )*};
}

interpose! {
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long as match number {
        libc::SYS_recvfrom => Some(Call::Recv),
        libc::SYS_sendto => Some(Call::Send),
        libc::SYS_epoll_pwait => Some(Call::EpollWait),
        _ => None,
    };
    fn writev(fd: c_int, slices: usize, count: c_int) -> isize as Call::Writev;
    fn sendmsg(fd: c_int, message: usize, flags: c_int) -> isize as Call::Sendmsg;
    fn recvmmsg(fd: c_int, to: usize, n: u32, flags: c_int, by: usize) -> c_int as Call::Recvmmsg;
    fn sendmmsg(fd: c_int, all: usize, len: u32, flags: c_int) -> c_int as Call::Sendmmsg;
    fn sendfile64(socket: c_int, file: c_int, offset: usize, len: usize) -> isize as Call::Sendfile;
    fn splice(from: c_int, at: usize, to: c_int, to_at: usize, len: usize, flags: c_int) -> isize as Call::Splice;
    fn accept4(fd: c_int, address: usize, len: usize, flags: c_int) -> c_int as Call::Accept;
    fn epoll_create1(flags: c_int) -> c_int as Call::EpollCreate;
    fn epoll_ctl(queue: c_int, operation: c_int, fd: c_int, event: usize) -> c_int as Call::EpollCtl;
    fn timerfd_settime(fd: c_int, flags: c_int, new: usize, old: usize) -> c_int as Call::SetTimer;
}
