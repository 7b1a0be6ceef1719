//! Helpers that all subjects share.

pub mod example;
mod probe;
mod rig;
mod traces;

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use eddyline::Completion;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrIn, bind, getsockname, setsockopt, socket, sockopt,
};
pub use probe::{Log, Probe, echo};
pub use rig::Rig;
pub use traces::traced;

/// Only a hung test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MIB: usize = 1024 * 1024;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(ms(1));
    }
}

#[track_caller]
pub fn outcome<T>(mut completion: Completion<T>) -> eddyline::Result<T> {
    eventually(|| completion.is_complete());
    completion.wait_timeout(Duration::ZERO)
}

#[track_caller]
pub fn done<T>(completion: Completion<T>) -> T {
    outcome(completion).unwrap()
}

#[track_caller]
pub fn assert_fails<T, E: ToString>(result: Result<T, E>, expected: &str) {
    let Err(error) = result else { panic!("succeeded, but should have failed with {expected:?}") };
    let message = error.to_string();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

pub fn connect(address: impl ToSocketAddrs) -> TcpStream {
    patient(TcpStream::connect(address).unwrap())
}

/// A port that refuses connections, and that nobody else can take meanwhile.
pub fn closed_port() -> (Option<OwnedFd>, SocketAddr) {
    let fd = socket(AddressFamily::Inet, SockType::Stream, SockFlag::empty(), None).unwrap();
    bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
    let address = getsockname::<SockaddrIn>(fd.as_raw_fd()).unwrap().into();
    // On macOS a bound socket would make a connect hang.
    (cfg!(not(target_os = "macos")).then_some(fd), address)
}

pub fn patient(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

pub fn reset(stream: impl AsFd) {
    setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 }).unwrap();
}

#[track_caller]
pub fn read_exactly(mut stream: impl Read, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

#[track_caller]
pub fn read_to_end(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[track_caller]
pub fn assert_echoes(mut stream: &TcpStream, bytes: &[u8]) {
    stream.write_all(bytes).unwrap();
    assert_eq!(read_exactly(stream, bytes.len()), bytes);
}

/// Writes copies of `bytes` until the socket has been full for a while. Returns how much it took.
pub fn fill(mut stream: &TcpStream, bytes: &[u8]) -> usize {
    stream.set_write_timeout(Some(ms(300))).unwrap();
    let mut sent = 0;
    while let Ok(count) = stream.write(&bytes[sent % bytes.len()..]) {
        sent += count;
        assert!(sent < 256 * MIB, "nothing pushes back");
    }
    stream.set_write_timeout(None).unwrap();
    sent
}

/// With a four-byte big-endian length in front.
pub fn framed(body: impl AsRef<[u8]>) -> Vec<u8> {
    [&(body.as_ref().len() as u32).to_be_bytes(), body.as_ref()].concat()
}

/// Bytes whose period shares no factor with any buffer size.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// A file that has no name any more.
pub fn temporary_file(content: &[u8]) -> File {
    let path = format!(
        "{}/{}-{:?}",
        env!("CARGO_TARGET_TMPDIR"),
        std::process::id(),
        thread::current().id()
    );
    let mut file = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
    fs::remove_file(path).unwrap();
    file.write_all(content).unwrap();
    file
}

/// An empty directory with a short path, as a Unix socket needs, which dropping removes.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("eddyline-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let path = env::temp_dir().join(name);
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.0.join(name), content).unwrap();
        self.0.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// The path of a file in `tests/certificates`.
#[cfg(feature = "tls")]
pub fn certificate(name: &str) -> String {
    format!("{}/tests/certificates/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Runs the calling test again in a process of its own, for one that changes or counts something
/// process-wide, or that must not have its sockets copied by another test's fork.
pub fn in_own_process<F: FnOnce()>(test: F) {
    if env::var_os("EDDYLINE_TEST_CHILD").is_some() {
        return test();
    }
    let (_, name) =
        std::any::type_name::<F>().trim_end_matches("::{{closure}}").split_once("::").unwrap();
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", name])
        .env("EDDYLINE_TEST_CHILD", "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("1 passed"), "{}: {report}", child.status);
}

pub fn open_descriptors() -> usize {
    // SAFETY: F_GETFD only asks.
    (0..1024).filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0).count()
}

pub fn ip_of(server: &eddyline::Server) -> SocketAddr {
    server.local_addr().as_ip().unwrap()
}
