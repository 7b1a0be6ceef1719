//! `http ADDR DIR`: serves the files in `DIR`. `POST /echo` returns the body, `GET /plaintext`
//! answers `Hello, World!`, and `/ws` is a WebSocket echo. SIGTERM shuts it down gracefully.

mod files;

use std::sync::Arc;
use std::time::Duration;

use eddyline::http::header::{ALLOW, CONTENT_LENGTH, CONTENT_TYPE};
use eddyline::http::{Inbound, Method, Outbound, Request, Response, ServerCodec, StatusCode};
use eddyline::websocket::{self, Message, WebSocket};
use eddyline::{Context, Error, EventLoopGroup, Handler, Result, ServerBootstrap, StageKey};

use files::Folder;

/// Many clients read nothing until they have sent all of a body, so an echo has to run ahead.
const ECHO_AHEAD: u64 = 16 * 1024 * 1024;

struct Site {
    folder: Arc<Folder>,
    codec: StageKey<ServerCodec>,
    is_echoing: bool,
}

impl Site {
    fn route(&mut self, cx: &mut Context<'_, Self>, request: &Request) -> Result<()> {
        match (request.method(), request.path()) {
            (&Method::GET | &Method::HEAD, "/plaintext") => {
                let response = Response::new(StatusCode::OK).header(CONTENT_TYPE, "text/plain")?;
                cx.write(response.body("Hello, World!"))
            }
            (&Method::POST, "/echo") => self.start_echo(cx, request),
            (_, "/echo") => not_allowed(cx, "POST"),
            (_, "/ws") => self.upgrade(cx, request),
            (&Method::GET | &Method::HEAD, path) => {
                let (folder, path) = (Arc::clone(&self.folder), path.to_owned());
                cx.offload(move || folder.serve(&path), |_, cx, response| cx.write(response?))
            }
            _ => not_allowed(cx, "GET, HEAD"),
        }
    }

    fn start_echo(&mut self, cx: &mut Context<'_, Self>, request: &Request) -> Result<()> {
        let response = Response::new(StatusCode::OK);
        let mut response = response.header(CONTENT_TYPE, "application/octet-stream")?;
        if let Some(len) = request.headers().get(CONTENT_LENGTH) {
            response = response.header(CONTENT_LENGTH, len)?;
        }
        self.is_echoing = true;
        cx.write(Outbound::Head(response))
    }

    fn upgrade(&mut self, cx: &mut Context<'_, Self>, request: &Request) -> Result<()> {
        match websocket::accept(request) {
            Ok(response) => {
                cx.replace_from(self.codec, |p| p.stage(WebSocket::server()).handler(Echo));
                cx.write(response.into())
            }
            Err(refusal) => cx.write(refusal),
        }
    }
}

fn not_allowed(cx: &mut Context<'_, Site>, allowed: &str) -> Result<()> {
    cx.write(Response::new(StatusCode::METHOD_NOT_ALLOWED).header(ALLOW, allowed)?.into())
}

impl Handler for Site {
    type In = Inbound<Request>;
    type Out = Outbound<Response>;

    fn read(&mut self, cx: &mut Context<'_, Self>, part: Inbound<Request>) -> Result<()> {
        match part {
            Inbound::Head(request) => self.route(cx, &request),
            Inbound::Body(bytes) if self.is_echoing => {
                let is_far_ahead = cx.pending_bytes() > ECHO_AHEAD;
                cx.set_back_pressure(is_far_ahead);
                cx.write(Outbound::Body(bytes.into()))
            }
            Inbound::End(trailers) if self.is_echoing => {
                self.is_echoing = false;
                cx.set_back_pressure(true);
                cx.write(Outbound::End(trailers))
            }
            Inbound::Body(_) | Inbound::End(_) => Ok(()),
        }
    }
}

struct Echo;

impl Handler for Echo {
    type In = Message;
    type Out = Message;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: Message) -> Result<()> {
        match message {
            Message::Text(_) | Message::Binary(_) => cx.write(message),
            Message::Ping(_) | Message::Pong(_) | Message::Close(_) => Ok(()),
        }
    }
}

fn main() -> Result<()> {
    let [address, folder] = &Vec::from_iter(std::env::args_os().skip(1))[..] else {
        return Err(Error::other("usage: http ADDR DIR"));
    };
    let (folder, group) = (Arc::new(Folder::open(folder.as_ref())?), EventLoopGroup::new()?);
    let server = ServerBootstrap::new(&group)
        .pipeline(move |p| {
            let p = p.stage(ServerCodec::new());
            let site = Site { folder: Arc::clone(&folder), codec: p.key(), is_echoing: false };
            p.handler(site)
        })
        .bind(&*address.to_string_lossy())?;
    group.shutdown_on_signal(Duration::from_secs(15))?;
    println!("listening on {}", server.local_addr());
    group.terminated().wait()
}
