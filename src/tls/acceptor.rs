//! A server's settings.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};

use super::{Tls, pem, protocol_names, provider};
use crate::{Error, Result};

/// Makes the [`Tls`] stages of a server. Clones share the settings and the cache of sessions.
///
/// For anything that it does not offer, convert a [`ServerConfig`] of your own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    certificates: Arc<ByName>,
}

#[derive(Clone, Debug)]
struct ByName {
    named: HashMap<String, Arc<CertifiedKey>>,
    otherwise: Arc<dyn ResolvesServerCert>,
}

impl Acceptor {
    /// Serves the certificate chain and the private key in these PEM files, which may be one file.
    ///
    /// # Errors
    /// If a file cannot be read or lacks its part, or the key is not the certificate's.
    pub fn from_pem(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        Self::verifying(chain.as_ref(), key.as_ref(), WebPkiClientVerifier::no_client_auth())
    }

    /// Like [`from_pem`](Self::from_pem), and takes only clients with a certificate from an
    /// authority in the PEM file `client_roots`.
    ///
    /// # Errors
    /// As for `from_pem`.
    pub fn mutual(
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
        client_roots: impl AsRef<Path>,
    ) -> Result<Self> {
        let roots = Arc::new(pem::roots(client_roots.as_ref())?);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build();
        Self::verifying(chain.as_ref(), key.as_ref(), verifier.map_err(Error::invalid)?)
    }

    fn verifying(chain: &Path, key: &Path, clients: Arc<dyn ClientCertVerifier>) -> Result<Self> {
        let provider = provider();
        let identity = SingleCertAndKey::from(pem::identity(chain, key, &provider)?);
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid)?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(Arc::new(identity));
        Ok(config.into())
    }

    /// Serves another certificate to clients that ask for `name` by SNI. `*.example.com` stands
    /// for the names that have one more label.
    ///
    /// # Errors
    /// As for [`from_pem`](Self::from_pem), and if the certificate is not for that name.
    pub fn for_name(
        mut self,
        name: &str,
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self> {
        let (name, chain) =
            (name.trim().trim_end_matches('.').to_ascii_lowercase(), chain.as_ref());
        let identity = pem::identity(chain, key.as_ref(), self.config.crypto_provider())?;
        let Ok(sample @ ServerName::DnsName(_)) = name.replacen("*.", "any.", 1).try_into() else {
            return Err(Error::invalid(format!("{name:?} is not a host name")));
        };
        ParsedCertificate::try_from(&identity.cert[0])
            .and_then(|certificate| verify_server_name(&certificate, &sample))
            .map_err(|_| {
                Error::invalid(format!("the certificate in {chain:?} is not for {name:?}"))
            })?;
        let config = Arc::make_mut(&mut self.config);
        // While the config refers to the table, each addition would copy it.
        config.cert_resolver = Arc::clone(&self.certificates.otherwise);
        Arc::make_mut(&mut self.certificates).named.insert(name, Arc::new(identity));
        config.cert_resolver = Arc::clone(&self.certificates) as _;
        Ok(self)
    }

    /// The protocols that it speaks, the preferred one first. A client that offers only others is
    /// refused.
    ///
    /// # Panics
    /// If a name is empty or over 255 bytes.
    pub fn alpn(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Arc::make_mut(&mut self.config).alpn_protocols = protocol_names(protocols);
        self
    }

    /// The stage for one channel.
    pub fn stage(&self) -> Tls {
        Tls::new(
            ServerConnection::new(Arc::clone(&self.config)).map(Into::into).map_err(Error::invalid),
        )
    }
}

impl From<Arc<ServerConfig>> for Acceptor {
    fn from(config: Arc<ServerConfig>) -> Self {
        let otherwise = Arc::clone(&config.cert_resolver);
        Self { config, certificates: Arc::new(ByName { named: HashMap::new(), otherwise }) }
    }
}

impl From<ServerConfig> for Acceptor {
    fn from(config: ServerConfig) -> Self {
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let wildcard = |name: &str| self.named.get(&format!("*.{}", name.split_once('.')?.1));
        let found =
            hello.server_name().and_then(|name| self.named.get(name).or_else(|| wildcard(name)));
        found.cloned().or_else(|| self.otherwise.resolve(hello))
    }
}
