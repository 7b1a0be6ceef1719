//! One side of a TCP proxy.

use std::fmt;

use crate::{Channel, Closed, Context, Error, ErrorKind, Frame, Handler, Result, Target};

/// A handler that passes all that it reads to another channel, only as fast as that one writes.
///
/// A half-close is passed on after the data before it. A stream that is cut short in any way ends
/// in a reset, also after its data, so that it cannot look complete; only a Unix socket has none.
/// In a shutdown it goes on relaying until the timeout.
#[must_use]
pub struct Relay {
    peer: Peer,
    input_ended: bool,
    /// Passes to the upstream's relay, which is the first to know.
    announcement: Option<Announcement>,
}

type Announcement = Box<dyn FnOnce(Result<()>) -> Frame>;

#[derive(Debug)]
enum Peer {
    ToConnect(Target),
    Open(Channel<Frame>),
}

impl Relay {
    /// Connects to `upstream` on the same loop, and relays both ways. If that cannot be reached,
    /// this channel is reset.
    pub fn to(upstream: impl Into<Target>) -> Self {
        Self { peer: Peer::ToConnect(upstream.into()), input_ended: false, announcement: None }
    }

    /// Relays to `peer`, whose own handler decides about the other direction. This channel closes
    /// when that one has.
    pub fn one_way(peer: Channel<Frame>) -> Self {
        Self { peer: Peer::Open(peer), input_ended: false, announcement: None }
    }

    /// For [`to`](Self::to): tells the client how the connect went, as SOCKS and CONNECT need. What
    /// `announce` returns comes before any of the upstream's bytes. After a failure the channel is
    /// then closed, and not reset.
    pub fn announcing<B: Into<Frame>>(
        mut self,
        announce: impl FnOnce(Result<()>) -> B + 'static,
    ) -> Self {
        self.announcement = Some(Box::new(|outcome| announce(outcome).into()));
        self
    }

    /// Returns whether there was an announcement to make.
    #[inline]
    fn announce(&mut self, outcome: impl FnOnce() -> Result<()>) -> bool {
        let Peer::Open(peer) = &self.peer else { return false };
        // A client that takes no more is closing, and its relay ends this one.
        self.announcement.take().map(|announce| peer.write(announce(outcome()))).is_some()
    }

    fn peer(&self) -> Option<&Channel<Frame>> {
        match &self.peer {
            Peer::Open(peer) => Some(peer),
            Peer::ToConnect(_) => None,
        }
    }
}

// With `inline`, only programs that relay compile its pipeline.
impl Handler for Relay {
    type In = Frame;
    type Out = Frame;

    #[inline]
    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        let this = cx.channel();
        match &self.peer {
            Peer::Open(peer) => {
                this.link(peer);
                peer.closed().on_complete(move |outcome| match outcome {
                    Ok(()) => _ = this.close(),
                    Err(_) => this.close_and_reset(),
                });
            }
            Peer::ToConnect(upstream) => {
                let back = Self { announcement: self.announcement.take(), ..Self::one_way(this) };
                let peer = cx.connect(upstream.clone(), |p| p.handler(back))?;
                self.peer = Peer::Open(peer);
            }
        }
        self.peer().into_iter().for_each(|peer| cx.splice_to(peer));
        Ok(())
    }

    fn active(&mut self, _: &mut Context<'_, Self>) -> Result<()> {
        self.announce(|| Ok(()));
        Ok(())
    }

    #[inline]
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

    #[inline]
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

    #[inline]
    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        let failure = || Err(closed.error.clone().unwrap_or_else(|| ErrorKind::Closed.into()));
        let is_clean = self.announce(failure) || self.input_ended && closed.to_result().is_ok();
        match self.peer() {
            Some(peer) if is_clean => _ = peer.close(),
            Some(peer) => peer.close_and_reset(),
            None => {}
        }
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("peer", &self.peer).finish_non_exhaustive()
    }
}
