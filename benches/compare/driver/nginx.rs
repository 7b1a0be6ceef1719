//! Finds, configures and starts nginx.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use crate::process::Process;

/// Debian's place for it, which is not on an ordinary user's `PATH`.
const DEBIAN_BINARY: &str = "/usr/sbin/nginx";
const PID_FILE: &str = "nginx.pid";
/// How long it may take to start, on a busy machine too.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn binary() -> &'static str {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).any(|directory| directory.join("nginx").is_file());
    if on_path { "nginx" } else { DEBIAN_BINARY }
}

pub fn version() -> Result<String> {
    let done = Command::new(binary()).arg("-v").output().context("cannot run nginx")?;
    let banner = String::from_utf8(done.stderr)?;
    Ok(banner.split_once('/').context("nginx gave no version")?.1.trim().into())
}

/// Returns once it listens. It needs its own directory only until then.
pub fn start(
    command: Command,
    cores: &[usize],
    address: SocketAddr,
    root: &Path,
) -> Result<Process> {
    let home = env::temp_dir().join(format!("compare-nginx-{:x}", fastrand::u64(..)));
    fs::create_dir(&home)?;
    let started = start_in(&home, command, cores, &configuration(address, root));
    fs::remove_dir_all(home)?;
    started
}

fn start_in(
    home: &Path,
    mut command: Command,
    cores: &[usize],
    configuration: &str,
) -> Result<Process> {
    fs::write(home.join("nginx.conf"), configuration)?;
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home);
    let (nginx, started) = (Process::spawn(command, cores)?, Instant::now());
    // It announces nothing, but makes this file after it has bound its port.
    while !home.join(PID_FILE).exists() {
        ensure!(started.elapsed() < PATIENCE, "nginx did not start");
        thread::sleep(Duration::from_millis(1));
    }
    Ok(nginx)
}

/// Without a master, the process that the driver times and kills is the one worker. Every path that
/// nginx writes to is set, since the built-in ones need root.
fn configuration(address: SocketAddr, root: &Path) -> String {
    format!(
        "daemon off;
        master_process off;
        pid {PID_FILE};
        error_log stderr;
        events {{}}
        http {{
            access_log off;
            sendfile on;
            sendfile_max_chunk 256k;
            open_file_cache max=16;
            keepalive_requests 1000000000;
            client_body_temp_path temporary;
            fastcgi_temp_path temporary;
            proxy_temp_path temporary;
            scgi_temp_path temporary;
            uwsgi_temp_path temporary;
            server {{
                listen {address};
                root {root:?};
            }}
        }}"
    )
}
