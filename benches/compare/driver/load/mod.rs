//! The load generator. Each contender has one, in a process of its own, because 15,000 connections
//! to each would pass the limit on one process's descriptors.

pub mod certificate;
mod crowd;
mod head;
mod http;
mod script;
mod shape;
pub mod site;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod udp;
mod websocket;

use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use compare::turns::{self, Work};
use crowd::Crowd;
pub use script::Script;
pub use shape::{Delivery, Topology, Traffic, Transport, Wire, traffic};

use crate::cases::Load;
use crate::process::die_with_parent;
use crate::toolchain::output;

pub const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// A server without back-pressure would take any amount.
const STALL_LIMIT: usize = 256 << 20;
/// A server that takes nothing for this long has stopped reading.
const STALL_PATIENCE: Duration = Duration::from_millis(200);

/// Announces a listener for servers that connect back, hears the server's address, and takes turns.
pub fn generate(load: Load) -> Result<()> {
    let listener = compare::listen(ANY_PORT)?;
    let server = io::stdin().lines().next().context("the driver has gone")??.parse()?;
    let rest = |length| {
        thread::sleep(length);
        Ok(Work::default())
    };
    match load {
        Load::Traffic(traffic) => {
            let script = Script::new(traffic);
            let mut crowd = Crowd::connect(&script, server, listener)?;
            turns::serve(|length| crowd.turn(length))
        }
        Load::Idle(traffic) => {
            let script = Script::new(traffic);
            let _open = Crowd::connect(&script, server, listener)?;
            turns::serve(rest)
        }
        Load::Stall(traffic) => {
            let _open = stall(&Script::new(traffic), server)?;
            turns::serve(rest)
        }
        Load::Redis { pipeline, requests } => {
            turns::serve(|_| redis_benchmark(server, pipeline, requests))
        }
        _ => bail!("this case needs no load generator"),
    }
}

/// Finds the tools that `load` needs, and makes its files.
pub fn prepare(load: Load) -> Result<()> {
    match load {
        Load::Redis { .. } => output(Command::new("redis-benchmark").arg("--version")).map(drop),
        Load::Traffic(traffic) if traffic.transport == Transport::Tls => certificate::make(),
        Load::Traffic(traffic) if traffic.wire.is_web() => site::make(traffic),
        _ => Ok(()),
    }
}

fn stall(script: &Script, server: SocketAddr) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(server)?;
    stream.set_write_timeout(Some(STALL_PATIENCE))?;
    let batch = script.requests(0..script.traffic.in_flight, 0);
    match (0..STALL_LIMIT / batch.len()).try_for_each(|_| stream.write_all(batch)) {
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
        _ => Ok(stream),
    }
}

fn redis_benchmark(server: SocketAddr, pipeline: usize, requests: usize) -> Result<Work> {
    let (host, port) = (server.ip(), server.port());
    let options = format!("-h {host} -p {port} -t set,get -r 10000 -P {pipeline} -n {requests} -q");
    let mut command = Command::new("redis-benchmark");
    let status =
        die_with_parent(command.args(options.split(' ')).stdout(Stdio::null())).status()?;
    ensure!(status.success(), "redis-benchmark ended with {status}");
    Ok(Work::of(2 * requests))
}
