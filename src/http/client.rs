//! The client's side of a connection.

use std::collections::VecDeque;
use std::io;

use super::body::{BodyReader, BodyWriter, Framing};
use super::declared::Declared;
use super::head::{self, HeadReader};
use super::refusal::Refusal;
use super::{
    Draining, Headers, Inbound, Interim, Method, Outbound, Request, Response, StatusCode, Version,
};
use crate::{
    Backlog, Error, ErrorKind, Event, Frame, Payload, Result, Stage, StageContext, WriteContext,
};

const UNASKED: Refusal =
    Refusal { status: StatusCode::BAD_REQUEST, why: "a response came with no request" };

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
            &mut Reading::Body(BodyReader::Length(0), next) => self.end(cx, Headers::new(), next),
            Reading::Body(body, next) => {
                match (self.backlog.decode(|it| body.decode(it))?, *next) {
                    (Some(Inbound::End(trailers)), next) => self.end(cx, trailers, next),
                    (Some(part), _) => cx.fire_read(self, part),
                    (None, _) => return Ok(false),
                }
            }
            Reading::Switched => cx.pause_input(true),
        }
        Ok(true)
    }

    fn read_head(&mut self, cx: &mut impl StageContext<Self>) -> Result<bool, Refusal> {
        let Some(&asked) = self.unanswered.front() else {
            return if head::has_begun(&mut self.backlog) { Err(UNASKED) } else { Ok(false) };
        };
        let head = self.backlog.decode(|input| self.heads.response(input))?;
        let Some((response, declared)) = head else { return Ok(false) };
        let status = response.status;
        let switches = status == StatusCode::SWITCHING_PROTOCOLS;
        if switches && asked != Kind::Upgrade {
            return Err(Refusal::malformed("the server switched protocols without being asked"));
        }
        if status.is_informational() && !switches {
            cx.fire(self, Event::User(Box::new(Interim(response))));
            return Ok(true);
        }
        self.unanswered.pop_front();
        let next = if declared.persists(response.version) { Next::Another } else { Next::Close };
        self.reading = if switches || asked == Kind::Tunnel && status.is_success() {
            Reading::Body(BodyReader::Length(0), Next::Switch)
        } else if asked == Kind::Head || matches!(status.as_u16(), 204 | 304) {
            Reading::Body(BodyReader::Length(0), next)
        } else {
            Reading::Body(BodyReader::of(&declared).unwrap_or(BodyReader::UntilClose), next)
        };
        cx.fire_read(self, Inbound::Head(response));
        Ok(true)
    }

    fn end(&mut self, cx: &mut impl StageContext<Self>, trailers: Headers, next: Next) {
        self.reading = if next == Next::Switch { Reading::Switched } else { Reading::Head };
        let is_last = next == Next::Another && self.unanswered.is_empty();
        // These come first, so that a request which the handler writes in return is refused. It
        // would be lost, or be paired with what is no answer to it.
        let has_surplus = is_last && head::has_begun(&mut self.backlog);
        if next == Next::Close || has_surplus {
            cx.discard_input();
        }
        if next == Next::Close || has_surplus || is_last && self.is_draining {
            self.is_draining = true;
            cx.close();
        }
        cx.fire_read(self, Inbound::End(trailers));
        if has_surplus {
            self.fail(cx, UNASKED.into());
        } else if next != Next::Another {
            self.report_unanswered(cx);
        }
    }

    fn end_input(&mut self, cx: &mut impl StageContext<Self>) {
        self.is_draining = true;
        match self.reading {
            Reading::Body(BodyReader::UntilClose, _) => self.end(cx, Headers::new(), Next::Close),
            Reading::Head if self.backlog.is_empty() => self.report_unanswered(cx),
            _ => self.fail(cx, ErrorKind::Truncated.into()),
        }
        cx.fire(self, Event::InputClosed);
    }

    fn report_unanswered(&mut self, cx: &mut impl StageContext<Self>) {
        if let count @ 1.. = self.unanswered.len() {
            let why = format!("the connection has ended with {count} requests unanswered");
            self.fail(cx, cut_off(why));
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
        if self.is_draining || matches!(self.reading, Reading::Switched) {
            return Err(cut_off("the connection takes no more requests".to_owned()));
        }
        let declared = head::declared_by(&request.headers)?;
        declared.check_host(Version::HTTP_11).map_err(Refusal::of_own_message)?;
        let framing = framing(request, &declared, whole.as_ref())?;
        let (mut body, is_streamed) = (BodyWriter::from(framing), whole.is_none());
        cx.encode(|sink| {
            head::put_request(request, framing, sink);
            whole.map_or(Ok(()), |whole| body.put(whole, sink))
        })?;
        self.is_draining = declared.close;
        self.writing = is_streamed.then_some(body);
        self.unanswered.push_back(match request.method {
            Method::HEAD => Kind::Head,
            Method::CONNECT => Kind::Tunnel,
            _ if declared.upgrade => Kind::Upgrade,
            _ => Kind::Plain,
        });
        Ok(())
    }
}

fn framing(request: &Request, declared: &Declared, whole: Option<&Payload>) -> Result<Framing> {
    let framing = Framing::by_length(declared, whole)?;
    // Some servers refuse these if they so much as mention a body.
    let is_bodiless = matches!(request.method, Method::GET | Method::HEAD | Method::CONNECT);
    Ok(match framing {
        Some(Framing::Length(0)) if is_bodiless => Framing::None,
        Some(framing) => framing,
        None if is_bodiless && !declared.is_chunked => Framing::None,
        None => Framing::Chunked,
    })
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
