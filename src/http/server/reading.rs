//! Requests on their way up.

use super::{Asked, Reply, Sequel, ServerCodec};
use crate::http::body::BodyReader;
use crate::http::declared::{Declared, Expectation};
use crate::http::refusal::Refusal;
use crate::http::{Draining, Inbound, Method, Request, Response, StatusCode, Version, head};
use crate::{Error, ErrorKind, Event, StageContext};

impl ServerCodec {
    #[inline(always)]
    pub(super) fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
        while !cx.is_held() {
            match self.next_part(cx) {
                Ok(Some(part)) => {
                    self.deadline.restart();
                    cx.fire_read(self, part);
                }
                Ok(None) => break,
                Err(refusal) => self.refuse(cx, refusal.status, refusal.into()),
            }
        }
        self.watch(cx);
    }

    #[inline(always)]
    fn next_part(
        &mut self,
        cx: &mut impl StageContext<Self>,
    ) -> Result<Option<Inbound<Request>>, Refusal> {
        if self.asked.awaits_continue {
            self.send_continue(cx).unwrap_or_else(|error| cx.close_with(error));
        }
        if let Some(body) = &mut self.body {
            let part = body.next(&mut self.backlog)?;
            self.body.take_if(|_| matches!(part, Some(Inbound::End(_))));
            return Ok(part);
        }
        match (self.reply, self.sequel) {
            (Reply::Done, Sequel::Another) => return self.next_head(),
            (Reply::Done, Sequel::Close | Sequel::Drain | Sequel::Cut) => cx.close(),
            _ => self.hold_input(cx),
        }
        Ok(None)
    }

    /// A paused channel would not see its client go, so it pauses only with input in hand, or if
    /// even the end of input may be for the next protocol.
    fn hold_input(&mut self, cx: &mut impl StageContext<Self>) {
        if self.asked.is_tunnel || self.asked.offers_upgrade || head::has_begun(&mut self.backlog) {
            self.is_paused = true;
            cx.pause_input(true);
        }
    }

    #[inline(always)]
    fn next_head(&mut self) -> Result<Option<Inbound<Request>>, Refusal> {
        let head = self.backlog.decode(|input| self.heads.request(input))?;
        let Some((request, declared)) = head else { return Ok(None) };
        self.begin_exchange(&request, &declared)?;
        Ok(Some(Inbound::Head(request)))
    }

    #[inline(always)]
    fn begin_exchange(&mut self, request: &Request, declared: &Declared) -> Result<(), Refusal> {
        let is_http_10 = request.version == Version::HTTP_10;
        let expectation = declared.expectation.filter(|_| !is_http_10);
        if expectation == Some(Expectation::Unknown) {
            let why = "no expectation but 100-continue is supported";
            return Err(Refusal { status: StatusCode::EXPECTATION_FAILED, why });
        }
        let body = BodyReader::of(declared).unwrap_or(BodyReader::Length(0));
        self.asked = Asked {
            is_head: matches!(request.method, Method::HEAD),
            is_tunnel: matches!(request.method, Method::CONNECT),
            offers_upgrade: declared.upgrade && !is_http_10,
            is_http_10,
            awaits_continue: expectation.is_some() && !body.is_exhausted(),
        };
        (self.body, self.reply) = (Some(body), Reply::Due);
        if !declared.persists(request.version) {
            self.sequel = Sequel::Close;
        }
        Ok(())
    }

    pub(super) fn end_input(&mut self, cx: &mut impl StageContext<Self>) {
        if self.body.is_some() || !self.backlog.is_empty() {
            self.refuse(cx, StatusCode::BAD_REQUEST, ErrorKind::Truncated.into());
        } else if self.is_in_exchange() {
            self.drain(cx, Draining::InputClosed);
        } else {
            cx.fire(self, Event::InputClosed);
        }
    }

    /// Closes, whatever the handler says: where the next request starts is not known.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        cx: &mut impl StageContext<Self>,
        status: StatusCode,
        error: Error,
    ) {
        cx.close_with(error.clone());
        if !self.is_in_exchange() {
            (self.asked, self.reply) = (Asked::default(), Reply::Due);
        }
        if self.reply == Reply::Due {
            // If this fails the channel has been aborted, and the first error is the one to keep.
            _ = self.respond(cx, Response::refusing(status, &error.to_string()));
        }
        cx.fire(self, Event::Error(error));
    }
}
