//! Runs a codec in a real pipeline, for comparing it with a reference that sees all its input at
//! once.
//!
//! libFuzzer's panic hook aborts, so a panic is found even though the loop would contain it.

use std::cell::RefCell;
use std::rc::Rc;

use eddyline::testing::TestLoop;
use eddyline::{Context, Decoder, Encoder, Error, ErrorKind, Frame, Handler, Input, Result, Sink};

/// What a handler can get from a decoder.
#[derive(Debug, PartialEq)]
pub enum Seen {
    Frame(Vec<u8>),
    TooLong(Option<u64>),
    Malformed,
    Truncated,
}

pub trait Codec: Decoder<Item = Frame> + Encoder<Item: From<Frame>> + Clone {}

impl<C: Decoder<Item = Frame> + Encoder<Item: From<Frame>> + Clone> Codec for C {}

/// What `reads` and then the end of input decode to. The decoder may never ask for more input while
/// it holds more than `most_held` bytes.
pub fn decode(codec: &impl Codec, most_held: usize, reads: &[&[u8]]) -> Vec<Seen> {
    let (bounded, seen) = (Bounded { codec: codec.clone(), most_held }, Rc::default());
    let peer = TestLoop::new().open(|p| p.codec(bounded).handler(Recorder(Rc::clone(&seen))));
    reads.iter().for_each(|bytes| peer.send(bytes));
    peer.end_input();
    seen.take()
}

/// Checks that the frames which the encoder accepts decode to themselves, and returns those it
/// refused.
pub fn round_trip<'a>(codec: &impl Codec, frames: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let (test, errors) = (TestLoop::new(), Rc::<RefCell<Vec<Seen>>>::default());
    let peer = test.open(|p| p.codec(codec.clone()).handler(Recorder(Rc::clone(&errors))));
    let (accepted, refused): (Vec<&[u8]>, _) = frames.iter().partition(|frame| {
        peer.channel().write(Frame::copy_from_slice(frame)).expect("the channel is open");
        test.run();
        errors.take().is_empty()
    });
    let expected: Vec<_> = accepted.iter().map(|frame| Seen::Frame(frame.to_vec())).collect();
    assert_eq!(decode(codec, usize::MAX, &[&peer.receive()]), expected);
    refused
}

/// The reference for frames that end in `delimiter`. `trim` takes off what else belongs to the
/// ending.
pub fn split(
    mut input: &[u8],
    delimiter: &[u8],
    trim: fn(&[u8]) -> &[u8],
    max_len: usize,
    discard: bool,
) -> Vec<Seen> {
    let mut seen = Vec::new();
    while let Some(end) = input.windows(delimiter.len()).position(|window| window == delimiter) {
        let frame = trim(&input[..end]);
        seen.push(if frame.len() > max_len {
            Seen::TooLong(None)
        } else {
            Seen::Frame(frame.to_vec())
        });
        if frame.len() > max_len && !discard {
            return seen;
        }
        input = &input[end + delimiter.len()..];
    }
    // The shortest frame that the rest could still have become.
    let shortest =
        (0..=input.len()).find(|&len| delimiter.starts_with(&input[len..])).unwrap_or(input.len());
    match trim(&input[..shortest]).len() {
        len if len > max_len => seen.push(Seen::TooLong(None)),
        _ if !input.is_empty() => seen.push(Seen::Truncated),
        _ => {}
    }
    seen
}

/// The reference for frames behind a length. `header` gives its own length and the body's, and
/// `strip` says how much of a whole frame to drop.
pub fn prefixed(
    mut input: &[u8],
    header: impl Fn(&[u8]) -> Result<(usize, u64), Seen>,
    strip: Option<usize>,
    max_len: usize,
    discard: bool,
) -> Vec<Seen> {
    let mut seen = Vec::new();
    while !input.is_empty() {
        let frame = header(input).and_then(|(header, body)| {
            let whole =
                usize::try_from(body).map_or(usize::MAX, |body| body.saturating_add(header));
            let frame = input.get(..whole);
            input = input.get(whole..).unwrap_or_default();
            if body > max_len as u64 {
                return Err(Seen::TooLong(Some(body)));
            }
            frame.ok_or(Seen::Truncated)?.get(strip.unwrap_or(header)..).ok_or(Seen::Malformed)
        });
        let goes_on = frame.is_ok() || discard && matches!(frame, Err(Seen::TooLong(_)));
        seen.push(frame.map_or_else(|error| error, |frame| Seen::Frame(frame.to_vec())));
        if !goes_on {
            break;
        }
    }
    seen
}

struct Bounded<C> {
    codec: C,
    most_held: usize,
}

impl<C: Codec> Decoder for Bounded<C> {
    type Item = Frame;

    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        let before = input.len();
        let frame = self.codec.decode(input)?;
        assert!(input.len() < before || before <= self.most_held, "it holds {before} bytes");
        Ok(frame)
    }

    fn finish(&mut self, rest: &mut Input) -> Result<Option<Frame>> {
        self.codec.finish(rest)
    }
}

impl<C: Codec> Encoder for Bounded<C> {
    type Item = Frame;

    fn encode(&mut self, frame: Frame, sink: &mut Sink<'_>) -> Result<()> {
        self.codec.encode(frame.into(), sink)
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
            ErrorKind::FrameTooLong { size, .. } => Seen::TooLong(*size),
            ErrorKind::Protocol(_) => Seen::Malformed,
            ErrorKind::Truncated => Seen::Truncated,
            // An encoder's refusal.
            ErrorKind::Invalid(why) if why.starts_with("cannot write") => Seen::Malformed,
            _ => panic!("{error}"),
        });
        Ok(())
    }
}
