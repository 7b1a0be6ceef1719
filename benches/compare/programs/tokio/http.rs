//! `/plaintext` on hyper.

use std::convert::Infallible;

use anyhow::Result;
use compare::{PLAINTEXT, PLAINTEXT_PATH};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

static TEXT: HeaderValue = HeaderValue::from_static("text/plain");

pub async fn plaintext(stream: TcpStream, pipeline_flush: bool) -> Result<()> {
    let mut builder = http1::Builder::new();
    builder.pipeline_flush(pipeline_flush).header_read_timeout(None);
    Ok(builder.serve_connection(TokioIo::new(stream), service_fn(respond)).await?)
}

async fn respond(request: Request<Incoming>) -> Result<Response<Full<&'static [u8]>>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() == PLAINTEXT_PATH {
        *response.body_mut() = Full::new(PLAINTEXT);
        response.headers_mut().insert(CONTENT_TYPE, TEXT.clone());
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}
