//! One side of a TCP proxy.

use crate::{Channel, Closed, Context, Frame, Handler, Result, Target};

/// A handler that passes all that it reads to another channel, only as fast as that one writes.
/// A half-close is passed on after the data before it, and so are a close and a reset.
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

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        let Some(peer) = self.peer() else { return Ok(()) };
        match peer.write(bytes) {
            Err(refused) if peer.is_open() => return Err(refused.error),
            // How the peer ends decides how this channel does.
            Err(_) => {
                cx.pause_reading();
                let this = cx.channel();
                peer.closed().on_complete(move |outcome| pass_on(outcome, this));
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        self.peer().into_iter().for_each(Channel::close_output);
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        if let Some(peer) = self.peer() {
            pass_on(closed.to_result(), peer.clone());
        }
    }
}

/// Ends `channel` as the other one has, so that a broken transfer cannot look complete.
fn pass_on(outcome: Result<()>, channel: Channel<Frame>) {
    match outcome {
        Ok(()) => _ = channel.close(),
        Err(_) => channel.flush().on_complete(move |_| channel.abort()),
    }
}
