//! Wire formats, and the stage that runs one.

use std::fmt;
use std::ops::Deref;

use super::{Event, Stage, StageContext, WriteContext};
use crate::buffer::{Backlog, Frame, Payload, Room, Sink, View};
use crate::error::{Error, ErrorKind, Result};

/// Cuts messages out of a byte stream.
///
/// ```
/// use eddyline::{Decoder, Frame, Input, Result};
///
/// /// One byte of length, then that many bytes.
/// struct Short;
///
/// impl Decoder for Short {
///     type Item = Frame;
///
///     fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
///         let len = usize::from(input[0]);
///         if input.len() <= len {
///             return Ok(None);
///         }
///         input.skip(1);
///         Ok(Some(input.take(len)))
///     }
/// }
/// ```
pub trait Decoder: 'static {
    /// The decoded message.
    type Item: 'static;

    /// Consumes one message from the front of `input`, which is never empty. `None` asks for more
    /// bytes, and the next call starts with those that were not consumed.
    ///
    /// Input piles up until it is consumed, so a decoder has to enforce a limit of its own.
    ///
    /// # Errors
    /// An error goes up the pipeline. If this call consumed input and the handler lets the error
    /// pass, decoding goes on. If it consumed nothing, the channel closes.
    fn decode(&mut self, input: &mut Input) -> Result<Option<Self::Item>>;

    /// The stream has ended, and `rest` is what `decode` has left of it.
    ///
    /// # Errors
    /// By default [`ErrorKind::Truncated`], unless `rest` is empty.
    fn finish(&mut self, rest: &mut Input) -> Result<Option<Self::Item>> {
        if rest.is_empty() { Ok(None) } else { Err(ErrorKind::Truncated.into()) }
    }
}

/// Turns messages into bytes.
pub trait Encoder: 'static {
    /// The message to encode.
    type Item: 'static;

    /// Puts `item`'s bytes into `sink`.
    ///
    /// # Errors
    /// An error goes to the writer, and nothing that this call put is sent.
    fn encode(&mut self, item: Self::Item, sink: &mut Sink<'_>) -> Result<()>;
}

/// The bytes that a [`Decoder`] has yet to consume. Derefs to `[u8]`.
#[derive(Debug)]
pub struct Input {
    bytes: View,
    expected: usize,
}

impl Input {
    /// Consumes the first `len` bytes and returns them, without a copy.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    #[must_use = "`skip` drops bytes"]
    pub fn take(&mut self, len: usize) -> Frame {
        self.bytes.split_to(len)
    }

    /// Consumes the first `len` bytes.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.bytes.advance(len);
    }

    /// Says, before `decode` asks for more, that it needs `len` bytes in all, these included.
    ///
    /// This is only a hint, which spares long messages most of their copying. It is safe to pass on
    /// a peer's claim, because memory is taken only as the bytes arrive.
    #[inline]
    pub fn expect(&mut self, len: usize) {
        self.expected = len;
    }
}

impl Deref for Input {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// For calling a decoder directly, in a test or from another decoder.
impl From<Frame> for Input {
    #[inline]
    fn from(bytes: Frame) -> Self {
        Self { bytes: bytes.into(), expected: 0 }
    }
}

impl Backlog {
    /// The next message, by calls to what could be a [`Decoder::decode`]. `None` means that more
    /// input has to be pushed.
    ///
    /// # Errors
    /// Those of `decode`.
    #[inline(always)]
    pub fn decode<T, E>(
        &mut self,
        mut decode: impl FnMut(&mut Input) -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        while !self.is_empty() {
            let (bytes, borrowed) = self.window();
            let (before, mut input) = (bytes.len(), Input { bytes, expected: 0 });
            let decoded = decode(&mut input);
            let progressed = input.len() < before;
            let has_more = self.restore(input.bytes, borrowed, input.expected);
            if !matches!(decoded, Ok(None)) {
                return decoded;
            }
            if !progressed && !has_more {
                break;
            }
        }
        self.compact();
        Ok(None)
    }
}

/// The [`Stage`] that [`PipelineBuilder::codec`](crate::PipelineBuilder::codec) makes of a codec.
pub struct Framed<C> {
    codec: C,
    backlog: Backlog,
}

impl<C: Decoder + Encoder> Framed<C> {
    /// Wraps `codec`.
    pub fn new(codec: C) -> Self {
        Self { codec, backlog: Backlog::default() }
    }

    #[inline(always)]
    fn decode_backlog(&mut self, cx: &mut impl StageContext<Self>) {
        while !cx.is_held() {
            let (window, borrowed) = self.backlog.window();
            let mut input = Input { bytes: window, expected: 0 };
            self.decode_window(cx, &mut input, borrowed);
            if !self.backlog.restore(input.bytes, borrowed, input.expected) {
                break;
            }
        }
        if !cx.is_held() {
            self.backlog.compact();
        }
    }

    #[inline(always)]
    fn decode_window(
        &mut self,
        cx: &mut impl StageContext<Self>,
        input: &mut Input,
        borrowed: usize,
    ) {
        let _credit = input.bytes.credit();
        while input.len() > borrowed && !cx.is_held() {
            let before = input.len();
            let decoded = self.codec.decode(input);
            let progressed = input.len() < before;
            match decoded {
                Ok(Some(item)) if progressed => cx.fire_read(self, item),
                Ok(None) if progressed => {}
                Ok(None) => break,
                Err(error) if progressed => cx.fire(self, Event::Error(error)),
                stuck => {
                    let error = stuck.err().unwrap_or_else(|| {
                        Error::invalid("a decoder made a message out of no input")
                    });
                    cx.fire(self, Event::Error(error.clone()));
                    cx.close_with(error);
                }
            }
        }
    }

    fn finish(&mut self, cx: &mut impl StageContext<Self>) {
        match self.codec.finish(&mut self.backlog.take().into()) {
            Ok(Some(item)) => cx.fire_read(self, item),
            Ok(None) => {}
            Err(error) => cx.fire(self, Event::Error(error)),
        }
    }
}

impl<C: Decoder + Encoder> Stage for Framed<C> {
    type ReadIn = Frame;
    type ReadOut = <C as Decoder>::Item;
    type WriteIn = <C as Encoder>::Item;
    type WriteOut = Payload;

    #[inline(always)]
    fn read(&mut self, cx: &mut impl StageContext<Self>, input: Frame) -> Result<()> {
        self.backlog.push(input).inspect_err(|error| cx.close_with(error.clone()))?;
        self.decode_backlog(cx);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, item: Self::WriteIn) -> Result<()> {
        cx.encode(
            #[inline(always)]
            |sink| self.codec.encode(item, sink),
        )
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        if matches!(event, Event::InputClosed) {
            self.finish(cx);
        }
        cx.fire(self, event);
        Ok(())
    }

    #[inline(always)]
    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.decode_backlog(cx);
        Ok(())
    }

    fn room(&mut self) -> Option<Room<'_>> {
        self.backlog.room()
    }

    fn has_unread(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn take_unread(&mut self) -> Option<Frame> {
        Some(self.backlog.take()).filter(|unread| !unread.is_empty())
    }
}

impl<C: fmt::Debug> fmt::Debug for Framed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Framed").field("codec", &self.codec).finish_non_exhaustive()
    }
}
