//! One side of a TCP proxy.

use crate::{Channel, Closed, Context, Frame, Handler, Result, Target};

/// A handler that passes all that it reads to another channel, only as fast as that one writes.
/// A half-close is passed on after the data before it, and so is a close.
#[derive(Debug)]
pub struct Relay(Peer);

#[derive(Debug)]
enum Peer {
    ToConnect(Target),
    Open(Channel<Frame>),
}

impl Relay {
    /// Connects to `upstream` on the same loop, and relays both ways. If that cannot be reached,
    /// this channel is reset.
    pub fn to(upstream: impl Into<Target>) -> Self {
        Self(Peer::ToConnect(upstream.into()))
    }

    /// Relays to `peer`, whose own handler decides about the other direction.
    pub fn with(peer: Channel<Frame>) -> Self {
        Self(Peer::Open(peer))
    }

    fn peer(&self) -> Option<&Channel<Frame>> {
        match &self.0 {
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
        match &self.0 {
            Peer::Open(peer) => this.link(peer),
            Peer::ToConnect(upstream) => {
                self.0 = Peer::Open(cx.connect(upstream.clone(), |p| p.handler(Self::with(this)))?)
            }
        }
        Ok(())
    }

    fn read(&mut self, _: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        self.peer().map_or(Ok(()), |peer| peer.write(bytes).map_err(|refused| refused.error))
    }

    fn input_closed(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        self.peer().into_iter().for_each(Channel::close_output);
        Ok(())
    }

    fn inactive(&mut self, cx: &mut Context<'_, Self>, _: &Closed) {
        match self.peer() {
            Some(peer) if cx.is_connected() => _ = peer.close(),
            Some(peer) => peer.abort(),
            None => {}
        }
    }
}
