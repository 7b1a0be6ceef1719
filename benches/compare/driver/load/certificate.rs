//! The certificate that every TLS server is given, and the generator's check of it.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, PeerIncompatible, SignatureScheme};

use crate::toolchain::output;

pub const NAME: &str = "localhost";
/// Verifying costs more than signing, so a generator that always did would starve the server.
const HANDSHAKES_PER_VERIFICATION: usize = 64;

/// The PEM files of the certificate and of its key, beside the driver.
pub fn paths() -> Result<[PathBuf; 2]> {
    let driver = env::current_exe()?;
    Ok(["certificate.pem", "key.pem"].map(|name| driver.with_file_name(name)))
}

pub fn make() -> Result<()> {
    let [certificate, key] = paths()?;
    let mut openssl = Command::new("openssl");
    openssl.args("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out".split(' '));
    output(openssl.arg(&key))?;
    let request = format!("req -x509 -subj /CN={NAME} -addext subjectAltName=DNS:{NAME} -key");
    let mut openssl = Command::new("openssl");
    output(openssl.args(request.split(' ')).arg(key).arg("-out").arg(certificate)).map(drop)
}

/// Accepts that certificate alone.
#[derive(Debug)]
pub struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
    handshakes: AtomicUsize,
}

impl Pinned {
    pub fn new(algorithms: WebPkiSupportedAlgorithms) -> Result<Self> {
        let certificate = CertificateDer::from_pem_file(&paths()?[0])?;
        Ok(Self { certificate, algorithms, handshakes: AtomicUsize::new(0) })
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let known = *presented == self.certificate;
        known.then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.handshakes.fetch_add(1, Relaxed) % HANDSHAKES_PER_VERIFICATION {
            0 => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            _ => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}
