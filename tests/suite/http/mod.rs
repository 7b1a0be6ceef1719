//! HTTP. The peer speaks in literal bytes, with `|` for CRLF.

mod client;
#[cfg(feature = "websocket")]
mod examples;
mod messages;
mod requests;
mod responses;

use eddyline::http::{Headers, Inbound, Outbound, Request, Response, ServerCodec, StatusCode};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Context, Result};

use crate::support::*;

type Serving = Probe<Inbound<Request>, Outbound<Response>>;

const GET: &str = "GET / HTTP/1.1|Host: a||";

pub fn wire(text: &str) -> String {
    text.replace('|', "\r\n")
}

/// The reverse of `wire`, without any `Date`.
pub fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    Vec::from_iter(text.split("\r\n").filter(|line| !line.starts_with("date: "))).join("|")
}

fn status(code: u16) -> Response {
    Response::new(StatusCode::from_u16(code).unwrap())
}

fn trailer() -> Headers {
    let mut trailers = Headers::new();
    trailers.append("Sum", "7").unwrap();
    trailers
}

struct Served {
    test: TestLoop,
    peer: TestPeer<Outbound<Response>>,
    log: Log,
}

impl Served {
    fn new(codec: ServerCodec, script: impl FnOnce(Serving) -> Serving) -> Self {
        let (test, log) = (TestLoop::new(), Log::default());
        let peer = test.open(|p| p.stage(codec).handler(script(log.probe())));
        Self { test, peer, log }
    }

    /// One whose handler answers nothing, so that the test can.
    fn by_hand() -> Self {
        Self::new(ServerCodec::new(), |probe| probe)
    }

    /// One that answers as soon as it has a head.
    fn at_head(
        respond: impl Fn(&mut Context<'_, Serving>, Request) -> Result<()> + 'static,
    ) -> Self {
        Self::new(ServerCodec::new(), |probe| {
            probe.on_read(move |cx, part| match part {
                Inbound::Head(request) => respond(cx, request),
                _ => Ok(()),
            })
        })
    }

    /// One that answers at the end of each request, with its target, body and trailers.
    fn repeating(codec: ServerCodec) -> Self {
        let mut seen = String::new();
        Self::new(codec, |probe| {
            probe.on_read(move |cx, part| {
                match part {
                    Inbound::Head(request) => seen = request.target().to_owned(),
                    Inbound::Body(bytes) => seen += &String::from_utf8_lossy(&bytes),
                    Inbound::End(trailers) if trailers.is_empty() => {
                        cx.write(status(200).body(seen.clone()))?;
                    }
                    Inbound::End(trailers) => {
                        cx.write(status(200).body(format!("{seen}{trailers:?}")))?;
                    }
                }
                Ok(())
            })
        })
    }

    /// Sends `text`, and returns what comes back.
    fn ask(&self, text: &str) -> String {
        self.peer.send(wire(text));
        self.output()
    }

    fn write(&self, part: impl Into<Outbound<Response>>) -> String {
        self.peer.channel().write(part.into()).unwrap();
        self.output()
    }

    fn output(&self) -> String {
        self.test.run();
        shown(&self.peer.receive())
    }
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK|content-length: {}||{body}", body.len())
}
