//! Responses on their way up.

use super::{ClientCodec, Kind, Next, Reading, cut_off};
use crate::http::body::BodyReader;
use crate::http::refusal::Refusal;
use crate::http::{Headers, Inbound, Interim, StatusCode, head};
use crate::{Error, ErrorKind, Event, StageContext};

const UNASKED: Refusal =
    Refusal { status: StatusCode::BAD_REQUEST, why: "a response came with no request" };

impl ClientCodec {
    pub(super) fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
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

    pub(super) fn end_input(&mut self, cx: &mut impl StageContext<Self>) {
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

    pub(super) fn fail(&mut self, cx: &mut impl StageContext<Self>, error: Error) {
        self.unanswered.clear();
        cx.close_with(error.clone());
        cx.fire(self, Event::Error(error));
    }
}
