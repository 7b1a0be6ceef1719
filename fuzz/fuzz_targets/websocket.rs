//! A WebSocket server on any split of its input, against a reference that sees whole frames.

#![no_main]

use std::cell::RefCell;
use std::rc::Rc;
use std::str;

use arbitrary::Arbitrary;
use eddyline::testing::TestLoop;
use eddyline::websocket::{Close, Message, WebSocket};
use eddyline::{Context, Handler, Result};
use libfuzzer_sys::fuzz_target;

#[derive(Arbitrary, Debug)]
struct Fragment<'a> {
    first_byte: u8,
    key: [u8; 4],
    payload: &'a [u8],
}

impl Fragment<'_> {
    fn bytes(&self) -> Vec<u8> {
        let mut bytes = match self.payload.len() {
            len @ ..126 => vec![self.first_byte, 0x80 | len as u8],
            len => [[self.first_byte, 0xfe], (len as u16).to_be_bytes()].concat(),
        };
        bytes.extend(self.key);
        bytes.extend(self.payload.iter().zip(self.key.iter().cycle()).map(|(a, b)| a ^ b));
        bytes
    }
}

/// The messages before the first violation, and the first close.
fn reference(fragments: &[Fragment<'_>], max_len: usize) -> Vec<Message> {
    let (mut messages, mut unfinished) = (Vec::new(), None::<(u8, Vec<u8>)>);
    for &Fragment { first_byte, payload, .. } in fragments {
        match (first_byte, &mut unfinished) {
            (0x88..=0x8a, _) if payload.len() > 125 => break,
            (0x88, _) => return [messages, Vec::from_iter(close(payload))].concat(),
            (0x89, _) => messages.push(Message::Ping(payload.to_vec().into())),
            (0x8a, _) => messages.push(Message::Pong(payload.to_vec().into())),
            (1 | 2 | 0x81 | 0x82, None) => unfinished = Some((first_byte & 3, payload.to_vec())),
            (0 | 0x80, Some((_, bytes))) => bytes.extend(payload),
            _ => break,
        }
        let Some((opcode, bytes)) = &unfinished else { continue };
        let is_final = matches!(first_byte, 0x80..=0x82);
        match (opcode, str::from_utf8(bytes)) {
            _ if bytes.len() > max_len => break,
            (1, Err(error)) if is_final || error.error_len().is_some() => break,
            _ if !is_final => continue,
            (1, Ok(text)) => messages.push(text.into()),
            _ => messages.push(Message::Binary(bytes.clone().into())),
        }
        unfinished = None;
    }
    messages
}

fn close(payload: &[u8]) -> Option<Message> {
    if payload.is_empty() {
        return Some(Message::Close(None));
    }
    let (code, reason) = payload.split_first_chunk()?;
    let (code, reason) = (u16::from_be_bytes(*code), str::from_utf8(reason).ok()?.to_owned());
    let is_reserved = matches!(code, ..1000 | 1004..=1006 | 1015..3000 | 5000..);
    (!is_reserved).then_some(Message::Close(Some(Close { code, reason })))
}

struct Keeper(Rc<RefCell<Vec<Message>>>);

impl Handler for Keeper {
    type In = Message;
    type Out = Message;

    fn read(&mut self, _: &mut Context<'_, Self>, message: Message) -> Result<()> {
        self.0.borrow_mut().push(message);
        Ok(())
    }
}

/// The messages, and the output: pongs, and a close with its code.
fn decode(input: &[u8], step: usize, max_len: usize) -> (Vec<Message>, eddyline::Frame) {
    let (kept, stage) = (Rc::default(), WebSocket::server().max_len(max_len));
    let peer = TestLoop::new().open(|p| p.stage(stage).handler(Keeper(Rc::clone(&kept))));
    input.chunks(step).for_each(|read| peer.send(read));
    peer.half_close();
    assert!(peer.outcome().is_some());
    (kept.take(), peer.receive())
}

fuzz_target!(|case: (u8, u16, Vec<Fragment<'_>>, &[u8])| {
    let (step, max_len, fragments, noise) =
        (usize::from(case.0) + 1, case.1.into(), case.2, case.3);
    let mut input = Vec::from_iter(fragments.iter().flat_map(Fragment::bytes));
    assert_eq!(decode(&input, step, max_len).0, reference(&fragments, max_len));
    input.extend(noise);
    assert_eq!(decode(&input, step, max_len), decode(&input, usize::MAX, max_len));
});
