//! A client's handshake, and what waits for it.

use std::mem;

use super::{Output, WebSocket};
use crate::http::head::{self, HeadReader};
use crate::http::{Request, Response, StatusCode};
use crate::websocket::frame::Opcode;
use crate::websocket::handshake;
use crate::{Backlog, Event, Frame, Result, StageContext, WriteContext};

/// Each waiting message counts this much beside its payload.
const OVERHEAD: usize = 96;

#[derive(Debug)]
pub(super) struct Opening {
    request: Request,
    heads: HeadReader,
    /// No frame may be sent before the answer has come.
    waiting: Vec<(Opcode, Frame)>,
    waiting_bytes: usize,
    /// The handler is told that the channel is active only once the handshake is over.
    pub holds_active: bool,
    is_sent: bool,
}

impl Opening {
    pub(super) fn new(mut request: Request) -> Self {
        handshake::offer(&mut request);
        let (heads, waiting) = (HeadReader::default(), Vec::new());
        Self { request, heads, waiting, waiting_bytes: 0, holds_active: false, is_sent: false }
    }

    /// Returns how many bytes wait now.
    pub(super) fn keep(&mut self, opcode: Opcode, payload: Frame) -> usize {
        self.waiting_bytes += payload.len() + OVERHEAD;
        self.waiting.push((opcode, payload));
        self.waiting_bytes
    }

    /// The server's final response, once it has come.
    fn response(&mut self, backlog: &mut Backlog) -> Result<Option<Response>> {
        while let Some((response, _)) = backlog.decode(|input| self.heads.response(input))? {
            let status = response.status();
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Some(response));
            }
        }
        Ok(None)
    }
}

impl WebSocket {
    pub(super) fn send_handshake(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        let opening = self.opening.as_mut().filter(|opening| !opening.is_sent);
        let Some(opening) = opening else { return Ok(()) };
        opening.is_sent = true;
        cx.encode(|sink| {
            head::put_bodiless_request(&opening.request, sink);
            Ok(())
        })?;
        cx.schedule(self.timeout, |this, cx| {
            if this.opening.is_some() {
                this.time_out(cx, "the WebSocket handshake");
            }
            Ok(())
        });
        cx.flush()
    }

    pub(super) fn read_handshake(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        let Some(opening) = &mut self.opening else { return Ok(()) };
        let Some(response) = opening.response(&mut self.backlog)? else { return Ok(()) };
        let verdict = handshake::verify(&opening.request, &response);
        cx.set_attribute(response.clone());
        verdict?;
        let (waiting, holds_active) = (mem::take(&mut opening.waiting), opening.holds_active);
        self.opening = None;
        cx.require_input(self.output == Output::AwaitingClose);
        // Enough to keep flushes waiting, while the bytes come to count as written.
        cx.keep_output(waiting.len())?;
        waiting.into_iter().try_for_each(|(opcode, payload)| self.send(cx, opcode, payload))?;
        cx.flush()?;
        cx.keep_output(0)?;
        if holds_active {
            cx.fire(self, Event::Active);
        }
        cx.fire(self, Event::User(Box::new(response)));
        Ok(())
    }
}
