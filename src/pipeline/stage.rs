//! The middle of a pipeline.

use std::any::Any;

use super::{StageContext, WriteContext};
use crate::buffer::Room;
use crate::error::{Error, Result};
use crate::state::Closed;

/// What travels up a pipeline besides messages. [`Handler`](crate::Handler) describes each.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The channel has connected.
    Active,
    /// A batch of input is over.
    ReadComplete,
    /// Whether the channel is writable now.
    WritabilityChanged(bool),
    /// The peer will send no more.
    InputClosed,
    /// Anything that a stage wants to tell those above it.
    User(Box<dyn Any>),
    /// Something below has failed.
    Error(Error),
    /// The loop is shutting down.
    Shutdown,
}

/// Sits between the socket and the handler, and sees both directions.
///
/// For a wire format, implement [`Decoder`](crate::Decoder) and [`Encoder`](crate::Encoder)
/// instead. An error from a callback on the way up travels on as [`Event::Error`]. One on the way
/// down is returned to the writer.
///
/// A stage that can make several messages of one has to check
/// [`is_held`](crate::ChannelState::is_held) before each, and keep the rest for
/// [`resume`](Self::resume).
///
/// ```
/// # use eddyline::{Context, Frame, Handler, Result};
/// # struct Echo;
/// # impl Handler for Echo {
/// #     type In = Frame;
/// #     type Out = Frame;
/// #     fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
/// #         cx.write(bytes)
/// #     }
/// # }
/// use eddyline::codec::Lines;
/// use eddyline::{Stage, StageContext, WriteContext};
///
/// struct DropComments;
///
/// impl Stage for DropComments {
///     type ReadIn = Frame;
///     type ReadOut = Frame;
///     type WriteIn = Frame;
///     type WriteOut = Frame;
///
///     fn read(&mut self, cx: &mut impl StageContext<Self>, line: Frame) -> Result<()> {
///         if !line.starts_with(b";") {
///             cx.fire_read(self, line);
///         }
///         Ok(())
///     }
///
///     fn write(&mut self, cx: &mut impl WriteContext<Self>, line: Frame) -> Result<()> {
///         cx.write(line)
///     }
/// }
///
/// let test = eddyline::testing::TestLoop::new();
/// let peer = test.open(|p| p.codec(Lines::new()).stage(DropComments).handler(Echo));
/// peer.send("; unheard\nheard\n");
/// assert_eq!(peer.receive(), "heard\n");
/// ```
#[allow(unused_variables)]
#[diagnostic::on_unimplemented(
    note = "a codec is added with `codec`, and `Framed::new(codec)` makes a stage of it for an edit"
)]
pub trait Stage: Sized + 'static {
    /// What arrives from below.
    type ReadIn: 'static;
    /// What it passes up.
    type ReadOut: 'static;
    /// What arrives from above.
    type WriteIn: 'static;
    /// What it passes down.
    type WriteOut: 'static;

    /// Whether an edit may give this stage input that was read before it joined. An encrypting
    /// stage says no, so that injected plain text fails the edit. An edit that fails to add such a
    /// stage also closes the channel.
    const TAKES_EARLIER_INPUT: bool = true;

    /// Whether the stage passes every message on as it is, without looking at it. A codec above it
    /// then works on the channel's own buffers, which is several times faster. So `write` may not
    /// be called, and `read` may get an empty message in place of the bytes.
    const IS_TRANSPARENT: bool = false;

    /// Whether bytes from above wait in the channel's *spool* until this stage takes them, as one
    /// that encrypts or compresses should have it. They count towards the channel's limits, and
    /// flushes and a close wait for them. Only one stage of a channel can spool.
    ///
    /// A codec above encodes straight into the spool, so `write` may not be called, and should only
    /// call [`spool`](WriteContext::spool). `flush` passes on what it can
    /// [take](WriteContext::take_spooled), and is called again when there is room for more.
    const SPOOLS_OUTPUT: bool = false;

    /// A message on its way up.
    fn read(&mut self, cx: &mut impl StageContext<Self>, message: Self::ReadIn) -> Result<()>;

    /// A message on its way down.
    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: Self::WriteIn) -> Result<()>;

    /// An event on its way up. The default passes it on.
    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        cx.fire(self, event);
        Ok(())
    }

    /// The channel is being flushed: write what has been kept back. Stages below are flushed next.
    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        Ok(())
    }

    /// The output is about to end, after a flush: the last chance to write. Not called on an abort.
    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        Ok(())
    }

    /// Reading goes on after a pause: pass up what has been kept. Stages above have had their turn.
    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        Ok(())
    }

    /// Whether it has taken input that it has not passed on. An edit that would lose this fails.
    fn has_unread(&self) -> bool {
        false
    }

    /// Gives that input up, for the stage that an edit puts in its place or below it.
    fn take_unread(&mut self) -> Option<Self::ReadIn> {
        None
    }

    /// Where the lowest stage wants the next read. It is then told of that by an empty message.
    #[doc(hidden)]
    fn room(&mut self) -> Option<Room<'_>> {
        None
    }

    /// The first call: the stage has joined a channel, when that was made or by an edit.
    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        Ok(())
    }

    /// The last call: the channel has closed. Every stage and the handler get it, from the bottom
    /// up.
    fn inactive(&mut self, cx: &mut impl WriteContext<Self>, closed: &Closed) {}
}
