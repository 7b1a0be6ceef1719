//! The top of a pipeline.

use std::any::Any;

use super::Context;
use crate::error::{Error, Result};
use crate::state::Closed;

/// The application's end of a channel, and the only trait that most programs implement.
///
/// Each channel has a handler of its own, which never leaves the channel's loop and so need not be
/// `Send`. Callbacks run one at a time and must not block. An error that one returns goes to
/// [`error`](Self::error). A panic closes this channel and no other.
///
/// ```
/// use eddyline::codec::Lines;
/// use eddyline::{Context, Frame, Handler, Result};
///
/// struct Numberer(u64);
///
/// impl Handler for Numberer {
///     type In = Frame;
///     type Out = String;
///
///     fn read(&mut self, cx: &mut Context<'_, Self>, line: Frame) -> Result<()> {
///         self.0 += 1;
///         cx.write(format!("{} {}", self.0, line.escape_ascii()))
///     }
/// }
///
/// let test = eddyline::testing::TestLoop::new();
/// let peer = test.open(|p| p.codec(Lines::new()).handler(Numberer(0)));
/// peer.send("one\ntwo\n");
/// assert_eq!(peer.receive(), "1 one\n2 two\n");
/// ```
#[allow(unused_variables)]
pub trait Handler: Sized + 'static {
    /// What the pipeline below delivers.
    type In: 'static;
    /// What this handler writes: anything that converts into what the pipeline below takes.
    type Out: 'static;

    /// A message has arrived.
    fn read(&mut self, cx: &mut Context<'_, Self>, message: Self::In) -> Result<()>;

    /// The first call: the handler has joined a channel, which may not have connected yet.
    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }

    /// The channel has connected. A handler that an edit brings in later gets this at once.
    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }

    /// No more messages are coming from this batch of input.
    fn read_complete(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }

    /// Output has crossed a watermark. Calls alternate, starting with `false`.
    fn writability_changed(&mut self, cx: &mut Context<'_, Self>, writable: bool) -> Result<()> {
        Ok(())
    }

    /// The peer will send no more, and every message has been delivered. It may still be reading.
    /// The default closes, which first sends what is written or owed.
    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.close();
        Ok(())
    }

    /// A stage or a handle has sent an event, such as [`Idle`](crate::stage::Idle).
    /// The default logs it.
    fn user_event(&mut self, cx: &mut Context<'_, Self>, event: Box<dyn Any>) -> Result<()> {
        let channel = cx.id();
        tracing::debug!(target: "eddyline::pipeline", %channel, "nothing handled a user event");
        Ok(())
    }

    /// A stage or this handler has failed. `Ok` carries on. An error, which is the default, is
    /// logged and closes the channel. Failures of the connection itself go straight to `inactive`.
    fn error(&mut self, cx: &mut Context<'_, Self>, error: Error) -> Result<()> {
        Err(error)
    }

    /// The loop is shutting down, and waits for this channel to close. The default closes it.
    fn shutdown(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.close();
        Ok(())
    }

    /// The last call, made exactly once: the channel has closed, or has failed to connect.
    fn inactive(&mut self, cx: &mut Context<'_, Self>, closed: &Closed) {}
}
