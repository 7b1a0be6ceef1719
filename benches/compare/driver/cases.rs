//! What is measured.

use std::fmt;

use compare::{CLIENT_CONNECTIONS, FIXED_LEN, PLAINTEXT};

use crate::load::Delivery::{Straddling, Trickle};
use crate::load::Topology::{Broadcast, Bystander, Client, Proxy};
use crate::load::Transport::{Tls, Udp};
use crate::load::Wire::{
    Delimited, Download, File, Greeting, Length, Lines, Plaintext, Raw, Varint, WebSocket,
};
use crate::load::{Traffic, traffic};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Also warms a server up before its memory is measured.
pub const CHURN: Case = rate("churn", "frames", traffic(Length, 32, 32, 1).churning());
const SMALL_FRAMES: Traffic = traffic(Length, 32, 64, 256);

// traffic(wire format, bytes of payload, connections, messages in flight on each)
const SERVERS: &[Case] = &[
    rate("ping-1", "echo", traffic(Raw, 64, 1, 1)),
    rate("ping-256", "echo", traffic(Raw, 64, 256, 1)),
    rate("frames-16", "frames", traffic(Length, 32, 64, 16)),
    rate("frames-256", "frames", SMALL_FRAMES),
    rate("frames-2048", "frames", traffic(Length, 32, 64, 2048)),
    rate("frames-1kib", "frames", traffic(Length, KIB, 64, 64)),
    rate("bulk", "echo", traffic(Raw, 64 * KIB, 4, 16)),
    rate("proxy", "proxy", traffic(Raw, 64 * KIB, 8, 16).via(Proxy)),
    rate("broadcast-1", "chat", traffic(Lines, 63, 501, 1).via(Broadcast)),
    rate("broadcast-256", "chat", traffic(Lines, 63, 501, 256).via(Broadcast)),
    CHURN,
    case("memory-idle", "frames", Load::Idle(traffic(Length, KIB, 15_000, 1)), Figure::Memory),
    case("memory-stall", "frames", Load::Stall(traffic(Length, KIB, 1, 64)), Figure::Memory),
];

const TLS_AND_UDP: &[Case] = &[
    rate("tls-bulk", "tls_echo", traffic(Raw, 64 * KIB, 4, 16).over(Tls)),
    rate("tls-ping", "tls_echo", traffic(Raw, 64, 64, 1).over(Tls)),
    rate("tls-frames", "tls_frames", SMALL_FRAMES.over(Tls)),
    rate("tls-handshakes", "tls_echo", traffic(Raw, 64, 32, 1).over(Tls).churning()),
    // Linux charges a small datagram nearly 1 KiB, so a default buffer holds about 200.
    rate("udp-burst", "udp_echo", traffic(Raw, 64, 4, 32).over(Udp)),
    rate("udp-1", "udp_echo", traffic(Raw, 64, 1, 1).over(Udp)),
];

const WEB: &[Case] = &[
    rate("http-1", "http", traffic(Plaintext, PLAINTEXT.len(), 64, 1)),
    rate("http-16", "http", traffic(Plaintext, PLAINTEXT.len(), 64, 16)),
    rate("http-file", "http", traffic(File, 16 * MIB, 4, 1)),
    rate("ws-256", "http", traffic(WebSocket, 32, 64, 256)),
];

const IN_PROCESS: &[Case] = &[
    case("timer-cancel-1k", "timers-cancel", Load::Timers(1000), Figure::Cost),
    case("timer-cancel-1m", "timers-cancel", Load::Timers(1_000_000), Figure::Cost),
    case("timer-reset-1k", "timers-reset", Load::Timers(1000), Figure::Cost),
    case("timer-reset-1m", "timers-reset", Load::Timers(1_000_000), Figure::Cost),
    case("timer-late-p50", "lateness", Load::Sleep { micros: 200 }, Figure::Percentile(50)),
    case("timer-late-p99", "lateness", Load::Sleep { micros: 200 }, Figure::Percentile(99)),
    case("tasks-1", "tasks", Load::Tasks { producers: 1 }, Figure::Cost),
    case("tasks-4", "tasks", Load::Tasks { producers: 4 }, Figure::Cost),
    case("tasks-own", "tasks", Load::Tasks { producers: 0 }, Figure::Cost),
];

const WIDE: &[Case] = &[
    rate("size-1b", "frames", traffic(Length, 1, 64, 256)),
    rate("size-64kib", "frames", traffic(Length, 64 * KIB, 16, 4)),
    rate("size-1mib", "frames", traffic(Length, MIB, 4, 2)),
    rate("size-16mib", "frames", traffic(Length, 16 * MIB, 2, 1)),
    rate("size-mixed", "frames", traffic(Length, 1, 64, 32).up_to(64 * KIB)),
    rate("split-straddle", "frames", traffic(Length, 4 * KIB, 64, 4).sent(Straddling)),
    rate("split-trickle", "frames", traffic(Length, 32, 64, 1).sent(Trickle)),
    rate("codec-length", "frames", SMALL_FRAMES),
    rate("codec-varint", "varint", traffic(Varint, 32, 64, 256)),
    rate("codec-lines", "lines", traffic(Lines, 32, 64, 256)),
    rate("codec-delimited", "delimited", traffic(Delimited, 32, 64, 256)),
    rate("codec-fixed", "fixed", traffic(Raw, FIXED_LEN, 64, 256)),
    rate("codec-utf8", "utf8", SMALL_FRAMES),
    rate("five-stages", "stages", SMALL_FRAMES),
    rate("connections-1", "frames", traffic(Length, 32, 1, 16)),
    rate("connections-150", "frames", traffic(Length, 32, 150, 16)),
    rate("connections-1500", "frames", traffic(Length, 32, 1500, 16)),
    rate("connections-15000", "frames", traffic(Length, 32, 15_000, 16)),
    Case { loops: 2, ..rate("two-loops", "frames", SMALL_FRAMES) },
    rate("handles-1", "handles", traffic(Length, 32, 64, 1)),
    rate("handles-256", "handles", SMALL_FRAMES),
    rate("offload", "slow_hello", traffic(Greeting, 1, 16, 16).up_to(16)),
    rate("client-frames", "client", traffic(Length, 32, CLIENT_CONNECTIONS, 256).via(Client)),
    rate("client-churn", "client", traffic(Length, 32, 32, 1).via(Client).churning()),
    rate("sendfile", "send_file", traffic(Download, 4 * MIB, 4, 1).churning()),
    rate("timeouts-1", "timeouts", traffic(Length, 32, 1500, 1)),
    rate("timeouts-256", "timeouts", SMALL_FRAMES),
    case("quiet-p99", "frames", Load::Traffic(FLOOD), Figure::Percentile(99)),
    case("kv-1", "kv", Load::Redis { pipeline: 1, requests: 5000 }, Figure::Rate),
    case("kv-64", "kv", Load::Redis { pipeline: 64, requests: 128_000 }, Figure::Rate),
];

const FLOOD: Traffic = traffic(Length, 32, 2, 65_536).via(Bystander);

#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    Servers,
    TlsAndUdp,
    Web,
    InProcess,
    Wide,
}

pub fn all() -> impl Iterator<Item = (Suite, &'static Case)> {
    [
        (Suite::Servers, SERVERS),
        (Suite::TlsAndUdp, TLS_AND_UDP),
        (Suite::Web, WEB),
        (Suite::InProcess, IN_PROCESS),
        (Suite::Wide, WIDE),
    ]
    .into_iter()
    .flat_map(|(suite, cases)| cases.iter().map(move |case| (suite, case)))
}

pub struct Case {
    pub name: &'static str,
    /// What each contender runs: the name of an example, or of a program written for this package.
    pub program: &'static str,
    pub load: Load,
    pub figure: Figure,
    pub loops: usize,
}

const fn case(name: &'static str, program: &'static str, load: Load, figure: Figure) -> Case {
    Case { name, program, load, figure, loops: 1 }
}

const fn rate(name: &'static str, program: &'static str, traffic: Traffic) -> Case {
    case(name, program, Load::Traffic(traffic), Figure::Rate)
}

#[derive(Clone, Copy)]
pub enum Load {
    Traffic(Traffic),
    /// Each connection exchanges one batch and falls silent.
    Idle(Traffic),
    /// One connection sends for as long as it can, and never reads.
    Stall(Traffic),
    Redis {
        pipeline: usize,
        requests: usize,
    },
    // The programs of the remaining three make their own load.
    Timers(usize),
    Sleep {
        micros: usize,
    },
    Tasks {
        producers: usize,
    },
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Traffic(traffic) => write!(f, "{traffic}"),
            Self::Idle(traffic) => write!(f, "each of {} idle connections", traffic.connections),
            Self::Stall(_) => write!(f, "a peer that sends and never reads"),
            Self::Redis { pipeline, .. } => write!(f, "redis-benchmark -t set,get -P {pipeline}"),
            Self::Timers(live) => write!(f, "{live} timers live"),
            Self::Sleep { micros } => write!(f, "a timer of {micros} µs"),
            Self::Tasks { producers: 0 } => write!(f, "from the loop's own thread"),
            Self::Tasks { producers } => write!(f, "other threads: {producers}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    /// Operations for each second of the server's CPU time. The only one where more is better.
    Rate,
    /// Seconds on the clock for each operation.
    Cost,
    /// Of the latencies, in seconds.
    Percentile(usize),
    /// Growth of the server's resident memory, in bytes for each connection.
    Memory,
}
