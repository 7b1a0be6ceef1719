//! Other people's programs on the other end. Only `.ci/run interop`, which installs them, runs it.

mod autobahn;
mod http;
mod netty;
mod program;
#[path = "../../src/random.rs"]
mod random;
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;
mod tls;
