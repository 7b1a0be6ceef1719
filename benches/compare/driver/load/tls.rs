//! The generator's end of a TLS connection.

use std::io::{self, BufRead, Write};
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, ClientConnection};

use super::certificate::{self, Pinned};
use super::stream::{Check, read_once, unless_blocked};

/// Bytes encrypted ahead of the socket. More would leave the server waiting for the first of them.
const BACKLOG_LIMIT: usize = 256 << 10;

pub struct Tls {
    pub socket: TcpStream,
    session: ClientConnection,
}

impl Tls {
    pub fn new(socket: TcpStream) -> Result<Self> {
        let mut session = ClientConnection::new(config()?, certificate::NAME.try_into()?)?;
        session.set_buffer_limit(Some(BACKLOG_LIMIT));
        Ok(Self { socket, session })
    }

    /// What it takes during the handshake leaves with the handshake's last flight.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.session.writer().write(bytes)?;
        unless_blocked(self.session.write_tls(&mut self.socket))?;
        Ok(taken)
    }

    pub fn has_backlog(&self) -> bool {
        self.session.wants_write()
    }

    /// Reads through `buffer`, since rustls would ask the socket for 4 KiB at a time.
    pub fn receive(&mut self, buffer: &mut [u8], check: impl Check) -> Result<bool> {
        read_once(&self.socket, buffer, |records| decrypt(&mut self.session, records, check))
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        self.session.send_close_notify();
        _ = self.send(&[]);
    }
}

/// Returns whether the server has yet to send `close_notify`.
fn decrypt(tls: &mut ClientConnection, mut records: &[u8], mut check: impl Check) -> Result<bool> {
    while !records.is_empty() {
        tls.read_tls(&mut records)?;
        tls.process_new_packets()?;
        while let Some(plaintext) = unless_blocked(tls.reader().into_first_chunk())? {
            let len @ 1.. = plaintext.len() else { return Ok(false) };
            check(plaintext)?;
            tls.reader().consume(len);
        }
    }
    Ok(true)
}

/// Offers one suite and one group, so that every server does the same arithmetic.
fn config() -> Result<Arc<ClientConfig>> {
    static CONFIG: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    if let Some(config) = CONFIG.get() {
        return Ok(config.clone());
    }
    let provider = CryptoProvider {
        cipher_suites: vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![aws_lc_rs::kx_group::X25519],
        ..aws_lc_rs::default_provider()
    };
    let verifier = Pinned::new(provider.signature_verification_algorithms)?;
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(CONFIG.get_or_init(|| config.into()).clone())
}
