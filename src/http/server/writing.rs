//! Responses on their way down.

use super::{Reply, Sequel, ServerCodec, date};
use crate::http::body::{BodyWriter, Framing};
use crate::http::declared::Declared;
use crate::http::{Outbound, Response, StatusCode, head};
use crate::{Error, ErrorKind, Payload, Result, Sink, WriteContext};

impl ServerCodec {
    #[inline(always)]
    pub(super) fn respond(
        &mut self,
        cx: &mut impl WriteContext<Self>,
        part: Outbound<Response>,
    ) -> Result<()> {
        match (part, &mut self.reply) {
            (Outbound::Whole(response, body), Reply::Due) => self.start(cx, &response, Some(body)),
            (Outbound::Head(response), Reply::Due) => self.start(cx, &response, None),
            (Outbound::Body(piece), Reply::Streaming(body)) => {
                cx.encode(|sink| body.put(piece, sink))
            }
            (Outbound::End(trailers), Reply::Streaming(body)) => {
                cx.encode(|sink| body.end(&trailers, sink)).map(|()| self.finish(cx))
            }
            (_, Reply::Done) if !cx.is_open() => Err(ErrorKind::Closed.into()),
            (_, reply) => Err(Error::invalid(match reply {
                Reply::Done => "cannot write a response when no request waits for one",
                Reply::Due => "cannot write a body that has no head",
                Reply::Streaming(_) => "cannot write a response before the last has ended",
            })),
        }
    }

    #[inline(always)]
    fn start(
        &mut self,
        cx: &mut impl WriteContext<Self>,
        response: &Response,
        whole: Option<Payload>,
    ) -> Result<()> {
        let (status, declared) = (response.status, head::declared_by(&response.headers)?);
        let switches = status == StatusCode::SWITCHING_PROTOCOLS
            || self.asked.is_tunnel && status.is_success();
        if status.is_informational() && !switches {
            return self.inform(cx, response, whole);
        }
        let framing = self.framing(status, &declared, whole.as_ref())?;
        let sequel = match switches {
            true => self.switch(status)?,
            false if declared.close => Sequel::Cut,
            false => self.persistence(status, framing),
        };
        let is_omitted = self.asked.is_head || status == StatusCode::NOT_MODIFIED;
        let mut body = if is_omitted { BodyWriter::Omitted } else { framing.into() };
        if self.asked.awaits_continue && status.is_success() {
            self.send_continue(cx)?;
        }
        let is_streamed = whole.is_none();
        cx.encode(|sink| {
            head::put_status_line(status, sink);
            self.put_own_fields(&declared, sequel, sink);
            head::put_fields(&response.headers, framing, sink);
            whole.map_or(Ok(()), |whole| body.put(whole, sink))
        })?;
        (self.sequel, self.reply) = (sequel, Reply::Streaming(body));
        self.asked.awaits_continue = false;
        if !is_streamed {
            self.finish(cx);
        }
        Ok(())
    }

    #[inline]
    fn framing(
        &self,
        status: StatusCode,
        declared: &Declared,
        whole: Option<&Payload>,
    ) -> Result<Framing> {
        let opens_tunnel = self.asked.is_tunnel && status.is_success();
        if matches!(status.as_u16(), 101 | 204) || opens_tunnel {
            return Ok(Framing::None);
        }
        // These may give the length of a body that the handler has not made.
        let only_describes = self.asked.is_head && whole.is_none_or(Payload::is_empty);
        if only_describes || status == StatusCode::NOT_MODIFIED {
            return Ok(declared.length.map_or(Framing::None, Framing::Length));
        }
        let unknown = if self.asked.is_http_10 { Framing::UntilClose } else { Framing::Chunked };
        Ok(Framing::by_length(declared, whole)?.unwrap_or(unknown))
    }

    #[inline]
    fn persistence(&self, status: StatusCode, framing: Framing) -> Sequel {
        // A client that is not told to continue may send its body or not.
        let is_body_in_doubt = self.asked.awaits_continue && !self.asked.has_sent_more;
        if is_body_in_doubt && !status.is_success() {
            Sequel::Cut
        } else if framing == Framing::UntilClose {
            self.sequel.max(Sequel::Close)
        } else {
            self.sequel
        }
    }

    fn switch(&self, status: StatusCode) -> Result<Sequel> {
        if status.is_informational() && !self.asked.offers_upgrade {
            return Err(Error::invalid("cannot switch protocols when the request offers none"));
        }
        if self.body.as_ref().is_some_and(|body| !body.is_exhausted()) {
            return Err(Error::invalid("cannot switch protocols before the request's body ends"));
        }
        Ok(self.sequel.max(Sequel::Switch))
    }

    #[inline]
    fn put_own_fields(&mut self, declared: &Declared, sequel: Sequel, sink: &mut Sink<'_>) {
        if !declared.has_date {
            if !std::mem::replace(&mut self.has_fresh_date, true) {
                date::refresh();
            }
            date::put(sink);
        }
        match sequel {
            Sequel::Another if self.asked.is_http_10 && !declared.keep_alive => {
                sink.put_slice(b"connection: keep-alive\r\n");
            }
            Sequel::Close | Sequel::Drain | Sequel::Cut if !declared.close => {
                sink.put_slice(b"connection: close\r\n");
            }
            _ => {}
        }
    }

    #[inline]
    fn finish(&mut self, cx: &mut impl WriteContext<Self>) {
        self.reply = Reply::Done;
        match self.sequel {
            Sequel::Another | Sequel::Switch => {}
            Sequel::Close | Sequel::Drain if self.body.is_some() => {}
            Sequel::Close | Sequel::Drain | Sequel::Cut => cx.close(),
        }
        if std::mem::take(&mut self.is_paused) {
            cx.pause_input(false);
        }
    }

    #[cold]
    pub(super) fn send_continue(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.asked.awaits_continue = false;
        cx.write("HTTP/1.1 100 Continue\r\n\r\n".into())?;
        cx.flush()
    }

    /// Writes a 1xx response, after which the request still waits for its own.
    #[cold]
    fn inform(
        &mut self,
        cx: &mut impl WriteContext<Self>,
        response: &Response,
        whole: Option<Payload>,
    ) -> Result<()> {
        if !whole.is_some_and(|body| body.is_empty()) {
            return Err(Error::invalid("cannot write a 1xx response that has a body"));
        }
        if self.asked.is_http_10 {
            return Ok(());
        }
        self.asked.awaits_continue &= response.status != StatusCode::CONTINUE;
        cx.encode(|sink| {
            head::put_status_line(response.status, sink);
            head::put_fields(&response.headers, Framing::None, sink);
            Ok(())
        })
    }

    /// The channel is closing, and the client must not take half an answer for a whole one.
    pub(super) fn abandon_reply(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        match self.reply {
            Reply::Due if cx.close_error().is_some() => {
                let status = StatusCode::INTERNAL_SERVER_ERROR;
                return self.respond(cx, Response::refusing(status, "the server has failed"));
            }
            Reply::Streaming(BodyWriter::UntilClose) => cx.close_and_reset(),
            _ => {}
        }
        Ok(())
    }
}
