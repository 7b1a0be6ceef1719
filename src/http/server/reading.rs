//! Requests on their way up.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};

use super::{Asked, Reply, Sequel, ServerCodec};
use crate::http::body::BodyReader;
use crate::http::declared::{Declared, Expectation};
use crate::http::refusal::Refusal;
use crate::http::{
    Draining, Headers, Inbound, Method, Request, Response, StatusCode, Version, head,
};
use crate::{Error, ErrorKind, Event, Input, StageContext};

impl ServerCodec {
    #[inline(always)]
    pub(super) fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
        if self.prepare_for_input(cx) {
            let mut backlog = mem::take(&mut self.backlog);
            backlog.consume(
                #[inline(always)]
                |input| {
                    self.read_part(cx, input)
                        .unwrap_or_else(|it| self.refuse(cx, it.status, it.into()));
                    if self.prepare_for_input(cx) { Continue(()) } else { Break(()) }
                },
            );
            self.backlog = backlog;
        }
        match (self.reply, self.sequel) {
            _ if cx.is_held() || self.body.is_some() => {}
            (Reply::Done, Sequel::Another) => {}
            (Reply::Done, Sequel::Close | Sequel::Drain | Sequel::Cut) => cx.close(),
            _ => self.hold_input(cx),
        }
        self.watch(cx);
    }

    /// Does what takes no input. Returns whether the next thing does.
    #[inline(always)]
    fn prepare_for_input(&mut self, cx: &mut impl StageContext<Self>) -> bool {
        if self.asked.awaits_continue && !cx.is_held() {
            self.send_continue(cx).unwrap_or_else(|error| cx.close_with(error));
        }
        if self.body.as_ref().is_some_and(BodyReader::is_exhausted) && !cx.is_held() {
            self.body = None;
            cx.fire_read(self, Inbound::End(Headers::new()));
        }
        let is_next_due = matches!((self.reply, self.sequel), (Reply::Done, Sequel::Another));
        !cx.is_held() && (self.body.is_some() || is_next_due)
    }

    #[inline(always)]
    fn read_part(
        &mut self,
        cx: &mut impl StageContext<Self>,
        input: &mut Input,
    ) -> Result<(), Refusal> {
        if let Some(body) = &mut self.body {
            let Some(part) = body.decode(input)? else { return Ok(()) };
            self.body.take_if(|_| matches!(part, Inbound::End(_)));
            self.deadline.restart();
            cx.fire_read(self, part);
        } else if let Some((request, declared)) = self.heads.request(input)? {
            self.begin_exchange(&request, &declared)?;
            self.asked.has_sent_more = !input.is_empty();
            self.deadline.restart();
            cx.fire_read(self, Inbound::Head(request));
        }
        Ok(())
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
            has_sent_more: false,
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
