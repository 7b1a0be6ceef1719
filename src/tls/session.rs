//! What a handshake has settled, and a handler that waits to hear it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, Connection, ProtocolVersion};

use crate::{Context, Error, Frame, Handler, Payload, Result};

/// The outcome of a handshake. It comes as a [user event](Handler::user_event) before any input,
/// and stays as the channel's [attribute](crate::ChannelState::attribute).
#[derive(Clone, Debug)]
pub struct Session(Arc<Agreed>);

#[derive(Debug)]
struct Agreed {
    protocol: Option<Vec<u8>>,
    server_name: Option<String>,
    peer_certificates: Vec<CertificateDer<'static>>,
    version: ProtocolVersion,
    cipher_suite: CipherSuite,
}

impl Session {
    /// `None` until the handshake is over.
    pub(super) fn of(connection: &Connection) -> Option<Self> {
        if connection.is_handshaking() {
            return None;
        }
        let server_name = match connection {
            Connection::Server(server) => server.server_name().map(str::to_owned),
            Connection::Client(_) => None,
        };
        Some(Self(Arc::new(Agreed {
            protocol: connection.alpn_protocol().map(<[u8]>::to_vec),
            server_name,
            peer_certificates: connection.peer_certificates().unwrap_or_default().to_vec(),
            version: connection.protocol_version()?,
            cipher_suite: connection.negotiated_cipher_suite()?.suite(),
        })))
    }

    /// The protocol that ALPN chose, if both sides named any.
    pub fn protocol(&self) -> Option<&[u8]> {
        self.0.protocol.as_deref()
    }

    /// On a server, the name that the client asked for by SNI, in lower case.
    pub fn server_name(&self) -> Option<&str> {
        self.0.server_name.as_deref()
    }

    /// The peer's verified certificate, and then the rest of the chain as it sent it. Empty for a
    /// client that was not asked for one.
    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        &self.0.peer_certificates
    }

    /// The version of TLS.
    pub fn version(&self) -> ProtocolVersion {
        self.0.version
    }

    /// The cipher suite.
    pub fn cipher_suite(&self) -> CipherSuite {
        self.0.cipher_suite
    }
}

type Choose = Box<dyn FnOnce(&mut Context<'_, AfterHandshake>, &Session) -> Result<()>>;

/// Holds the handler's place above a [`Tls`](super::Tls) stage, until the [`Session`] can choose
/// the rest of the pipeline.
pub struct AfterHandshake(Option<Choose>);

impl AfterHandshake {
    /// `choose` has to call [`replace_handler`](Context::replace_handler), or to close.
    pub fn new(
        choose: impl FnOnce(&mut Context<'_, Self>, &Session) -> Result<()> + 'static,
    ) -> Self {
        Self(Some(Box::new(choose)))
    }
}

impl Handler for AfterHandshake {
    type In = Frame;
    type Out = Payload;

    fn read(&mut self, _: &mut Context<'_, Self>, _: Frame) -> Result<()> {
        Err(Error::invalid("input has come, and `AfterHandshake` has chosen no handler for it"))
    }

    fn user_event(&mut self, cx: &mut Context<'_, Self>, event: Box<dyn Any>) -> Result<()> {
        let Some(session) = event.downcast_ref() else { return Ok(()) };
        self.0.take().map_or(Ok(()), |choose| choose(cx, session))
    }
}

impl fmt::Debug for AfterHandshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AfterHandshake").finish_non_exhaustive()
    }
}
