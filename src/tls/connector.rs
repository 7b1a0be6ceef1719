//! A client's settings.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::{Tls, pem, protocol_names, provider};
use crate::{Error, Result};

/// Makes the [`Tls`] stages of a client, which verify the server's certificate and name. Clones
/// share the settings and the cache of sessions.
///
/// For anything that it does not offer, convert a [`ClientConfig`] of your own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. It reads
    /// them in this call, so make one and keep it.
    ///
    /// # Errors
    /// If there are none.
    pub fn new() -> Result<Self> {
        let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let why = found.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
            return Err(Error::invalid(format!("the system has no trusted certificates{why}")));
        }
        Self::with_roots(roots)
    }

    /// Trusts only the authorities in this PEM file.
    ///
    /// # Errors
    /// If it cannot be read, or holds no certificate.
    pub fn trusting(roots: impl AsRef<Path>) -> Result<Self> {
        Self::with_roots(pem::roots(roots.as_ref())?)
    }

    fn with_roots(roots: RootCertStore) -> Result<Self> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(config.into())
    }

    /// Shows this certificate to servers that ask for one.
    ///
    /// # Errors
    /// As for [`Acceptor::from_pem`](super::Acceptor::from_pem).
    pub fn identity(mut self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let identity = pem::identity(chain.as_ref(), key.as_ref(), self.0.crypto_provider())?;
        Arc::make_mut(&mut self.0).client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(identity));
        Ok(self)
    }

    /// The protocols that it offers, the preferred one first.
    ///
    /// # Panics
    /// If a name is empty or over 255 bytes.
    pub fn alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Arc::make_mut(&mut self.0).alpn_protocols = protocol_names(protocols);
        self
    }

    /// The stage for one channel, whose server has to prove that it is `host`: a name or an IP
    /// address, with no port. Anything else fails the channel.
    pub fn stage(&self, host: &str) -> Tls {
        let bare = host.trim().trim_start_matches('[').trim_end_matches(']');
        let name = ServerName::try_from(bare.to_owned()).map_err(|_| {
            Error::invalid(format!("{host:?} is not a host name or an IP address, with no port"))
        });
        let start = |name| ClientConnection::new(Arc::clone(&self.0), name).map_err(Error::invalid);
        Tls::new(name.and_then(start).map(Into::into))
    }
}

impl From<Arc<ClientConfig>> for Connector {
    fn from(config: Arc<ClientConfig>) -> Self {
        Self(config)
    }
}

impl From<ClientConfig> for Connector {
    fn from(config: ClientConfig) -> Self {
        Arc::new(config).into()
    }
}
