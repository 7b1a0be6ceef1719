//! The head of an HTTP response.

use anyhow::{Context, Result, bail, ensure};
use httparse::{EMPTY_HEADER, Header, Response};

/// In bytes. A longer head fails its case.
const LONGEST: usize = 4096;
/// A head with more fails its case.
const MOST_FIELDS: usize = 32;

/// Moves bytes from `input` to `head`, up to the end of the head, and returns whether that came.
pub fn gather(head: &mut Vec<u8>, input: &mut &[u8]) -> Result<bool> {
    while let Some(&byte) = input.split_off_first() {
        ensure!(head.len() < LONGEST, "a response's head is too long");
        head.push(byte);
        if head.ends_with(b"\r\n\r\n") {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Head<'a>(Vec<Header<'a>>);

impl<'a> Head<'a> {
    /// Takes one whole head, of HTTP/1.1 and with this `status`.
    pub fn parse(bytes: &'a [u8], status: u16) -> Result<Self> {
        let mut fields = [EMPTY_HEADER; MOST_FIELDS];
        let mut response = Response::new(&mut fields);
        let parsed = response.parse(bytes).context("a response is malformed")?;
        // httparse skips empty lines before a head, which here are surplus bytes.
        let exact =
            parsed == httparse::Status::Complete(bytes.len()) && bytes.starts_with(b"HTTP/1.1");
        let code = response.code.filter(|_| exact).context("a response is malformed")?;
        ensure!(code == status, "a response has the status {code}");
        Ok(Self(response.headers.to_vec()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    /// Demands exactly one field called `name`, with a value that is `right`.
    pub fn require(&self, name: &str, right: impl Fn(&str) -> bool) -> Result<()> {
        let mut values = self.values(name).map(String::from_utf8_lossy);
        match (values.next(), values.next()) {
            (Some(value), None) if right(&value) => Ok(()),
            (Some(value), None) => bail!("a response has {name}: {value}"),
            (Some(_), Some(_)) => bail!("a response repeats {name}"),
            (None, _) => bail!("a response has no {name}"),
        }
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.0.iter().filter(move |field| field.name.eq_ignore_ascii_case(name));
        named.map(|field| field.value)
    }
}
