//! The way from a link down to the socket.
//!
//! For messages it is a chain of concrete types, which the compiler inlines. Everything rarer takes
//! the same chain behind a trait object, so that it is compiled once.

use super::Stage;
use super::wiring::Descent;
use crate::buffer::{ChannelOutboundBuffer, Payload, Sink};
use crate::error::Result;
use crate::hint::out_of_line;
use crate::state::{ChannelState, LinkId};

/// What passes down a pipeline besides messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Flush,
    Close,
    /// Lets the stage that spools write more. To those below it, this is a flush.
    Drain,
}

/// All that lies below a link, and takes `W`.
pub trait Outbound<W> {
    fn write(&mut self, state: &mut ChannelState, message: W) -> Result<()>;
    fn pass(&mut self, state: &mut ChannelState, operation: Operation) -> Result<()>;

    /// Whether a write would reach the outbound buffer as it is, unseen by any stage.
    fn is_direct(&self) -> bool;

    /// Likewise for the spool.
    fn is_spooled(&self) -> bool;

    /// Whether the compiler can tell that it is.
    #[inline(always)]
    fn is_surely_spooled(&self) -> bool {
        false
    }

    /// A copy that borrows from this. Rare paths erase one, because a chain whose address is never
    /// taken stays in registers.
    fn relend(&mut self) -> impl Outbound<W>
    where
        Self: Sized;

    #[inline(always)]
    fn erased(&mut self) -> Below<'_, W>
    where
        Self: Sized,
    {
        Below { is_direct: self.is_direct(), outbound: self }
    }

    /// A handler's write. The checks are on this side of its one indirect call, which keeps
    /// handlers small enough to inline and saves a copy of the message.
    #[inline(always)]
    fn write_checked(&mut self, state: &mut ChannelState, message: W) -> Result<()> {
        state.begin_write()?;
        self.write(state, message)?;
        state.end_write()
    }
}

/// Any [`Outbound`].
pub struct Below<'a, W> {
    outbound: &'a mut dyn Outbound<W>,
    is_direct: bool,
}

impl<W> Outbound<W> for Below<'_, W> {
    #[inline(always)]
    fn write(&mut self, state: &mut ChannelState, message: W) -> Result<()> {
        self.outbound.write(state, message)
    }

    fn pass(&mut self, state: &mut ChannelState, operation: Operation) -> Result<()> {
        self.outbound.pass(state, operation)
    }

    #[inline(always)]
    fn is_direct(&self) -> bool {
        self.is_direct
    }

    fn is_spooled(&self) -> bool {
        self.outbound.is_spooled()
    }

    #[inline(always)]
    fn relend(&mut self) -> impl Outbound<W> {
        self.erased()
    }

    #[inline(always)]
    fn erased(&mut self) -> Below<'_, W> {
        Below { outbound: self.outbound, is_direct: self.is_direct }
    }
}

/// What is below the lowest link.
pub(super) struct Socket;

impl Outbound<Payload> for Socket {
    fn write(&mut self, state: &mut ChannelState, payload: Payload) -> Result<()> {
        state.put(payload);
        Ok(())
    }

    fn pass(&mut self, _: &mut ChannelState, _: Operation) -> Result<()> {
        Ok(())
    }

    fn is_direct(&self) -> bool {
        true
    }

    fn is_spooled(&self) -> bool {
        false
    }

    fn relend(&mut self) -> impl Outbound<Payload> {
        Self
    }
}

#[inline(always)]
pub(super) fn encode_into(
    below: &mut impl Outbound<Payload>,
    state: &mut ChannelState,
    encode: impl FnOnce(&mut Sink<'_>) -> Result<()>,
) -> Result<()> {
    if below.is_direct() {
        return state.encode(encode);
    }
    // Another copy of the encoder would slow the loop of every pipeline that has no spool.
    if below.is_surely_spooled() {
        return state.encode_spooled(encode);
    }
    let mut below = below.relend();
    out_of_line(move || {
        if below.is_spooled() {
            return state.encode_spooled(encode);
        }
        let mut buffer = ChannelOutboundBuffer::default();
        buffer.encode(encode)?;
        below.write(state, buffer.into_payload())
    })
}

/// A stage that has lent itself to a call upwards, on top of what is below it.
pub(super) struct Lent<'a, S, B> {
    pub stage: &'a mut S,
    pub id: LinkId,
    pub below: B,
}

impl<S: Stage, B: Outbound<S::WriteOut>> Outbound<S::WriteIn> for Lent<'_, S, B> {
    #[inline(always)]
    fn write(&mut self, state: &mut ChannelState, message: S::WriteIn) -> Result<()> {
        self.stage.write(&mut Descent { state, id: self.id, below: &mut self.below }, message)
    }

    #[inline]
    fn pass(&mut self, state: &mut ChannelState, mut operation: Operation) -> Result<()> {
        match (operation, S::SPOOLS_OUTPUT) {
            (Operation::Drain, false) => return self.below.pass(state, operation),
            (Operation::Drain, true) => operation = Operation::Flush,
            (_, true) => state.flush_spool(),
            (_, false) => {}
        }
        let mut cx = Descent { state, id: self.id, below: &mut self.below.erased() };
        let mut result = self.stage.flush(&mut cx);
        if operation == Operation::Close {
            result = result.and(self.stage.close(&mut cx));
        }
        // Whatever this stage said, those below may hold earlier output.
        result.and(self.below.pass(state, operation))
    }

    #[inline(always)]
    fn is_direct(&self) -> bool {
        S::IS_TRANSPARENT && self.below.is_direct()
    }

    fn is_spooled(&self) -> bool {
        S::SPOOLS_OUTPUT || S::IS_TRANSPARENT && self.below.is_spooled()
    }

    #[inline(always)]
    fn is_surely_spooled(&self) -> bool {
        S::SPOOLS_OUTPUT || S::IS_TRANSPARENT && self.below.is_surely_spooled()
    }

    #[inline(always)]
    fn relend(&mut self) -> impl Outbound<S::WriteIn> {
        Lent { stage: &mut *self.stage, id: self.id, below: self.below.relend() }
    }
}
