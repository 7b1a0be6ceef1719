//! The fields of a head or of a trailer.

use std::{fmt, iter, str};

use memchr::memchr;

use crate::{Error, Frame, Result};

/// Enough for the fields of most messages that are built here.
const FIRST_CAPACITY: usize = 256;

/// Fields in their order and spelling. Names match in any letter case.
///
/// Those of a received message are its own bytes, so a field that nobody asks for costs nothing.
/// A lookup goes through them one by one; for many, convert to an [`http::HeaderMap`].
#[derive(Clone, Default)]
pub struct Headers(Lines);

/// Each is a valid name, a colon, a valid value, and LF or CRLF.
#[derive(Clone)]
enum Lines {
    Received(Frame),
    Built(Vec<u8>),
}

impl Default for Lines {
    #[inline]
    fn default() -> Self {
        Self::Received(Frame::default())
    }
}

impl Headers {
    /// No fields.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The parser has checked `lines`.
    #[inline]
    pub(super) fn received(lines: Frame) -> Self {
        Self(Lines::Received(lines))
    }

    /// The value of the first field of that name.
    pub fn get(&self, name: impl AsRef<str>) -> Option<&[u8]> {
        self.get_all(name).next()
    }

    /// The value of each field of that name.
    pub fn get_all(&self, name: impl AsRef<str>) -> impl Iterator<Item = &[u8]> {
        self.fields().filter_map(move |(found, value)| {
            found.eq_ignore_ascii_case(name.as_ref().as_bytes()).then_some(value)
        })
    }

    /// Whether a field of that name has `token` in its comma-separated list, in any letter case.
    pub fn has_token(&self, name: impl AsRef<str>, token: impl AsRef<[u8]>) -> bool {
        self.get_all(name).flat_map(list).any(|item| item.eq_ignore_ascii_case(token.as_ref()))
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields().map(|(name, value)| (str::from_utf8(name).expect("a name is ASCII"), value))
    }

    /// Whether there are no fields.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// Adds a field, after any others of that name.
    ///
    /// # Errors
    /// If the name is no token, or the value has a control character such as CR or LF.
    #[inline]
    pub fn append(&mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Result<()> {
        let (name, value) = (name.as_ref(), value.as_ref());
        if !is_token(name.as_bytes()) || !is_value(value) {
            return Err(invalid_field(name));
        }
        self.push(name.as_bytes(), value);
        Ok(())
    }

    /// Takes out each field of that name.
    pub fn remove(&mut self, name: impl AsRef<str>) {
        let (mut kept, name) = (Self::new(), name.as_ref().as_bytes());
        let others = self.fields().filter(|(other, _)| !other.eq_ignore_ascii_case(name));
        others.for_each(|(name, value)| kept.push(name, value));
        *self = kept;
    }

    /// For a field that is known to be valid.
    #[inline]
    pub(super) fn push(&mut self, name: &[u8], value: &[u8]) {
        if let Lines::Received(received) = &self.0 {
            let mut lines = Vec::with_capacity(received.len() + FIRST_CAPACITY);
            lines.extend_from_slice(received);
            self.0 = Lines::Built(lines);
        }
        if let Lines::Built(lines) = &mut self.0 {
            for piece in [name, b": ", value, b"\r\n"] {
                lines.extend_from_slice(piece);
            }
        }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Lines::Received(lines) => lines,
            Lines::Built(lines) => lines,
        }
    }

    #[inline]
    pub(super) fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.bytes();
        iter::from_fn(move || {
            let name = rest.split_off(..rest.iter().position(|&byte| byte == b':')?)?;
            let value = rest.split_off(..=memchr(b'\n', rest)?)?;
            Some((name, value[1..].trim_ascii()))
        })
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.iter().map(|(name, value)| (name, String::from_utf8_lossy(value)));
        f.debug_map().entries(fields).finish()
    }
}

#[cold]
fn invalid_field(name: &str) -> Error {
    Error::invalid(if is_token(name.as_bytes()) {
        format!("the value of the field {name:?} has a control character")
    } else {
        format!("{name:?} is not a valid name for a field")
    })
}

/// The items of a comma-separated value.
pub(super) fn list(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// Letters, digits and some punctuation.
pub(super) struct Alphabet([bool; 256]);

impl Alphabet {
    pub(super) const fn with(mut punctuation: &[u8]) -> Self {
        let (mut members, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            members[byte as usize] = byte.is_ascii_alphanumeric();
            byte += 1;
        }
        while let [member, rest @ ..] = punctuation {
            members[*member as usize] = true;
            punctuation = rest;
        }
        Self(members)
    }

    #[inline]
    pub(super) fn spells(&self, text: &[u8]) -> bool {
        text.iter().all(|&byte| self.0[usize::from(byte)])
    }
}

#[inline]
pub(super) fn is_token(text: &[u8]) -> bool {
    static TOKEN: Alphabet = Alphabet::with(b"!#$%&'*+-.^_`|~");
    !text.is_empty() && TOKEN.spells(text)
}

#[inline]
pub(super) fn is_value(text: &[u8]) -> bool {
    text.iter().all(|&byte| !byte.is_ascii_control() || byte == b'\t')
}
