//! Ready-made parts of a pipeline, written on the public API alone.

mod logging;
mod proxy_protocol;
mod relay;
mod timeouts;

pub use logging::Logging;
pub use proxy_protocol::{ProxyHeader, ProxyProtocol};
pub use relay::Relay;
pub use timeouts::{Idle, Timeouts};
