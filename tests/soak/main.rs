//! `soak [CONNECTIONS SECONDS [SERVER...]]`: keeps a server under churn, slow readers and resets,
//! checks every byte, and then checks that the server has leaked nothing. It reads Linux's `/proc`.
//!
//! By default the server is this program's own. Any command that echoes frames will do.

mod client;
#[allow(dead_code, reason = "a soak has one seed")]
#[path = "../../src/random.rs"]
mod random;
mod server;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use client::{Client, Tally};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use random::Random;

/// Memory is flat if its peak in the last third is within this of its peak before.
const TOLERATED_GROWTH: f64 = 1.05;
/// In a shorter run the allocator and the pools are still warming up, so memory is not judged.
const SECONDS_TO_SETTLE: u32 = 60;
const PATIENCE: Duration = Duration::from_secs(60);

struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn start(command: &[String]) -> Self {
        let mut launcher = Command::new(&command[0]);
        launcher.args(&command[1..]).stdout(Stdio::piped());
        let mut process = launcher.spawn().expect("cannot start the server");
        let banner = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let address = banner.unwrap().unwrap().replace("listening on ", "").parse().unwrap();
        Self { process, address }
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count()
    }

    fn resident_bytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kibibytes =
            status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        kibibytes.expect("the server has died").parse::<f64>().unwrap() * 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
    }
}

fn main() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let arguments: Vec<_> = env::args().collect();
    let own_server = [arguments[0].clone(), "serve".to_owned()];
    let number =
        |text: &String| text.parse().expect("usage: soak [CONNECTIONS SECONDS [SERVER...]]");
    match &arguments[1..] {
        [mode] if mode == "serve" => server::serve().unwrap(),
        [] => soak(15_000, 600, &own_server),
        [connections, seconds] => soak(number(connections), number(seconds), &own_server),
        [connections, seconds, command @ ..] => soak(number(connections), number(seconds), command),
        [_] => panic!("usage: soak [CONNECTIONS SECONDS [SERVER...]]"),
    }
}

fn soak(connections: u32, seconds: u32, command: &[String]) {
    let server = Server::start(command);
    let (at_start, mut random, mut tally) =
        (server.descriptors(), Random::new(0), Tally::default());
    let mut clients: Vec<_> = (0..connections)
        .map(|nth| Client::new(server.address, nth % 100 == 0, &mut random))
        .collect();

    let peaks = [1, 2, 3].map(|third| {
        let (end, mut peak) = (Instant::now() + Duration::from_secs(seconds.into()) / 3, 0.0);
        while Instant::now() < end {
            for client in &mut clients {
                if !client.step(&mut random, &mut tally) {
                    // Slow readers live longer, so by chance alone their share would keep growing.
                    *client = Client::new(server.address, client.is_slow, &mut random);
                }
            }
            peak = server.resident_bytes().max(peak);
        }
        println!(
            "{third}/3: {} descriptors, at most {:.1} MB, {tally:?}",
            server.descriptors(),
            peak / 1e6
        );
        peak
    });

    clients.iter_mut().for_each(Client::wind_up);
    within_patience("a connection never finished", || {
        clients.retain_mut(|client| client.step(&mut random, &mut tally));
        clients.is_empty()
    });
    within_patience("descriptors have leaked", || server.descriptors() == at_start);
    println!("back to {at_start} descriptors, {tally:?}");
    assert!(tally.closed > 0 && tally.reset > 0 && tally.read_slowly > 0, "the run was too short");
    let is_flat = peaks[2] <= peaks[0].max(peaks[1]) * TOLERATED_GROWTH;
    assert!(is_flat || seconds < SECONDS_TO_SETTLE, "memory grows");
}

fn within_patience(complaint: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_done() {
        assert!(Instant::now() < deadline, "{complaint}");
        thread::sleep(Duration::from_millis(1));
    }
}
