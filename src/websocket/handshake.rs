//! The HTTP messages that open a connection (RFC 6455, section 4).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};

use crate::http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS,
    SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, TRANSFER_ENCODING, UPGRADE,
};
use crate::http::{Headers, Method, Outbound, Request, Response, StatusCode, Version};
use crate::{Error, Result};

const GUID: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const VERSION: &str = "13";
const KEY_LEN: usize = 16;
const VALID: &str = "these fields are fixed text or base64";

/// The 101 response to a client's handshake. Add a subprotocol to it if you like, write it, and
/// replace the HTTP codec by [`WebSocket::server`](super::WebSocket::server).
///
/// It does not look at `Origin`, which a server that trusts cookies has to check first.
///
/// # Errors
/// The response to write in its place, 426 or 400, if `request` is no valid handshake.
pub fn accept(request: &Request) -> Result<Response, Outbound<Response>> {
    let headers = request.headers();
    if !is_upgrade(headers) || headers.get(SEC_WEBSOCKET_VERSION) != Some(VERSION.as_bytes()) {
        let response =
            upgrading(StatusCode::UPGRADE_REQUIRED).header(SEC_WEBSOCKET_VERSION, VERSION);
        return Err(refusal(response.expect(VALID), "this needs a WebSocket of version 13\n"));
    }
    let bad_request = |why| refusal(Response::new(StatusCode::BAD_REQUEST), why);
    let has_body = headers.get(TRANSFER_ENCODING).is_some()
        || headers.get(CONTENT_LENGTH).is_some_and(|len| len != b"0");
    if request.method() != Method::GET || request.version() != Version::HTTP_11 || has_body {
        return Err(bad_request("a handshake is a GET in HTTP/1.1, with no body\n"));
    }
    let key = match Vec::from_iter(headers.get_all(SEC_WEBSOCKET_KEY))[..] {
        [key] if STANDARD.decode(key).is_ok_and(|bytes| bytes.len() == KEY_LEN) => key,
        _ => return Err(bad_request("Sec-WebSocket-Key is not 16 bytes in base64\n")),
    };
    let response = upgrading(StatusCode::SWITCHING_PROTOCOLS);
    Ok(response.header(SEC_WEBSOCKET_ACCEPT, proof(key)).expect(VALID))
}

/// Turns a GET into a handshake.
pub(super) fn offer(request: &mut Request) {
    let (headers, key) = (request.headers_mut(), STANDARD.encode(rand::random::<[u8; KEY_LEN]>()));
    for (name, value) in [
        (CONNECTION, "upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_VERSION, VERSION),
        (SEC_WEBSOCKET_KEY, &key),
    ] {
        headers.remove(&name);
        headers.append(name, value).expect(VALID);
    }
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
}

/// Checks the server's answer to what [`offer`] made.
pub(super) fn verify(request: &Request, response: &Response) -> Result<()> {
    let (offered, answer, status) = (request.headers(), response.headers(), response.status());
    if status != StatusCode::SWITCHING_PROTOCOLS {
        return Err(Error::protocol(format!("the WebSocket handshake was answered by {status}")));
    }
    let expected = offered.get(SEC_WEBSOCKET_KEY).map(proof);
    let is_offered = |protocol| offered.has_token(SEC_WEBSOCKET_PROTOCOL, protocol);
    Err(Error::protocol(if !is_upgrade(answer) {
        "the server switched to another protocol than WebSocket"
    } else if answer.get(SEC_WEBSOCKET_ACCEPT) != expected.as_ref().map(String::as_bytes) {
        "Sec-WebSocket-Accept does not match the key"
    } else if answer.get(SEC_WEBSOCKET_EXTENSIONS).is_some() {
        "the server chose an extension, and none was offered"
    } else if !answer.get_all(SEC_WEBSOCKET_PROTOCOL).all(is_offered) {
        "the server chose a subprotocol that was not offered"
    } else {
        return Ok(());
    }))
}

fn is_upgrade(headers: &Headers) -> bool {
    headers.has_token(CONNECTION, "upgrade") && headers.has_token(UPGRADE, "websocket")
}

fn upgrading(status: StatusCode) -> Response {
    let response = Response::new(status).header(CONNECTION, "upgrade");
    response.and_then(|response| response.header(UPGRADE, "websocket")).expect(VALID)
}

fn refusal(response: Response, why: &'static str) -> Outbound<Response> {
    response.header(CONTENT_TYPE, "text/plain").expect(VALID).body(why)
}

fn proof(key: &[u8]) -> String {
    STANDARD.encode(Sha1::new().chain_update(key).chain_update(GUID).finalize())
}
