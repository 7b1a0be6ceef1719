//! Messages out of frames.

use std::str;

use super::frame::{Header, Mask, Opcode, Role};
use super::{Close, Message};
use crate::{Error, ErrorKind, Frame, Input};

/// What the peer has done wrong, and the code that tells it so.
#[derive(Debug)]
pub(super) struct Violation {
    pub code: u16,
    pub error: Error,
}

impl From<&'static str> for Violation {
    #[cold]
    fn from(why: &'static str) -> Self {
        Self { code: Close::PROTOCOL_ERROR, error: Error::protocol(why) }
    }
}

#[cold]
fn not_utf8<E>(_: E) -> Violation {
    Violation { code: Close::INVALID_TEXT, error: Error::protocol("text is not UTF-8") }
}

type Decoded = Result<Option<Message>, Violation>;

#[derive(Debug)]
pub(super) struct Reader {
    pub role: Role,
    pub max_len: usize,
    partial: Option<Partial>,
}

/// A message that has come in several frames or reads.
#[derive(Debug)]
struct Partial {
    is_text: bool,
    bytes: Vec<u8>,
    /// How many of them are known to be whole characters.
    checked: usize,
    /// The frame whose payload is arriving, with the length that is still to come.
    frame: Option<Header>,
}

impl Reader {
    pub(super) fn new(role: Role) -> Self {
        Self { role, max_len: 16 * 1024 * 1024, partial: None }
    }

    pub(super) fn is_in_message(&self) -> bool {
        self.partial.is_some()
    }

    /// The common case, which needs no state: a message that is one frame, all of it here.
    #[inline(always)]
    pub(super) fn take_whole_binary(&self, input: &mut Input) -> Option<Frame> {
        let (header, header_len) = Header::parse(input, self.role).ok()??;
        let fits = header.len <= (input.len() - header_len).min(self.max_len) as u64;
        let is_whole = header.opcode == Opcode::Binary && header.is_final && self.partial.is_none();
        if is_whole && fits { Some(take(input, header, header_len)) } else { None }
    }

    #[inline(always)]
    pub(super) fn decode(&mut self, input: &mut Input) -> Decoded {
        if self.partial.as_ref().is_some_and(|partial| partial.frame.is_some()) {
            return self.gather(input);
        }
        let Some((header, header_len)) = Header::parse(input, self.role)? else { return Ok(None) };
        let has_arrived = header.len <= (input.len() - header_len) as u64;
        if header.opcode.is_control() {
            return if has_arrived {
                control(header, take(input, header, header_len))
            } else {
                Ok(None)
            };
        }
        self.admit(header)?;
        input.advance(header_len);
        let is_text = header.opcode == Opcode::Text;
        let partial = Partial { is_text, bytes: Vec::new(), checked: 0, frame: None };
        self.partial.get_or_insert(partial).frame = Some(header);
        self.gather(input)
    }

    #[inline(always)]
    fn admit(&self, header: Header) -> Result<(), Violation> {
        let held = match (&self.partial, header.opcode == Opcode::Continuation) {
            (None, false) => 0,
            (Some(partial), true) => partial.bytes.len() as u64,
            (None, true) => return Err("a continuation has no message to continue".into()),
            (Some(_), false) => return Err("a message began inside another".into()),
        };
        if held + header.len <= self.max_len as u64 {
            return Ok(());
        }
        let size = header.is_final.then_some(held + header.len);
        let error = ErrorKind::FrameTooLong { size, limit: self.max_len }.into();
        Err(Violation { code: Close::TOO_BIG, error })
    }

    /// Takes what is there of the current frame's payload.
    fn gather(&mut self, input: &mut Input) -> Decoded {
        let Some(partial) = &mut self.partial else { return Ok(None) };
        let Some(frame) = &mut partial.frame else { return Ok(None) };
        let (start, len) = (partial.bytes.len(), frame.len.min(input.len() as u64) as usize);
        partial.bytes.extend_from_slice(&input[..len]);
        frame.mask.apply(&mut partial.bytes[start..]);
        frame.len -= len as u64;
        input.advance(len);
        let finished = partial.frame.take_if(|frame| frame.len == 0);
        if finished.is_some_and(|frame| frame.is_final) {
            return self.partial.take().map(Partial::into_message).transpose();
        }
        partial.check_text().map(|()| None)
    }
}

impl Partial {
    /// Fails as soon as no continuation could make the text valid.
    fn check_text(&mut self) -> Result<(), Violation> {
        if self.is_text {
            self.checked += match str::from_utf8(&self.bytes[self.checked..]) {
                Ok(text) => text.len(),
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                Err(error) => return Err(not_utf8(error)),
            };
        }
        Ok(())
    }

    fn into_message(self) -> Result<Message, Violation> {
        if self.is_text {
            return String::from_utf8(self.bytes).map(Message::Text).map_err(not_utf8);
        }
        Ok(Message::Binary(self.bytes.into()))
    }
}

/// Consumes a frame that has arrived in full, and returns its payload.
#[inline(always)]
fn take(input: &mut Input, header: Header, header_len: usize) -> Frame {
    let len = header.len as usize;
    input.advance(header_len);
    if header.mask == Mask::NONE {
        return input.split_to(len);
    }
    let payload = header.mask.copy(&input[..len]);
    input.advance(len);
    payload
}

fn control(header: Header, payload: Frame) -> Decoded {
    Ok(Some(match header.opcode {
        Opcode::Ping => Message::Ping(payload),
        Opcode::Pong => Message::Pong(payload),
        _ if payload.is_empty() => Message::Close(None),
        _ => {
            let (code, reason) = payload.split_first_chunk().ok_or("a close has half a code")?;
            let code = u16::from_be_bytes(*code);
            if !Close::is_valid(code) {
                return Err("a close has a reserved code".into());
            }
            let reason = str::from_utf8(reason).map_err(not_utf8)?.to_owned();
            Message::Close(Some(Close { code, reason }))
        }
    }))
}
