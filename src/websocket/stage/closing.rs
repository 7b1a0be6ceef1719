//! The closing handshake, and failures.

use std::mem;

use super::{Output, WebSocket};
use crate::websocket::{Close, Message, frame};
use crate::{CloseReason, Error, ErrorKind, Event, Result, StageContext, WriteContext};

impl WebSocket {
    /// Follows the handler's own close frame.
    pub(super) fn begin_closing(&mut self, cx: &mut impl WriteContext<Self>) {
        self.output = Output::AwaitingClose;
        // The FIN waits for as long as input is required.
        cx.require_input(true);
        cx.close_output();
        self.await_close(cx);
    }

    /// The time starts again while the peer is still taking what came before the close frame.
    fn await_close(&self, cx: &mut impl WriteContext<Self>) {
        let acknowledged = cx.bytes_acknowledged();
        cx.schedule(self.timeout, move |this, cx| {
            let now = cx.bytes_acknowledged();
            if now > acknowledged && now < cx.bytes_written() {
                this.await_close(cx);
            } else if this.output == Output::AwaitingClose {
                this.time_out(cx, "the peer's close frame");
            }
            Ok(())
        });
    }

    #[cold]
    pub(super) fn answer_close(&mut self, cx: &mut impl StageContext<Self>, close: Option<Close>) {
        self.close_with_code(close.as_ref().map(|close| close.code));
        self.give_up(cx);
        cx.discard_input();
        cx.fire_read(self, Message::Close(close));
        cx.close();
    }

    pub(super) fn close_with_code(&mut self, code: Option<u16>) {
        if self.output == Output::Open {
            self.output = Output::Closing(code.map(|code| Close { code, reason: String::new() }));
        }
    }

    /// The channel's output is about to end.
    pub(super) fn write_last_frame(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.give_up(cx);
        if cx.is_resetting() {
            return Ok(());
        }
        self.close_with_code(Some(match cx.close_reason() {
            _ if cx.close_error().is_some() => Close::INTERNAL_ERROR,
            Some(CloseReason::Shutdown) => Close::GOING_AWAY,
            _ => Close::NORMAL,
        }));
        let Output::Closing(close) = mem::replace(&mut self.output, Output::Ended) else {
            return Ok(());
        };
        cx.rest_is_optional();
        let (opcode, payload) = frame::split(Message::Close(close))?;
        self.send(cx, opcode, payload)
    }

    pub(super) fn time_out(&mut self, cx: &mut impl StageContext<Self>, waiting_for: &'static str) {
        self.fail(cx, ErrorKind::TimedOut { waiting_for, after: self.timeout }.into());
    }

    #[cold]
    pub(super) fn fail(&mut self, cx: &mut impl StageContext<Self>, error: Error) {
        cx.close_with(error.clone());
        self.give_up(cx);
        cx.fire(self, Event::Error(error));
    }

    /// Stops waiting for either handshake.
    fn give_up(&mut self, cx: &mut impl WriteContext<Self>) {
        if self.opening.take().is_some() || self.output == Output::AwaitingClose {
            self.output = Output::Ended;
            cx.require_input(false);
        }
        cx.discard_kept();
    }
}
