//! What a head's fields say about its message and its connection (RFC 9112, sections 6 and 9).

use std::str;

use super::headers::{Alphabet, list};
use super::refusal::Refusal;
use super::{StatusCode, Version};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Declared {
    pub length: Option<u64>,
    pub is_chunked: bool,
    has_other_coding: bool,
    pub close: bool,
    pub keep_alive: bool,
    pub upgrade: bool,
    pub expectation: Option<Expectation>,
    hosts: Hosts,
    pub has_date: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expectation {
    Continue,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Hosts {
    #[default]
    None,
    One,
    Invalid,
}

impl Declared {
    /// Refuses whatever two parsers could frame differently.
    #[inline]
    pub(super) fn by<'a>(
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        version: Version,
    ) -> Result<Self, Refusal> {
        let mut declared = Self::default();
        for (name, value) in fields {
            declared.note(name, value)?;
        }
        if declared.is_chunked || declared.has_other_coding {
            declared.check_coding(version)?;
        }
        Ok(declared)
    }

    #[inline]
    pub(super) fn persists(&self, version: Version) -> bool {
        !self.close && (version != Version::HTTP_10 || self.keep_alive)
    }

    #[inline]
    pub(super) fn check_host(&self, version: Version) -> Result<(), Refusal> {
        match self.hosts {
            Hosts::Invalid => Err(Refusal::malformed("Host is malformed or repeated")),
            Hosts::None if version != Version::HTTP_10 => {
                Err(Refusal::malformed("Host is missing"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn note(&mut self, name: &[u8], value: &[u8]) -> Result<(), Refusal> {
        static HOST: Alphabet = Alphabet::with(b"-._~!$&'()*+,;=%:[]");
        if is(name, "host") {
            let is_valid = self.hosts == Hosts::None && HOST.spells(value);
            self.hosts = if is_valid { Hosts::One } else { Hosts::Invalid };
        } else if is(name, "connection") {
            for option in list(value) {
                self.close |= is(option, "close");
                self.keep_alive |= is(option, "keep-alive");
            }
        } else if is(name, "content-length") {
            self.note_length(value)?;
        } else if is(name, "transfer-encoding") {
            self.note_codings(value)?;
        } else if is(name, "expect") {
            let is_known = is(value, "100-continue");
            let expectation = if is_known { Expectation::Continue } else { Expectation::Unknown };
            self.expectation = self.expectation.max(Some(expectation));
        } else {
            self.upgrade |= is(name, "upgrade");
            self.has_date |= is(name, "date");
        }
        Ok(())
    }

    fn note_length(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let length =
            parse_length(value).ok_or(Refusal::malformed("Content-Length is no number"))?;
        if *self.length.get_or_insert(length) != length {
            return Err(Refusal::malformed("two values of Content-Length differ"));
        }
        Ok(())
    }

    fn note_codings(&mut self, value: &[u8]) -> Result<(), Refusal> {
        // An empty item counts as a coding, since others may take it for one.
        for coding in value.split(|&byte| byte == b',') {
            if self.is_chunked {
                return Err(NOT_CHUNKED);
            }
            self.is_chunked = is(coding.trim_ascii(), "chunked");
            self.has_other_coding |= !self.is_chunked;
        }
        Ok(())
    }

    fn check_coding(&self, version: Version) -> Result<(), Refusal> {
        Err(if self.length.is_some() {
            Refusal::malformed("there is both a Content-Length and a Transfer-Encoding")
        } else if version == Version::HTTP_10 {
            Refusal::malformed("HTTP/1.0 has no Transfer-Encoding")
        } else if !self.is_chunked {
            NOT_CHUNKED
        } else if self.has_other_coding {
            let why = "no transfer coding but chunked is supported";
            Refusal { status: StatusCode::NOT_IMPLEMENTED, why }
        } else {
            return Ok(());
        })
    }
}

const NOT_CHUNKED: Refusal =
    Refusal { status: StatusCode::BAD_REQUEST, why: "chunked is not the last transfer coding" };

/// Whether an encoder writes this field itself.
#[inline]
pub(super) fn is_framing(name: &[u8]) -> bool {
    is(name, "content-length") || is(name, "transfer-encoding")
}

pub(super) fn parse_length(value: &[u8]) -> Option<u64> {
    // `parse` alone would take a sign.
    str::from_utf8(value).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}

#[inline(always)]
fn is(text: &[u8], word: &str) -> bool {
    text.eq_ignore_ascii_case(word.as_bytes())
}
