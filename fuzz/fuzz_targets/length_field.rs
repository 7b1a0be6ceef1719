//! `LengthField` in a real pipeline, with any settings and any split of any input, against a
//! reference that sees the whole input at once.

#![no_main]

use std::cell::RefCell;
use std::rc::Rc;

use arbitrary::Arbitrary;
use eddyline::codec::{ByteOrder, LengthField};
use eddyline::testing::TestLoop;
use eddyline::{Context, Error, ErrorKind, Frame, Handler, Result};
use libfuzzer_sys::fuzz_target;

#[derive(Arbitrary, Debug)]
struct Settings {
    width: Width,
    little_endian: bool,
    offset: u8,
    adjustment: i8,
    strip: Option<u8>,
    max_len: u16,
    discard: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Width {
    One = 1,
    Two = 2,
    Three = 3,
    Four = 4,
    Eight = 8,
}

#[derive(Debug, PartialEq)]
enum Seen {
    Frame(Vec<u8>),
    TooLong(u64),
    Impossible,
    Truncated,
}

impl Settings {
    fn codec(&self) -> LengthField {
        let order = if self.little_endian { ByteOrder::LittleEndian } else { ByteOrder::BigEndian };
        let mut codec = LengthField::new(self.width as u8, order)
            .offset(self.offset.into())
            .adjustment(self.adjustment.into())
            .max_len(self.max_len.into());
        if let Some(strip) = self.strip {
            codec = codec.strip(strip.into());
        }
        if self.discard { codec.discard_too_long() } else { codec }
    }

    fn reference(&self, mut input: &[u8]) -> Vec<Seen> {
        let (header, mut seen) = (usize::from(self.offset) + self.width as usize, Vec::new());
        let last = loop {
            let Some(field) = input.get(self.offset.into()..header) else {
                break (!input.is_empty()).then_some(Seen::Truncated);
            };
            let digit = |value: i128, &byte: &u8| value * 256 + i128::from(byte);
            let length = if self.little_endian {
                field.iter().rfold(0, digit)
            } else {
                field.iter().fold(0, digit)
            };
            let Ok(body) = u64::try_from(length + i128::from(self.adjustment)) else {
                break Some(Seen::Impossible);
            };
            let whole =
                usize::try_from(body).map_or(usize::MAX, |body| body.saturating_add(header));
            if body > self.max_len.into() {
                seen.push(Seen::TooLong(body));
                if !self.discard {
                    break None;
                }
                input = input.get(whole..).unwrap_or_default();
                continue;
            }
            let Some(frame) = input.split_off(..whole) else { break Some(Seen::Truncated) };
            let Some(kept) = frame.get(self.strip.map_or(header, usize::from)..) else {
                break Some(Seen::Impossible);
            };
            seen.push(Seen::Frame(kept.to_vec()));
        };
        seen.extend(last);
        seen
    }
}

struct Recorder(Rc<RefCell<Vec<Seen>>>);

impl Handler for Recorder {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        self.0.borrow_mut().push(Seen::Frame(frame.to_vec()));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<'_, Self>, error: Error) -> Result<()> {
        self.0.borrow_mut().push(match error.kind() {
            ErrorKind::FrameTooLong { size: Some(size), .. } => Seen::TooLong(*size),
            ErrorKind::Protocol(_) => Seen::Impossible,
            ErrorKind::Truncated => Seen::Truncated,
            _ => panic!("{error}"),
        });
        Ok(())
    }
}

// libFuzzer's panic hook aborts, so a panic is found even though the loop would contain it.
fuzz_target!(|case: (Settings, Vec<&[u8]>)| {
    let ((settings, reads), seen) = (case, Rc::default());
    let peer =
        TestLoop::new().open(|p| p.codec(settings.codec()).handler(Recorder(Rc::clone(&seen))));
    reads.iter().for_each(|bytes| peer.send(bytes));
    peer.end_input();
    assert_eq!(*seen.borrow(), settings.reference(&reads.concat()));
});
