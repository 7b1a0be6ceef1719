//! The client's side of a connection.

use std::collections::VecDeque;
use std::io;

use super::body::{BodyReader, BodyWriter, Framing};
use super::head::{self, HeadReader};
use super::refusal::Refusal;
use super::{Headers, Inbound, Method, Outbound, Request, Response, StatusCode, Version};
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
    unanswered: VecDeque<Asked>,
    writing: Option<BodyWriter>,
}

/// The [user event](crate::Handler::user_event) for a 1xx response other than 101, such as
/// `100 Continue`. The request's own response is still to come.
#[derive(Clone, Debug)]
pub struct Interim(pub Response);

#[derive(Debug, Default)]
enum Reading {
    #[default]
    Head,
    Body(BodyReader, Sequel),
    /// What follows is not HTTP, and waits for the stage that takes this one's place.
    Switched,
}

/// What comes after a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sequel {
    Another,
    Close,
    Switch,
}

/// What a response's framing depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Asked {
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

    fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
        while !cx.is_held() {
            match self.step(cx) {
                Ok(true) => {}
                Ok(false) => break,
                Err(refusal) => self.fail(cx, refusal.into()),
            }
        }
    }

    /// Returns whether there may be more to do.
    fn step(&mut self, cx: &mut impl StageContext<Self>) -> Result<bool, Refusal> {
        match &mut self.reading {
            Reading::Head => return self.read_head(cx),
            Reading::Body(body, sequel) => match (body.next(&mut self.backlog)?, *sequel) {
                (Some(Inbound::End(trailers)), sequel) => self.end(cx, trailers, sequel),
                (Some(part), _) => cx.fire_read(self, part),
                (None, _) => return Ok(false),
            },
            Reading::Switched => cx.pause_input(true),
        }
        Ok(true)
    }

    fn read_head(&mut self, cx: &mut impl StageContext<Self>) -> Result<bool, Refusal> {
        let head = self.backlog.decode(|input| self.heads.response(input))?;
        let Some((response, declared)) = head else { return Ok(false) };
        let asked = self.unanswered.front().copied();
        let asked = asked.ok_or(Refusal::malformed("a response came with no request"))?;
        let status = response.status;
        let switches = status == StatusCode::SWITCHING_PROTOCOLS;
        if switches && asked != Asked::Upgrade {
            return Err(Refusal::malformed("the server switched protocols without being asked"));
        }
        if status.is_informational() && !switches {
            cx.fire(self, Event::User(Box::new(Interim(response))));
            return Ok(true);
        }
        self.unanswered.pop_front();
        let sequel =
            if declared.persists(response.version) { Sequel::Another } else { Sequel::Close };
        self.reading = if switches || asked == Asked::Tunnel && status.is_success() {
            Reading::Body(BodyReader::Length(0), Sequel::Switch)
        } else if asked == Asked::Head || matches!(status.as_u16(), 204 | 304) {
            Reading::Body(BodyReader::Length(0), sequel)
        } else {
            Reading::Body(BodyReader::of(&declared).unwrap_or(BodyReader::UntilClose), sequel)
        };
        cx.fire_read(self, Inbound::Head(response));
        Ok(true)
    }

    fn end(&mut self, cx: &mut impl StageContext<Self>, trailers: Headers, sequel: Sequel) {
        self.reading = if sequel == Sequel::Switch { Reading::Switched } else { Reading::Head };
        if sequel == Sequel::Close {
            // First, so that a request which the handler writes in return is refused, not lost.
            cx.discard_input();
            cx.close();
        }
        cx.fire_read(self, Inbound::End(trailers));
        if sequel == Sequel::Close {
            self.report_unanswered(cx);
        }
    }

    fn end_input(&mut self, cx: &mut impl StageContext<Self>) {
        match self.reading {
            Reading::Body(BodyReader::UntilClose, _) => self.end(cx, Headers::new(), Sequel::Close),
            Reading::Head if self.backlog.is_empty() => self.report_unanswered(cx),
            _ => self.fail(cx, ErrorKind::Truncated.into()),
        }
        cx.fire(self, Event::InputClosed);
    }

    fn report_unanswered(&mut self, cx: &mut impl StageContext<Self>) {
        if let count @ 1.. = self.unanswered.len() {
            let why = format!("the server ended the connection with {count} requests unanswered");
            self.fail(cx, io::Error::new(io::ErrorKind::ConnectionAborted, why).into());
        }
    }

    fn fail(&mut self, cx: &mut impl StageContext<Self>, error: Error) {
        self.unanswered.clear();
        cx.close_with(error.clone());
        cx.fire(self, Event::Error(error));
    }

    fn start(
        &mut self,
        cx: &mut impl WriteContext<Self>,
        request: &Request,
        whole: Option<Payload>,
    ) -> Result<()> {
        let declared = head::declared_by(&request.headers)?;
        declared.check_host(Version::HTTP_11).map_err(Refusal::of_own_message)?;
        // Some servers refuse these if they so much as mention a body.
        let is_bodiless = matches!(request.method, Method::GET | Method::HEAD | Method::CONNECT);
        let framing = match Framing::by_length(&declared, whole.as_ref())? {
            None | Some(Framing::Length(0)) if is_bodiless && !declared.is_chunked => Framing::None,
            framing => framing.unwrap_or(Framing::Chunked),
        };
        let (mut body, is_streamed) = (BodyWriter::from(framing), whole.is_none());
        cx.encode(|sink| {
            head::put_request(request, framing, sink);
            whole.map_or(Ok(()), |whole| body.put(whole, sink))
        })?;
        self.writing = is_streamed.then_some(body);
        self.unanswered.push_back(match request.method {
            Method::HEAD => Asked::Head,
            Method::CONNECT => Asked::Tunnel,
            _ if declared.upgrade => Asked::Upgrade,
            _ => Asked::Plain,
        });
        Ok(())
    }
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
        match event {
            Event::InputClosed => self.end_input(cx),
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
