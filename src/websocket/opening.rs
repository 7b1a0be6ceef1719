//! A client's state until the server has answered its handshake.

use super::frame::Opcode;
use super::handshake;
use crate::http::head::{self, HeadReader};
use crate::http::{Request, Response, StatusCode};
use crate::{Backlog, Frame, Result, Sink};

/// Each waiting message counts this much beside its payload.
const OVERHEAD: usize = 96;

#[derive(Debug)]
pub(super) struct Opening {
    request: Request,
    heads: HeadReader,
    /// No frame may be sent before the answer has come.
    pub waiting: Vec<(Opcode, Frame)>,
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

    pub(super) fn is_sent(&self) -> bool {
        self.is_sent
    }

    pub(super) fn put_request(&mut self, sink: &mut Sink<'_>) {
        self.is_sent = true;
        head::put_bodiless_request(&self.request, sink);
    }

    /// Returns how many bytes wait now.
    pub(super) fn keep(&mut self, opcode: Opcode, payload: Frame) -> usize {
        self.waiting_bytes += payload.len() + OVERHEAD;
        self.waiting.push((opcode, payload));
        self.waiting_bytes
    }

    /// The server's final response, once it has come.
    pub(super) fn response(&mut self, backlog: &mut Backlog) -> Result<Option<Response>> {
        while let Some((response, _)) = backlog.decode(|input| self.heads.response(input))? {
            let status = response.status();
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Some(response));
            }
        }
        Ok(None)
    }

    pub(super) fn verify(&self, response: &Response) -> Result<()> {
        handshake::verify(&self.request, response)
    }
}
