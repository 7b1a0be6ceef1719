//! `/plaintext` on ntex's HTTP/1 service, without its web framework.

mod server;

use std::io;

use anyhow::Result;
use compare::{PLAINTEXT, PLAINTEXT_PATH};
use ntex::http::header::{CONTENT_TYPE, HeaderValue};
use ntex::http::{HttpService, HttpServiceConfig, KeepAlive, Request, Response, StatusCode};
use ntex::time::Seconds;
use ntex::util::Bytes;

const TEXT: HeaderValue = HeaderValue::from_static("text/plain");

fn main() -> Result<()> {
    let without_timers = HttpServiceConfig::new()
        .set_keepalive(KeepAlive::Os)
        .set_client_timeout(Seconds::ZERO)
        .set_write_timeout(Seconds::ZERO);
    server::run(server::configuration().add(without_timers).into(), || HttpService::h1(respond))
}

async fn respond(request: Request) -> io::Result<Response> {
    if request.path() != PLAINTEXT_PATH {
        return Ok(Response::new(StatusCode::NOT_FOUND));
    }
    let mut response = Response::with_body(StatusCode::OK, Bytes::from_static(PLAINTEXT).into());
    response.headers_mut().insert(CONTENT_TYPE, TEXT);
    Ok(response)
}
