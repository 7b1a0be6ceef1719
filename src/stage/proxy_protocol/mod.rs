//! HAProxy's PROXY protocol, by which a load balancer names the client that it stands for.

mod header;

use std::time::Duration;
use std::{io, mem};

pub use header::ProxyHeader;

use crate::{Error, ErrorKind, Event, Frame, Payload, Result, Stage, StageContext, WriteContext};

/// Reads a PROXY header of version 1 or 2, and then takes itself out of the pipeline. It goes
/// first, below TLS too.
///
/// [`active`](crate::Handler::active) is held back until the header is the channel's
/// [attribute](crate::ChannelState::attribute). A connection without one is closed.
///
#[doc = include_str!("../../../docs/proxy-protocol.md")]
#[derive(Debug)]
#[must_use]
pub struct ProxyProtocol {
    state: State,
    timeout: Duration,
    holds_active: bool,
}

#[derive(Debug)]
enum State {
    /// With what has come of the header.
    Waiting(Vec<u8>),
    /// With the input behind it, unless that has been passed on.
    Leaving(Option<Frame>),
    Failed,
}

impl ProxyProtocol {
    /// Waits 10 s for the header.
    pub fn new() -> Self {
        let (state, timeout) = (State::Waiting(Vec::new()), Duration::from_secs(10));
        Self { state, timeout, holds_active: false }
    }

    /// Closes a channel whose header takes longer.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn accept(&mut self, cx: &mut impl StageContext<Self>, header: ProxyHeader, rest: Frame) {
        self.state = State::Leaving(None);
        cx.require_input(false);
        cx.set_attribute(header);
        if self.holds_active {
            cx.fire(self, Event::Active);
        }
        if !rest.is_empty() {
            // A handshake above cannot wait for a pause to end.
            if cx.is_held() && !cx.is_input_required() {
                self.state = State::Leaving(Some(rest));
            } else {
                cx.fire_read(self, rest);
            }
        }
        let key = cx.key();
        cx.remove_stage(key);
    }

    fn fail(&mut self, cx: &mut impl StageContext<Self>, error: Error) {
        self.state = State::Failed;
        cx.fire(self, Event::Error(error.clone()));
        // What has been written so far is for no client.
        cx.abort_with(error);
    }
}

impl Default for ProxyProtocol {
    fn default() -> Self {
        Self::new()
    }
}

impl Stage for ProxyProtocol {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        cx.require_input(true);
        let after = self.timeout;
        cx.schedule(after, move |this, cx| {
            if let State::Waiting(_) = this.state {
                this.fail(cx, ErrorKind::TimedOut { waiting_for: "a PROXY header", after }.into());
            }
            Ok(())
        });
        Ok(())
    }

    fn read(&mut self, cx: &mut impl StageContext<Self>, mut input: Frame) -> Result<()> {
        let State::Waiting(held) = &mut self.state else { return Ok(()) };
        let earlier = held.len();
        held.extend_from_slice(&input[..input.len().min(header::MAX_LEN - earlier)]);
        match header::parse(held) {
            Ok(Some((header, len))) => {
                input.advance(len - earlier);
                self.accept(cx, header, input);
            }
            Ok(None) => {}
            Err(why) => self.fail(cx, Error::protocol(why)),
        }
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, output: Payload) -> Result<()> {
        cx.write(output)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        match (&self.state, event) {
            (State::Waiting(_), Event::Active) => self.holds_active = true,
            (State::Waiting(_), Event::ReadComplete) => {}
            (State::Waiting(_), Event::InputClosed) => {
                let why = "the peer closed the connection before the end of its PROXY header";
                self.fail(cx, io::Error::new(io::ErrorKind::ConnectionAborted, why).into());
            }
            (_, event) => cx.fire(self, event),
        }
        Ok(())
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        if let State::Waiting(_) = self.state {
            self.state = State::Failed;
            cx.require_input(false);
        }
        Ok(())
    }

    fn has_unread(&self) -> bool {
        matches!(self.state, State::Leaving(Some(_)))
    }

    fn take_unread(&mut self) -> Option<Frame> {
        if let State::Leaving(rest) = &mut self.state { mem::take(rest) } else { None }
    }
}
