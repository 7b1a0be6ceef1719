//! Runs a codec in a real pipeline, for comparing it with a reference that sees all its input at
//! once.
//!
//! libFuzzer's panic hook aborts, so a panic is found even though the loop would contain it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use eddyline::testing::TestLoop;
use eddyline::{
    Context, Decoder, Encoder, Error, ErrorKind, Frame, Handler, Input, Message, Pipeline,
    PipelineBuilder, Result, Sink,
};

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
    let bounded = Bounded { codec: codec.clone(), most_held };
    read_through(|p, recorder| p.codec(bounded).handler::<Recorder<Frame>>(recorder), reads)
}

/// What the handler of the pipeline that `build` makes gets from `reads` and the end of input.
pub fn read_through<M: 'static>(
    build: impl FnOnce(PipelineBuilder, Recorder<M>) -> Pipeline<M>,
    reads: &[&[u8]],
) -> Vec<Seen> {
    let seen = Rc::default();
    let peer = TestLoop::new().open(|p| build(p, Recorder(Rc::clone(&seen), PhantomData)));
    reads.iter().for_each(|bytes| peer.send(bytes));
    peer.half_close();
    seen.take()
}

/// What the pipeline that `build` makes sends for `messages`, and which of them it accepts.
pub fn write_through<M: Message>(
    build: impl FnOnce(PipelineBuilder, Recorder<M>) -> Pipeline<M>,
    messages: impl IntoIterator<Item = M>,
) -> (Frame, Vec<bool>) {
    let (test, errors) = (TestLoop::new(), Rc::default());
    let peer = test.open(|p| build(p, Recorder(Rc::clone(&errors), PhantomData)));
    let accepted = Vec::from_iter(messages.into_iter().map(|message| {
        assert!(peer.channel().write(message).is_ok(), "the channel is open");
        test.run();
        errors.take().is_empty()
    }));
    (peer.receive(), accepted)
}

/// Checks that the frames which the encoder accepts decode to themselves, and returns those it
/// refused.
pub fn round_trip<'a>(codec: &impl Codec, frames: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let (wire, verdicts) = write_through(
        |p, recorder| p.codec(codec.clone()).handler::<Recorder<Frame>>(recorder),
        frames.iter().copied().map(Frame::copy_from_slice),
    );
    let mut verdicts = verdicts.into_iter();
    let (accepted, refused): (Vec<&[u8]>, _) =
        frames.iter().partition(|_| verdicts.next() == Some(true));
    let expected: Vec<_> = accepted.iter().map(|frame| Seen::Frame(frame.to_vec())).collect();
    assert_eq!(decode(codec, usize::MAX, &[&wire]), expected);
    refused
}

/// What [`split`] has to trim from a line.
pub fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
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

/// A handler of `M`s that notes each message and error.
pub struct Recorder<M>(Rc<RefCell<Vec<Seen>>>, PhantomData<M>);

impl<M: AsRef<[u8]> + 'static> Handler for Recorder<M> {
    type In = M;
    type Out = M;

    fn read(&mut self, _: &mut Context<'_, Self>, message: M) -> Result<()> {
        self.0.borrow_mut().push(Seen::Frame(message.as_ref().to_vec()));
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
