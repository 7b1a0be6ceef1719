//! The client's side of a connection.

mod reading;
mod writing;

use std::collections::VecDeque;
use std::io;

use super::body::{BodyReader, BodyWriter};
use super::head::HeadReader;
use super::{Draining, Inbound, Outbound, Request, Response};
use crate::{
    Backlog, Error, ErrorKind, Event, Frame, Payload, Result, Stage, StageContext, WriteContext,
};

/// Writes requests and reads their responses, which come in the same order. Requests can be
/// pipelined.
#[derive(Debug, Default)]
#[must_use]
pub struct ClientCodec {
    backlog: Backlog,
    heads: HeadReader,
    reading: Reading,
    /// The requests whose response has not begun.
    unanswered: VecDeque<Kind>,
    writing: Option<BodyWriter>,
    /// It closes once all have been answered, and takes no more requests.
    is_draining: bool,
}

#[derive(Debug, Default)]
enum Reading {
    #[default]
    Head,
    Body(BodyReader, Next),
    /// What follows is not HTTP, and waits for the stage that takes this one's place.
    Switched,
}

/// What comes after a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Another,
    Close,
    Switch,
}

/// What a response's framing depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Plain,
    Head,
    Tunnel,
    Upgrade,
}

impl ClientCodec {
    /// Takes heads of up to 64 KiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// A longer head is an error that closes the channel.
    pub fn max_head(mut self, bytes: usize) -> Self {
        self.heads.max_len = bytes;
        self
    }
}

fn cut_off(why: String) -> Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, why).into()
}

impl Stage for ClientCodec {
    type ReadIn = Frame;
    type ReadOut = Inbound<Response>;
    type WriteIn = Outbound<Request>;
    type WriteOut = Payload;

    fn read(&mut self, cx: &mut impl StageContext<Self>, input: Frame) -> Result<()> {
        self.backlog.push(input)?;
        self.resume(cx)
    }

    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.pass_up(cx);
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, part: Outbound<Request>) -> Result<()> {
        match (part, &mut self.writing) {
            (Outbound::Whole(request, body), None) => self.start(cx, &request, Some(body)),
            (Outbound::Head(request), None) => self.start(cx, &request, None),
            (Outbound::Body(piece), Some(body)) => cx.encode(|sink| body.put(piece, sink)),
            (Outbound::End(trailers), Some(body)) => {
                cx.encode(|sink| body.end(&trailers, sink)).map(|()| self.writing = None)
            }
            (_, Some(_)) => Err(Error::invalid("cannot write a request before the last has ended")),
            (_, None) => Err(Error::invalid("cannot write a body that has no head")),
        }
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        // Otherwise a response's framing shows whether it was cut short.
        let needs_clean_end = matches!(self.reading, Reading::Body(BodyReader::UntilClose, _));
        let is_in_exchange =
            matches!(self.reading, Reading::Body(..)) || !self.unanswered.is_empty();
        match event {
            Event::InputClosed => self.end_input(cx),
            Event::Shutdown if is_in_exchange => {
                self.is_draining = true;
                cx.fire(self, Event::User(Box::new(Draining::Shutdown)));
            }
            Event::Error(error) if matches!(error.kind(), ErrorKind::NoCloseNotify) => {
                if needs_clean_end {
                    self.fail(cx, error);
                }
            }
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
