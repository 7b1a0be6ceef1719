//! Who is measured.

use crate::cases::{Case, Load, Suite};
use crate::load::Wire;

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Floor,
    Tokio,
    Hyper,
    Tungstenite,
    Ntex,
    Netty,
    Redis,
    Nginx,
    Eddyline,
    /// Another build of the eddyline programs.
    Before,
}

pub struct Contender {
    pub name: &'static str,
    pub runtime: Runtime,
    /// What the program finds in `TUNING`. On tokio, a number is the size of its buffers.
    pub tuning: &'static str,
    enters: fn(Suite, &Case) -> bool,
}

pub const ALL: &[Contender] = &[
    contender("floor", Runtime::Floor, "", |suite, _| suite == Suite::Servers),
    contender("tokio", Runtime::Tokio, "", |_, case| !["http", "kv"].contains(&case.program)),
    contender("tokio-8k", Runtime::Tokio, "8192", |suite, case| {
        suite != Suite::InProcess
            && !["http", "kv", "send_file", "udp_echo"].contains(&case.program)
    }),
    contender("tokio-1m", Runtime::Tokio, "1048576", |suite, case| {
        suite != Suite::Web && has_large_messages(case)
    }),
    contender("tokio-hand", Runtime::Tokio, "hand", |_, case| {
        ["frames", "chat"].contains(&case.program)
    }),
    contender("tokio-try", Runtime::Tokio, "try", |_, case| case.program == "udp_echo"),
    contender("tokio-mpsc", Runtime::Tokio, "mpsc", |_, case| case.program == "tasks"),
    contender("tokio-delay-queue", Runtime::Tokio, "delay-queue", |_, case| {
        matches!(case.load, Load::Timers(_))
    }),
    contender("hyper", Runtime::Hyper, "", |_, case| speaks(case, Wire::Plaintext)),
    contender("hyper-eager", Runtime::Hyper, "eager", |_, case| case.name == "http-1"),
    contender("tungstenite", Runtime::Tungstenite, "", |_, case| speaks(case, Wire::WebSocket)),
    contender("tungstenite-16k", Runtime::Tungstenite, "16384", |_, case| {
        speaks(case, Wire::WebSocket)
    }),
    contender("ntex", Runtime::Ntex, "epoll", suits_ntex),
    contender("ntex-uring", Runtime::Ntex, "uring", suits_ntex),
    contender("netty", Runtime::Netty, "", |suite, _| {
        matches!(suite, Suite::Servers | Suite::InProcess)
    }),
    contender("redis", Runtime::Redis, "", |_, case| case.program == "kv"),
    contender("nginx", Runtime::Nginx, "", |_, case| speaks(case, Wire::File)),
    contender("before", Runtime::Before, "", |_, _| true),
    contender("eddyline", Runtime::Eddyline, "", |_, _| true),
];

const fn contender(
    name: &'static str,
    runtime: Runtime,
    tuning: &'static str,
    enters: fn(Suite, &Case) -> bool,
) -> Contender {
    Contender { name, runtime, tuning, enters }
}

fn has_large_messages(case: &Case) -> bool {
    matches!(case.load, Load::Traffic(load) if load.smallest >= 64 << 10 && !load.churn)
}

fn speaks(case: &Case, wire: Wire) -> bool {
    matches!(case.load, Load::Traffic(load) if load.wire == wire)
}

fn suits_ntex(suite: Suite, case: &Case) -> bool {
    suite == Suite::Servers || speaks(case, Wire::Plaintext)
}

impl Contender {
    pub fn enters(&self, suite: Suite, case: &Case) -> bool {
        (self.enters)(suite, case)
    }

    /// Whether it can be "the best peer". A parser written by hand is not a library's codec.
    pub fn is_peer(&self) -> bool {
        use Runtime::{Before, Eddyline, Floor};
        !matches!(self.runtime, Floor | Eddyline | Before) && self.tuning != "hand"
    }
}
