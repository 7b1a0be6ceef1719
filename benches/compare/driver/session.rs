//! One contender's program and its load generator, started for one case.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use compare::in_process::PRODUCER_THREAD;
use compare::turns::Work;

use crate::cases::{Case, Load};
use crate::contenders::{Contender, Runtime};
use crate::load::{ANY_PORT, Script, Topology, Transport, Wire, certificate, site};
use crate::nginx;
use crate::process::{Cores, Process};
use crate::toolchain::Toolchain;

/// What sessions are started with.
pub struct Host {
    pub toolchain: Toolchain,
    pub cores: Cores,
}

pub struct Session {
    /// Dropped first, so that it never finds its load generator gone.
    pub program: Process,
    /// `None` if the program makes its own load.
    generator: Option<Process>,
    /// Where the program listens, or `ANY_PORT` if it does not.
    address: SocketAddr,
}

impl Session {
    pub fn start(host: &Host, case: &Case, contender: &Contender) -> Result<Self> {
        let mut command = host.toolchain.command(contender.runtime, case.program);
        command.env("EDDYLINE_THREADS", case.loops.to_string()).env("TUNING", contender.tuning);
        let cores = host.cores.for_server(case.loops);
        if let Load::Timers(n) | Load::Sleep { micros: n } | Load::Tasks { producers: n } =
            case.load
        {
            command.arg(n.to_string());
            let (program, address) = start_announced(command, cores)?;
            return Self { program, generator: None, address }.with_producers_moved(host, case);
        }
        let (mut generator, upstream) = start_generator(host, case)?;
        let (program, address) = match contender.runtime {
            Runtime::Redis => start_redis(command, cores)?,
            Runtime::Nginx => {
                let address = free_address()?;
                (nginx::start(command, cores, address, &site::root()?)?, address)
            }
            _ => {
                command.args(server_arguments(host, case, upstream)?);
                start_announced(command, cores)?
            }
        };
        generator.tell(address);
        Ok(Self { program, generator: Some(generator), address })
    }

    /// Puts the load of `case` on the program, in place of the one before.
    pub fn switch_load(&mut self, host: &Host, case: &Case) -> Result<()> {
        self.generator.insert(start_generator(host, case)?.0).tell(self.address);
        Ok(())
    }

    pub fn turn(&mut self, length: Duration) -> Result<Work> {
        let worker = self.generator.as_mut().unwrap_or(&mut self.program);
        worker.tell(length.as_micros());
        worker.hear()?.parse()
    }

    fn with_producers_moved(mut self, host: &Host, case: &Case) -> Result<Self> {
        if let Load::Tasks { producers } = case.load {
            // After a turn, each has certainly started and named itself.
            self.turn(Duration::ZERO)?;
            let moved = self.program.move_threads(PRODUCER_THREAD, host.cores.for_load())?;
            ensure!(moved == producers, "found {moved} of {producers} producer threads");
        }
        Ok(self)
    }
}

fn server_arguments(host: &Host, case: &Case, upstream: SocketAddr) -> Result<Vec<String>> {
    let (listen, upstream) = (ANY_PORT.to_string(), upstream.to_string());
    Ok(match case.load {
        Load::Traffic(traffic) if traffic.topology == Topology::Proxy => vec![listen, upstream],
        Load::Traffic(traffic) if traffic.topology == Topology::Client => vec![upstream],
        Load::Traffic(traffic) if traffic.wire == Wire::Download => {
            let path = host.toolchain.binaries.join("download");
            fs::write(&path, Script::new(traffic).replies(0..1))?;
            vec![listen, path.display().to_string()]
        }
        Load::Traffic(traffic) if traffic.transport == Transport::Tls => {
            let [certificate, key] = certificate::paths()?.map(|path| path.display().to_string());
            vec![listen, certificate, key]
        }
        Load::Traffic(traffic) if traffic.wire.is_web() => {
            vec![listen, site::root()?.display().to_string()]
        }
        _ => vec![listen],
    })
}

fn start_generator(host: &Host, case: &Case) -> Result<(Process, SocketAddr)> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["--generate", case.name]);
    start_announced(command, host.cores.for_load())
}

fn start_announced(command: Command, cores: &[usize]) -> Result<(Process, SocketAddr)> {
    let mut process = Process::spawn(command, cores)?;
    let address = match process.hear()?.as_str() {
        "ready" => ANY_PORT,
        line => line.strip_prefix("listening on ").context(line.to_owned())?.parse()?,
    };
    Ok((process, address))
}

/// Redis and nginx cannot choose a port, so each is given one that was free a moment ago.
fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind(ANY_PORT)?.local_addr()?)
}

fn start_redis(mut command: Command, cores: &[usize]) -> Result<(Process, SocketAddr)> {
    let address = free_address()?;
    command.arg(address.port().to_string());
    let mut redis = Process::spawn(command, cores)?;
    while !redis.hear()?.contains("Ready to accept connections") {}
    Ok((redis, address))
}
