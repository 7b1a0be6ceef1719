//! A connection from its handshake to its close.

mod closing;
mod opening;

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;
use std::{io, mem};

use opening::Opening;

use super::frame::{self, Opcode, Role};
use super::reader::{Reader, Violation};
use super::{Close, Message};
use crate::http::Request;
use crate::{
    Backlog, ErrorKind, Event, Frame, Input, Payload, Result, Stage, StageContext, WriteContext,
};

/// With this much output waiting, only the newest ping is answered, once there is room. A channel
/// with back-pressure has stopped decoding by then.
const PONG_BACKLOG: u64 = 2 * 1024 * 1024;

/// Reads and writes [`Message`]s.
#[derive(Debug)]
#[must_use]
pub struct WebSocket {
    backlog: Backlog,
    reader: Reader,
    opening: Option<Box<Opening>>,
    output: Output,
    owed_pong: Option<Frame>,
    timeout: Duration,
}

#[derive(Debug, PartialEq, Eq)]
enum Output {
    Open,
    /// The channel is closing, and this follows the last reply.
    Closing(Option<Close>),
    /// The handler has written a close frame, and the peer's is still to come.
    AwaitingClose,
    /// A close frame has been written, or none may be.
    Ended,
}

impl WebSocket {
    /// For a channel whose handshake has been [accepted](super::accept).
    pub fn server() -> Self {
        Self::new(Role::Server, None)
    }

    /// Opens the connection with `request`, a GET, to which it adds the handshake's fields.
    ///
    /// What is written meanwhile waits. Once the server has agreed,
    /// [`active`](crate::Handler::active) comes, unless an edit has brought the stage in, and then
    /// the server's [`Response`](crate::http::Response) as a user event. That, or a refusal, also
    /// becomes the channel's [attribute](crate::ChannelState::attribute).
    pub fn client(request: Request) -> Self {
        Self::new(Role::Client, Some(Box::new(Opening::new(request))))
    }

    fn new(role: Role, opening: Option<Box<Opening>>) -> Self {
        Self {
            backlog: Backlog::default(),
            reader: Reader::new(role),
            opening,
            output: Output::Open,
            owed_pong: None,
            timeout: Duration::from_secs(30),
        }
    }

    /// A longer message closes the channel with code 1009. Default: 16 MiB. No limit is above
    /// 1 GiB.
    pub fn max_len(mut self, bytes: usize) -> Self {
        self.reader.max_len = bytes.min(1 << 30);
        self
    }

    /// How long the peer may take to answer the opening or the closing handshake. Default: 30 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    #[inline(always)]
    fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
        if self.opening.is_some() {
            self.read_handshake(cx).unwrap_or_else(|error| self.fail(cx, error));
        }
        let mut backlog = mem::take(&mut self.backlog);
        backlog.consume(
            #[inline(always)]
            |input| {
                if cx.is_held() || self.opening.is_some() {
                    return Break(());
                }
                self.read_frame(cx, input);
                Continue(())
            },
        );
        self.backlog = backlog;
    }

    #[inline(always)]
    fn read_frame(&mut self, cx: &mut impl StageContext<Self>, input: &mut Input) {
        match self.reader.take_whole_binary(input) {
            Some(bytes) => cx.fire_read(self, Message::Binary(bytes)),
            None => self.read_other_frame(cx, input),
        }
    }

    #[inline(never)]
    fn read_other_frame(&mut self, cx: &mut impl StageContext<Self>, input: &mut Input) {
        match self.reader.decode(input) {
            Ok(Some(Message::Close(close))) => self.answer_close(cx, close),
            Ok(Some(message)) => {
                if let Message::Ping(payload) = &message {
                    self.owed_pong = Some(payload.clone());
                    self.pong_if_room(cx).unwrap_or_else(|error| cx.close_with(error));
                }
                cx.fire_read(self, message);
            }
            Ok(None) => {}
            Err(Violation { code, error }) => {
                self.close_with_code(Some(code));
                self.fail(cx, error);
            }
        }
    }

    #[inline]
    fn can_write(&self) -> bool {
        matches!(self.output, Output::Open | Output::Closing(_))
    }

    fn pong_if_room(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        let has_room = cx.is_writable() || cx.pending_bytes() < PONG_BACKLOG;
        match self.owed_pong.take_if(|_| has_room) {
            Some(payload) if self.can_write() => {
                self.send(cx, Opcode::Pong, payload).and_then(|()| cx.flush())
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn send(&self, cx: &mut impl WriteContext<Self>, opcode: Opcode, payload: Frame) -> Result<()> {
        cx.encode(
            #[inline(always)]
            |sink| {
                frame::put(opcode, payload, self.reader.role, sink);
                Ok(())
            },
        )
    }
}

impl Stage for WebSocket {
    type ReadIn = Frame;
    type ReadOut = Message;
    type WriteIn = Message;
    type WriteOut = Payload;

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        if self.opening.is_some() {
            cx.require_input(true);
        }
        // One that an edit has brought in gets no `Active`.
        if cx.is_connected() { self.send_handshake(cx) } else { Ok(()) }
    }

    #[inline]
    fn read(&mut self, cx: &mut impl StageContext<Self>, input: Frame) -> Result<()> {
        self.backlog.push(input)?;
        self.resume(cx)
    }

    #[inline]
    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.pass_up(cx);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: Message) -> Result<()> {
        if !self.can_write() {
            return Err(ErrorKind::Closed.into());
        }
        let (opcode, payload) = frame::split(message)?;
        match &mut self.opening {
            Some(opening) => cx.keep_output(opening.keep(opcode, payload))?,
            None => self.send(cx, opcode, payload)?,
        }
        if opcode == Opcode::Close {
            self.begin_closing(cx);
        }
        Ok(())
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        match (&mut self.opening, &event) {
            (Some(opening), Event::Active) => {
                opening.holds_active = true;
                return self.send_handshake(cx);
            }
            (_, Event::InputClosed) => {
                let why = "the peer ended the connection without a WebSocket close frame";
                self.close_with_code(None);
                self.fail(cx, io::Error::new(io::ErrorKind::ConnectionAborted, why).into());
            }
            // The close frame that is missing says more.
            (_, Event::Error(error)) if matches!(error.kind(), ErrorKind::NoCloseNotify) => {
                return Ok(());
            }
            (Some(_), Event::Error(error)) => {
                self.fail(cx, error.clone());
                return Ok(());
            }
            (_, Event::WritabilityChanged(true)) => self.pong_if_room(cx)?,
            _ => {}
        }
        cx.fire(self, event);
        Ok(())
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.write_last_frame(cx)
    }

    fn has_unread(&self) -> bool {
        !self.backlog.is_empty() || self.reader.is_in_message()
    }
}
