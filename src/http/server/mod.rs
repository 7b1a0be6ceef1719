//! The server's side of a connection, which has one exchange at a time.

mod date;
mod deadline;
mod reading;
mod writing;

use std::time::Duration;

use deadline::Deadline;

use super::body::{BodyReader, BodyWriter};
use super::head::HeadReader;
use super::{Draining, Inbound, Outbound, Request, Response};
use crate::{Backlog, ErrorKind, Event, Frame, Payload, Result, Stage, StageContext, WriteContext};

/// Reads requests and writes their responses.
///
/// It passes up a request only once the one before has been answered in full, so responses are in
/// order whenever and from wherever they are written.
#[derive(Debug, Default)]
#[must_use]
pub struct ServerCodec {
    backlog: Backlog,
    heads: HeadReader,
    /// Until the request's `End` has been passed up.
    body: Option<BodyReader>,
    reply: Reply,
    asked: Asked,
    sequel: Sequel,
    /// Input waits for the response.
    is_paused: bool,
    /// The clock has been read since the last flush.
    has_fresh_date: bool,
    deadline: Deadline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Reply {
    #[default]
    Done,
    Due,
    Streaming(BodyWriter),
}

/// What the response depends on.
#[derive(Clone, Copy, Debug, Default)]
struct Asked {
    is_head: bool,
    is_tunnel: bool,
    offers_upgrade: bool,
    is_http_10: bool,
    awaits_continue: bool,
    /// Bytes came behind the head, so the client is not waiting to be asked for them.
    has_sent_more: bool,
}

/// What comes after the exchange. Each overrules those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Sequel {
    #[default]
    Another,
    /// The client has asked for it.
    Close,
    /// What follows is not HTTP, and waits for the stage that takes this one's place.
    Switch,
    /// A close, after [`Draining`].
    Drain,
    /// A close that does not wait for the rest of the request.
    Cut,
}

impl ServerCodec {
    /// With the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// A longer head gets 431. Default: 64 KiB.
    pub fn max_head(mut self, bytes: usize) -> Self {
        self.heads.max_len = bytes;
        self
    }

    /// A head that takes longer, from its first byte, gets 408. Default: 30 s.
    pub fn head_timeout(mut self, timeout: Duration) -> Self {
        self.deadline.head = timeout;
        self
    }

    /// A body that makes no progress for this long gets 408. Default: 60 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.deadline.body = timeout;
        self
    }

    /// Closes a connection on which no request begins for this long. Default: 75 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.deadline.idle = timeout;
        self
    }

    fn is_in_exchange(&self) -> bool {
        self.body.is_some() || self.reply != Reply::Done
    }

    fn drain(&mut self, cx: &mut impl StageContext<Self>, cause: Draining) {
        self.sequel = self.sequel.max(Sequel::Drain);
        cx.fire(self, Event::User(Box::new(cause)));
    }
}

impl Stage for ServerCodec {
    type ReadIn = Frame;
    type ReadOut = Inbound<Request>;
    type WriteIn = Outbound<Response>;
    type WriteOut = Payload;

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.watch(cx);
        Ok(())
    }

    #[inline]
    fn read(&mut self, cx: &mut impl StageContext<Self>, input: Frame) -> Result<()> {
        self.backlog.push(input)?;
        self.pass_up(cx);
        Ok(())
    }

    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.deadline.restart();
        self.pass_up(cx);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, part: Outbound<Response>) -> Result<()> {
        self.respond(cx, part)
    }

    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.has_fresh_date = false;
        self.watch(cx);
        Ok(())
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.abandon_reply(cx)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        match event {
            Event::Shutdown if self.is_in_exchange() => self.drain(cx, Draining::Shutdown),
            Event::InputClosed => self.end_input(cx),
            Event::Active => {
                self.watch(cx);
                cx.fire(self, event);
            }
            // A request's framing shows whether it was cut short.
            Event::Error(error) if matches!(error.kind(), ErrorKind::NoCloseNotify) => {}
            event => cx.fire(self, event),
        }
        Ok(())
    }

    fn has_unread(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn take_unread(&mut self) -> Option<Frame> {
        self.has_unread().then(|| self.backlog.take())
    }
}
