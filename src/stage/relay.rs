//! One side of a TCP proxy.

use crate::{Channel, Closed, Context, Error, Frame, Handler, Result, Target};

/// A handler that passes all that it reads to another channel, only as fast as that one writes.
///
/// A half-close is passed on after the data before it. A stream that is cut short in any way ends
/// in a reset, also after its data, so that it cannot look complete; only a Unix socket has none.
/// In a shutdown it goes on relaying until the timeout.
#[derive(Debug)]
pub struct Relay {
    peer: Peer,
    input_ended: bool,
}

#[derive(Debug)]
enum Peer {
    ToConnect(Target),
    Open(Channel<Frame>),
}

impl Relay {
    /// Connects to `upstream` on the same loop, and relays both ways. If that cannot be reached,
    /// this channel is reset.
    pub fn to(upstream: impl Into<Target>) -> Self {
        Self { peer: Peer::ToConnect(upstream.into()), input_ended: false }
    }

    /// Relays to `peer`, whose own handler decides about the other direction.
    pub fn with(peer: Channel<Frame>) -> Self {
        Self { peer: Peer::Open(peer), input_ended: false }
    }

    fn peer(&self) -> Option<&Channel<Frame>> {
        match &self.peer {
            Peer::Open(peer) => Some(peer),
            Peer::ToConnect(_) => None,
        }
    }
}

impl Handler for Relay {
    type In = Frame;
    type Out = Frame;

    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        let this = cx.channel();
        match &self.peer {
            Peer::Open(peer) => this.link(peer),
            Peer::ToConnect(upstream) => {
                let peer = cx.connect(upstream.clone(), |p| p.handler(Self::with(this)))?;
                self.peer = Peer::Open(peer);
            }
        }
        self.peer().into_iter().for_each(|peer| cx.splice_to(peer));
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        let Some(peer) = self.peer() else { return Ok(()) };
        match peer.write(bytes) {
            Ok(()) => {}
            Err(refused) if peer.is_open() => return Err(refused.error),
            // The peer takes no more, but may still have a reply to pass on.
            Err(_) => {
                cx.pause_reading();
                let this = cx.channel();
                peer.closed().on_complete(move |_| this.close_and_reset());
            }
        }
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        self.input_ended = true;
        self.peer().into_iter().for_each(Channel::close_output);
        Ok(())
    }

    fn error(&mut self, cx: &mut Context<'_, Self>, error: Error) -> Result<()> {
        cx.close_and_reset();
        Err(error)
    }

    fn shutdown(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        match self.peer() {
            Some(peer) if self.input_ended && closed.to_result().is_ok() => _ = peer.close(),
            Some(peer) => peer.close_and_reset(),
            None => {}
        }
    }
}
