//! The two halves of a wire format.

use crate::buffer::{Input, Sink};
use crate::error::{ErrorKind, Result};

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
///         input.advance(1);
///         Ok(Some(input.split_to(len)))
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
