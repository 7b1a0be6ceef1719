//! A child process that talks in lines, and is killed when it is dropped.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Program {
    pub child: Child,
    pub stdout: BufReader<ChildStdout>,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.stdout.read_line(&mut line).unwrap(), 0, "the program has exited");
        line.trim_end().to_owned()
    }

    /// The rest of the first line that starts with `prefix`.
    pub fn find_line(&mut self, prefix: &str) -> String {
        loop {
            if let Some(rest) = self.read_line().strip_prefix(prefix) {
                return rest.to_owned();
            }
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill().and(self.child.wait());
    }
}

/// Runs a script of this directory on Debian's Python, and expects it to succeed.
pub fn python(script: &str, arguments: &[&str]) {
    assert!(python_command(script).args(arguments).status().unwrap().success());
}

pub fn python_command(script: &str) -> Command {
    let mut command = Command::new("/usr/bin/python3");
    command.arg(format!("{}/tests/interop/{script}", env!("CARGO_MANIFEST_DIR")));
    command
}
