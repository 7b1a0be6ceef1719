//! Heads from bytes, and to bytes.

use std::convert::Infallible;
use std::mem::MaybeUninit;

use httparse::{ParserConfig, Status};
use memchr::{memchr, memchr_iter};

use super::body::Framing;
use super::declared::{Declared, is_framing};
use super::refusal::Refusal;
use super::{Headers, Method, Request, Response, StatusCode, Version, message};
use crate::{Backlog, Frame, Input, Result, Sink};

const MAX_FIELDS: usize = 256;
const MAX_TARGET: usize = 16 * 1024;

const LONG_TARGET: Refusal =
    Refusal { status: StatusCode::URI_TOO_LONG, why: "the request's target is over the limit" };

type Parsed<H> = Result<Option<(H, Declared)>, Refusal>;

/// Reads one head after another, in time that is linear however they are split.
#[derive(Debug)]
pub(crate) struct HeadReader {
    pub(super) max_len: usize,
    /// How much of an unfinished head has been searched for its end.
    searched: usize,
    /// How much of it has been parsed.
    parsed: usize,
}

impl Default for HeadReader {
    fn default() -> Self {
        Self { max_len: 64 * 1024, searched: 0, parsed: 0 }
    }
}

impl HeadReader {
    #[inline(always)]
    pub(super) fn request(&mut self, input: &mut Input) -> Parsed<Request> {
        let Some(bytes) = self.worth_parsing(input) else { return Ok(None) };
        let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut parsed = httparse::Request::new(&mut []);
        let status = parsed.parse_with_uninit_headers(bytes, &mut fields);
        let target = parsed.path.unwrap_or_default();
        if target.len() > MAX_TARGET {
            return Err(LONG_TARGET);
        }
        let Status::Complete(len) = status? else {
            let is_in_target = parsed.method.is_some() && parsed.path.is_none();
            return self
                .wait(bytes)
                .map_err(|large| if is_in_target { LONG_TARGET } else { large });
        };
        let method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes());
        let method = method.ok().filter(|method| message::fits(method, target));
        let method = method.ok_or(Refusal::malformed("the target does not suit the method"))?;
        let (version, declared) = interpret(parsed.version, parsed.headers)?;
        declared.check_host(version)?;

        let target_len = target.len();
        let (mut target, headers) = self.take(input, len);
        target.advance(method.as_str().len() + 1);
        target.truncate(target_len);
        Ok(Some((Request { method, target, version, headers }, declared)))
    }

    pub(crate) fn response(&mut self, input: &mut Input) -> Parsed<Response> {
        let Some(bytes) = self.worth_parsing(input) else { return Ok(None) };
        let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let (parser, mut parsed) = (ParserConfig::default(), httparse::Response::new(&mut []));
        let status = parser.parse_response_with_uninit_headers(&mut parsed, bytes, &mut fields);
        let Status::Complete(len) = status? else { return self.wait(bytes) };
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default());
        let status = status.map_err(|_| Refusal::malformed("the status is below 100"))?;
        let (version, declared) = interpret(parsed.version, parsed.headers)?;
        let (_, headers) = self.take(input, len);
        Ok(Some((Response { status, version, headers }, declared)))
    }

    /// The parser starts afresh each time. So it gets an unfinished head again only once that may
    /// have ended, has reached the limit, or has doubled.
    #[inline]
    fn worth_parsing<'a>(&mut self, input: &'a mut Input) -> Option<&'a [u8]> {
        skip_blank_lines(input);
        let bytes = &input[..input.len().min(self.max_len)];
        let news = &bytes[self.searched.min(bytes.len()).saturating_sub(2)..];
        self.searched = bytes.len();
        (bytes.len() > 2 * self.parsed || bytes.len() == self.max_len || has_blank_line(news))
            .then_some(bytes)
    }

    fn wait<H>(&mut self, bytes: &[u8]) -> Parsed<H> {
        self.parsed = bytes.len();
        if bytes.len() < self.max_len {
            return Ok(None);
        }
        Err(Refusal::too_large("a head is over the limit"))
    }

    /// Consumes a head, and returns its first line and its fields.
    #[inline(always)]
    fn take(&mut self, input: &mut Input, len: usize) -> (Frame, Headers) {
        (self.searched, self.parsed) = (0, 0);
        let blank_len = if input[len - 2] == b'\r' { 2 } else { 1 };
        let first_len = memchr(b'\n', input).map_or(0, |end| end + 1);
        let (first_line, fields) =
            (input.split_to(first_len), input.split_to(len - blank_len - first_len));
        input.advance(blank_len);
        (first_line, Headers::received(fields))
    }
}

#[inline]
fn skip_blank_lines(input: &mut Input) {
    input.advance(input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
}

/// Whether the input after a message is the start of another.
pub(super) fn has_begun(backlog: &mut Backlog) -> bool {
    let first_byte = backlog.decode(|input| {
        skip_blank_lines(input);
        Ok::<_, Infallible>(input.first().copied())
    });
    matches!(first_byte, Ok(Some(_)))
}

fn has_blank_line(bytes: &[u8]) -> bool {
    memchr_iter(b'\n', bytes).any(|at| matches!(bytes[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
}

#[inline]
fn interpret(
    minor: Option<u8>,
    fields: &[httparse::Header<'_>],
) -> Result<(Version, Declared), Refusal> {
    let version = if minor == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let fields = fields.iter().map(|field| (field.name.as_bytes(), field.value));
    Ok((version, Declared::by(fields, version)?))
}

/// What the fields of a message that is to be sent declare.
#[inline]
pub(super) fn declared_by(headers: &Headers) -> Result<Declared> {
    Declared::by(headers.fields(), Version::HTTP_11).map_err(Refusal::of_own_message)
}

#[cfg(feature = "websocket")]
pub(crate) fn put_bodiless_request(request: &Request, sink: &mut Sink<'_>) {
    put_request(request, Framing::None, sink);
}

pub(super) fn put_request(request: &Request, framing: Framing, sink: &mut Sink<'_>) {
    for piece in [request.method.as_str().as_bytes(), b" ", &request.target, b" HTTP/1.1\r\n"] {
        sink.put_slice(piece);
    }
    put_fields(&request.headers, framing, sink);
}

#[inline]
pub(super) fn put_status_line(status: StatusCode, sink: &mut Sink<'_>) {
    if status == StatusCode::OK {
        return sink.put_slice(b"HTTP/1.1 200 OK\r\n");
    }
    let reason = status.canonical_reason().unwrap_or_default();
    write!(sink, "HTTP/1.1 {} {reason}\r\n", status.as_str());
}

/// Puts the fields, with `framing` in place of their own, and the blank line.
#[inline]
pub(super) fn put_fields(headers: &Headers, framing: Framing, sink: &mut Sink<'_>) {
    for (name, value) in headers.fields().filter(|(name, _)| !is_framing(name)) {
        sink.put_slice(name);
        sink.put_slice(b": ");
        sink.put_slice(value);
        sink.put_slice(b"\r\n");
    }
    match framing {
        Framing::Length(len) => {
            sink.put_slice(b"content-length: ");
            sink.put_slice(itoa::Buffer::new().format(len).as_bytes());
            sink.put_slice(b"\r\n\r\n");
        }
        Framing::Chunked => sink.put_slice(b"transfer-encoding: chunked\r\n\r\n"),
        Framing::UntilClose | Framing::None => sink.put_slice(b"\r\n"),
    }
}
