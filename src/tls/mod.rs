//! TLS on [`rustls`], as a stage that is written on the public API alone. Feature `tls`.
//!
#![doc = include_str!("../../docs/tls.md")]

mod acceptor;
mod connector;
mod pem;
mod records;
mod session;
mod stage;

use std::sync::Arc;

pub use acceptor::Acceptor;
pub use connector::Connector;
pub use rustls;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
pub use session::{AfterHandshake, Session};
pub use stage::Tls;

/// The one that the program has installed, or else rustls's default.
fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()))
}

fn protocol_names(protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    let names = Vec::from_iter(protocols.into_iter().map(|name| name.as_ref().to_vec()));
    assert!(
        names.iter().all(|name| (1..=255).contains(&name.len())),
        "an ALPN name has 1 to 255 bytes"
    );
    names
}
