//! One frame on the wire (RFC 6455, section 5.2).

use super::{Close, Message};
use crate::{Error, Frame, Result, Sink};

const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const MASKED: u8 = 0x80;
const MAX_CONTROL: u64 = 125;
/// In place of a length, these say how long the field is that holds it.
const TWO_BYTES: u8 = 126;
const EIGHT_BYTES: u8 = 127;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Server,
    Client,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

impl Opcode {
    #[inline]
    pub(super) fn is_control(self) -> bool {
        self >= Self::Close
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub is_final: bool,
    pub opcode: Opcode,
    pub len: u64,
    pub mask: Mask,
}

impl Header {
    /// The header at the front of `bytes` and its length, once all of it is there.
    #[inline(always)]
    pub(super) fn parse(bytes: &[u8], role: Role) -> Result<Option<(Self, usize)>, &'static str> {
        let &[first, second, ref rest @ ..] = bytes else { return Ok(None) };
        let (is_final, opcode) = (first & FINAL != 0, parse_opcode(first)?);
        match (role, second & MASKED) {
            (Role::Server, 0) => return Err("a client's frame is not masked"),
            (Role::Client, MASKED) => return Err("a server's frame is masked"),
            _ => {}
        }
        if opcode.is_control() && (!is_final || u64::from(second & !MASKED) > MAX_CONTROL) {
            return Err("a control frame is fragmented, or over 125 bytes");
        }
        let Some((len, rest)) = parse_len(second & !MASKED, rest)? else { return Ok(None) };
        let (mask, rest) = match (role, rest.split_first_chunk()) {
            (Role::Client, _) => (Mask::NONE, rest),
            (Role::Server, Some((key, rest))) => (Mask(u32::from_le_bytes(*key)), rest),
            (Role::Server, None) => return Ok(None),
        };
        Ok(Some((Self { is_final, opcode, len, mask }, bytes.len() - rest.len())))
    }
}

#[inline(always)]
fn parse_opcode(first: u8) -> Result<Opcode, &'static str> {
    Ok(match first & !FINAL {
        0 => Opcode::Continuation,
        1 => Opcode::Text,
        2 => Opcode::Binary,
        8 => Opcode::Close,
        9 => Opcode::Ping,
        10 => Opcode::Pong,
        bits if bits & RESERVED != 0 => return Err("a frame has a reserved bit set"),
        _ => return Err("a frame has a reserved opcode"),
    })
}

#[inline(always)]
fn parse_len(short: u8, bytes: &[u8]) -> Result<Option<(u64, &[u8])>, &'static str> {
    let (width, valid) = match short {
        TWO_BYTES => (2, u64::from(TWO_BYTES)..1 << 16),
        EIGHT_BYTES => (8, 1 << 16..1 << 63),
        _ => return Ok(Some((short.into(), bytes))),
    };
    let Some((field, rest)) = bytes.split_at_checked(width) else { return Ok(None) };
    let len = field.iter().fold(0, |len, &byte| len << 8 | u64::from(byte));
    if !valid.contains(&len) {
        return Err("a frame's length is out of range for its field");
    }
    Ok(Some((len, rest)))
}

/// The key, with the byte that applies next at its low end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mask(u32);

impl Mask {
    pub(super) const NONE: Self = Self(0);

    /// Masks or unmasks the next `bytes` of a payload.
    #[inline]
    pub(super) fn apply(&mut self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut();
        words
            .iter_mut()
            .for_each(|word| *word = (u32::from_le_bytes(*word) ^ self.0).to_le_bytes());
        for byte in rest {
            *byte ^= self.0 as u8;
            self.0 = self.0.rotate_right(8);
        }
    }

    #[inline(always)]
    pub(super) fn copy(mut self, bytes: &[u8]) -> Frame {
        Frame::copy_and_edit(bytes, |copy| self.apply(copy))
    }
}

/// Checks what only the sender can get wrong.
#[inline(always)]
pub(super) fn split(message: Message) -> Result<(Opcode, Frame)> {
    let (opcode, payload) = match message {
        Message::Binary(bytes) => return Ok((Opcode::Binary, bytes)),
        Message::Text(text) => return Ok((Opcode::Text, text.into())),
        Message::Ping(bytes) => (Opcode::Ping, bytes),
        Message::Pong(bytes) => (Opcode::Pong, bytes),
        Message::Close(close) => (Opcode::Close, close_payload(close)?),
    };
    if payload.len() as u64 > MAX_CONTROL {
        return Err(Error::invalid("cannot write a control frame of over 125 bytes"));
    }
    Ok((opcode, payload))
}

fn close_payload(close: Option<Close>) -> Result<Frame> {
    let Some(Close { code, reason }) = close else { return Ok(Frame::default()) };
    if !Close::is_valid(code) {
        return Err(Error::invalid(format!("cannot write the reserved close code {code}")));
    }
    Ok([&code.to_be_bytes(), reason.as_bytes()].concat().into())
}

#[inline(always)]
pub(super) fn put(opcode: Opcode, payload: Frame, role: Role, sink: &mut Sink<'_>) {
    let masked = if role == Role::Client { MASKED } else { 0 };
    // As one number, since two bytes that are stored apart and then copied together stall the CPU.
    let start =
        |len: u8| (u16::from(FINAL | opcode as u8) << 8 | u16::from(masked | len)).to_be_bytes();
    match payload.len() {
        len @ ..126 => sink.put_slice(&start(len as u8)),
        len @ ..0x1_0000 => {
            sink.put_slice(&start(TWO_BYTES));
            sink.put_slice(&(len as u16).to_be_bytes());
        }
        len => {
            sink.put_slice(&start(EIGHT_BYTES));
            sink.put_slice(&(len as u64).to_be_bytes());
        }
    }
    match role {
        Role::Server => sink.put(payload),
        Role::Client => put_masked(&payload, sink),
    }
}

fn put_masked(payload: &[u8], sink: &mut Sink<'_>) {
    let mask = Mask(rand::random());
    sink.put_slice(&mask.0.to_le_bytes());
    sink.put(mask.copy(payload));
}
