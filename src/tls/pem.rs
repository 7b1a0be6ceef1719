//! Loads certificates and keys, and says what is wrong with a file that will not do.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

use crate::{Error, ErrorKind, Result};

/// A system's whole bundle of roots has a quarter of a megabyte.
const MAX_FILE_LEN: usize = 16 * 1024 * 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

struct PemFile<'a> {
    path: &'a Path,
    text: Vec<u8>,
}

pub(super) fn identity(
    chain: &Path,
    key: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey> {
    let chain_file = PemFile::read(chain, "certificate")?;
    let key_file = PemFile::read(key, "private key")?;
    let is_swapped = chain_file.key().is_ok() && key_file.certificates().is_ok();
    let loaded = chain_file.certificates().and_then(|chain| Ok((chain, key_file.key()?)));
    let (certificates, secret) = loaded.map_err(|error| match is_swapped {
        true => Error::invalid(format!(
            "the files are swapped: {chain:?} has the key, and {key:?} the certificate"
        )),
        false => error,
    })?;
    CertifiedKey::from_der(certificates, secret, provider).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => Error::invalid(format!(
            "the key in {key:?} does not match the first certificate in {chain:?}"
        )),
        rustls::Error::InvalidCertificate(_) => {
            Error::invalid(format!("cannot use the certificate in {chain:?}: {error}"))
        }
        _ => Error::invalid(format!("cannot use the key in {key:?}: {error}")),
    })
}

pub(super) fn roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in PemFile::read(path, "trusted certificates")?.certificates()? {
        let added = roots.add(certificate);
        added.map_err(|error| {
            Error::invalid(format!("cannot trust a certificate in {path:?}: {error}"))
        })?;
    }
    Ok(roots)
}

impl<'a> PemFile<'a> {
    fn read(path: &'a Path, what: &str) -> Result<Self> {
        let mut text = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut text))
            .map_err(|source| ErrorKind::Io {
                action: Some(format!("read the {what} {path:?}")),
                source,
            })?;
        if text.len() > MAX_FILE_LEN {
            return Err(Error::invalid(format!(
                "{path:?} is over the limit of {MAX_FILE_LEN} bytes"
            )));
        }
        // Editors add the mark, and configuration files the indentation.
        let lines =
            text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).split(|&byte| byte == b'\n');
        Ok(Self { path, text: Vec::from_iter(lines.map(<[u8]>::trim_ascii)).join(&b'\n') })
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.text).collect();
        all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(|error| self.lacks("certificate", &error))
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|error| {
            if memmem::find(&self.text, b"ENCRYPTED").is_none() {
                return self.lacks("private key", &error);
            }
            Error::invalid(format!(
                "the key in {:?} is encrypted; `openssl pkey` decrypts it",
                self.path
            ))
        })
    }

    fn lacks(&self, what: &str, error: &pem::Error) -> Error {
        let path = self.path;
        Error::invalid(match error {
            pem::Error::NoItemsFound => format!("{path:?} holds no {what} in PEM form"),
            pem::Error::MissingSectionEnd { .. } => {
                format!("{path:?} is cut short: a PEM block has no END line")
            }
            _ => format!("{path:?} is not valid PEM: {error}"),
        })
    }
}
