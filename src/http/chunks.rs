//! Reads the chunked coding (RFC 9112, section 7.1). Every line has to end in CRLF, since parsers
//! disagree about anything else, and that lets a request be smuggled.

use std::{mem, str};

use memchr::memchr;

use super::body::take_up_to;
use super::headers::{is_token, is_value};
use super::refusal::Refusal;
use super::{Headers, Inbound};
use crate::Input;

/// For a size with its extensions, and for each trailer.
const MAX_LINE: usize = 8 * 1024;
const MAX_TRAILERS: usize = 64 * 1024;

#[derive(Debug)]
pub(super) enum Chunks {
    Size,
    /// With how much of it is still to come, before its CRLF.
    Data(u64),
    Trailers(Headers),
}

impl Chunks {
    /// Takes one step, which may consume input and give nothing.
    pub(super) fn decode<H>(&mut self, input: &mut Input) -> Result<Option<Inbound<H>>, Refusal> {
        match self {
            Self::Data(0) => match input[..] {
                [b'\r'] => {}
                [b'\r', b'\n', ..] => {
                    input.advance(2);
                    *self = Self::Size;
                }
                _ => return Err(Refusal::malformed("a chunk's data does not end in CRLF")),
            },
            Self::Data(left) => return Ok(Some(Inbound::Body(take_up_to(left, input)))),
            Self::Size => {
                let Some(line) = first_line(input)? else { return Ok(None) };
                *self = match parse_size(line)? {
                    0 => Self::Trailers(Headers::new()),
                    size => Self::Data(size),
                };
                input.advance(line.len() + 2);
            }
            Self::Trailers(trailers) => {
                let Some(line) = first_line(input)? else { return Ok(None) };
                if line.is_empty() {
                    input.advance(2);
                    return Ok(Some(Inbound::End(mem::take(trailers))));
                }
                add_trailer(trailers, line)?;
                input.advance(line.len() + 2);
            }
        }
        Ok(None)
    }
}

fn first_line(input: &[u8]) -> Result<Option<&[u8]>, Refusal> {
    match memchr(b'\n', &input[..input.len().min(MAX_LINE)]) {
        Some(end) => match input[..end].strip_suffix(b"\r") {
            None => Err(Refusal::malformed("a line of a chunked body ends in a bare LF")),
            line => Ok(line),
        },
        None if input.len() < MAX_LINE => Ok(None),
        None => Err(Refusal::malformed("a line of a chunked body is over 8 KiB")),
    }
}

fn parse_size(line: &[u8]) -> Result<u64, Refusal> {
    let digit_count = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let (digits, extensions) = line.split_at(digit_count);
    if !extensions.is_empty() && !are_extensions(extensions) {
        return Err(Refusal::malformed("a chunk's size or extension is malformed"));
    }
    let size = str::from_utf8(digits).ok().and_then(|text| u64::from_str_radix(text, 16).ok());
    size.ok_or(Refusal::malformed("a chunk's size is missing or too large"))
}

/// They are ignored, so it matters only that everyone sees them end at the same place.
fn are_extensions(text: &[u8]) -> bool {
    let (mut bytes, mut is_quoted) = (text.iter(), false);
    while let Some(&byte) = bytes.next() {
        is_quoted ^= byte == b'"';
        if is_quoted && byte == b'\\' {
            bytes.next();
        }
    }
    text.trim_ascii_start().starts_with(b";") && is_value(text) && !is_quoted
}

fn add_trailer(trailers: &mut Headers, line: &[u8]) -> Result<(), Refusal> {
    let field = memchr(b':', line).map(|colon| (&line[..colon], &line[colon + 1..]));
    let field = field.filter(|(name, value)| is_token(name) && is_value(value));
    let (name, value) = field.ok_or(Refusal::malformed("a trailer is malformed"))?;
    trailers.push(name, value.trim_ascii());
    if trailers.bytes().len() > MAX_TRAILERS {
        return Err(Refusal::too_large("the trailers are over 64 KiB"));
    }
    Ok(())
}
