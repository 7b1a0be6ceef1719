//! Runs the programs in `examples/`, which `cargo test` builds.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, thread};

use super::{connect, read_to_end};

pub fn example(name: &str) -> Command {
    let tests = env::current_exe().unwrap();
    let mut command = Command::new(tests.ancestors().nth(2).unwrap().join("examples").join(name));
    command
        .env("EDDYLINE_THREADS", "2")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub struct Running {
    pub child: Child,
    pub stdout: BufReader<ChildStdout>,
    pub address: SocketAddr,
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill().and(self.child.wait());
    }
}

pub fn start(name: &str, arguments: &[&str]) -> Running {
    let mut child = example(name).arg("127.0.0.1:0").args(arguments).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    let address =
        read_line(&mut stdout).strip_prefix("listening on ").unwrap().trim().parse().unwrap();
    Running { child, stdout, address }
}

pub fn read_line(mut reader: impl BufRead) -> String {
    let mut line = String::new();
    reader.read_line(&mut line).unwrap();
    line
}

/// Sends all of `request` and half-closes, while it reads all of the answer.
pub fn exchange(address: SocketAddr, request: &[u8]) -> Vec<u8> {
    let stream = connect(address);
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(request).and(stream.shutdown(Shutdown::Write)).unwrap());
        read_to_end(&stream)
    })
}
