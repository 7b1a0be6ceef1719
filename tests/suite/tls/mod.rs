//! TLS. The peer is plain rustls, so that a test decides what shares a segment.

mod files;
mod handshakes;
#[cfg(feature = "websocket")]
mod protocols;
mod streams;

use std::io::{BufRead, Write};
use std::sync::Arc;

use eddyline::testing::{TestLoop, TestPeer};
use eddyline::tls::rustls::pki_types::CertificateDer;
use eddyline::tls::rustls::pki_types::pem::PemObject;
use eddyline::tls::rustls::{self, ClientConfig, ClientConnection, RootCertStore};
use eddyline::tls::{Acceptor, Connector};
use eddyline::{ChannelOptions, Frame, Pipeline, PipelineBuilder};

use crate::support::*;

fn acceptor() -> Acceptor {
    Acceptor::from_pem(certificate("server.pem"), certificate("server.key")).unwrap()
}

fn connector() -> Connector {
    Connector::trusting(certificate("authority.pem")).unwrap()
}

fn client_config(authority: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certificate(authority)).unwrap()).unwrap();
    ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

struct Client<M = Frame> {
    test: TestLoop,
    peer: TestPeer<M>,
    tls: ClientConnection,
    plaintext: Vec<u8>,
    saw_close_notify: bool,
}

impl<M> Client<M> {
    fn of(options: ChannelOptions, build: impl FnOnce(PipelineBuilder) -> Pipeline<M>) -> Self {
        let config = Arc::new(client_config("authority.pem"));
        let mut tls = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        tls.set_buffer_limit(None);
        let test = TestLoop::new();
        let peer = test.open_with(options, build);
        Self { test, peer, tls, plaintext: Vec::new(), saw_close_notify: false }
    }

    /// Up to the client's Finished, which is not sent yet.
    fn greet(mut self) -> Self {
        self.send();
        self.receive().unwrap();
        assert!(!self.tls.is_handshaking());
        self
    }

    fn write(&mut self, plaintext: impl AsRef<[u8]>) {
        self.tls.writer().write_all(plaintext.as_ref()).unwrap();
    }

    fn records(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).unwrap();
        }
        records
    }

    fn send(&mut self) {
        let records = self.records();
        self.peer.send(records);
    }

    /// Returns how many bytes came.
    fn receive(&mut self) -> Result<usize, rustls::Error> {
        let received = self.peer.receive();
        let mut rest = &received[..];
        while !rest.is_empty() {
            assert!(!self.saw_close_notify, "bytes follow close_notify");
            self.tls.read_tls(&mut rest).unwrap();
            self.saw_close_notify = self.tls.process_new_packets()?.peer_has_closed();
            let mut reader = self.tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let len = chunk.len();
                self.plaintext.extend(chunk);
                reader.consume(len);
            }
        }
        Ok(received.len())
    }

    fn exchange(&mut self) {
        self.send();
        while self.receive().unwrap() > 0 {}
    }
}
