//! The generator's end of a WebSocket connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};

use super::head::{self, Head};

/// The example in RFC 6455, section 1.3, so that the generator needs no SHA-1.
const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
const ACCEPT: &str = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";
const FINAL_BINARY: u8 = 0x82;
const MASKED: u8 = 0x80;
/// In bytes: the longest payload whose length fits a frame's second byte.
const LONGEST: usize = 125;

/// Blocks until the server has agreed, since a client may send no frame before that.
pub fn upgrade(stream: TcpStream) -> Result<TcpStream> {
    let request = format!(
        "GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {KEY}\r\n\r\n"
    );
    stream.set_nonblocking(false)?;
    (&stream).write_all(request.as_bytes())?;
    await_agreement(&stream)?;
    stream.set_nonblocking(true)?;
    Ok(stream)
}

/// Reads a byte at a time, to leave whatever follows the head for the check of the replies.
fn await_agreement(mut server: impl Read) -> Result<()> {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    loop {
        server.read_exact(&mut byte).context("the upgrade was not answered")?;
        if head::gather(&mut bytes, &mut &byte[..])? {
            break;
        }
    }
    let head = Head::parse(&bytes, 101)?;
    head.require("Upgrade", |protocol| protocol.eq_ignore_ascii_case("websocket"))?;
    head.require("Connection", |options| {
        options.split(',').any(|option| option.trim().eq_ignore_ascii_case("upgrade"))
    })?;
    head.require("Sec-WebSocket-Accept", |accept| accept == ACCEPT)
}

/// A whole binary message. A client's has a `mask`, and a server's has none.
pub fn frame(payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    assert!(payload.len() <= LONGEST, "only short frames are implemented");
    let mut frame = vec![FINAL_BINARY, payload.len() as u8 | mask.map_or(0, |_| MASKED)];
    frame.extend(mask.iter().flatten());
    let keys = mask.unwrap_or_default().into_iter().cycle();
    frame.extend(payload.iter().zip(keys).map(|(byte, key)| byte ^ key));
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    const AGREEMENT: &str = "HTTP/1.1 101 Switching Protocols\r\nconnection: keep-alive, Upgrade\r\n\
        Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nUPGRADE: WebSocket\r\n\r\n";

    /// RFC 6455, section 5.7, has these as text.
    #[test]
    fn frames_match_the_examples_of_the_standard() {
        assert_eq!(frame(b"Hello", None), b"\x82\x05Hello");
        let masked = frame(b"Hello", Some([0x37, 0xfa, 0x21, 0x3d]));
        assert_eq!(masked, b"\x82\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    }

    #[test]
    fn what_follows_an_agreement_is_left_unread() {
        let all = AGREEMENT.to_owned() + "surplus";
        let mut unread = all.as_bytes();
        await_agreement(&mut unread).unwrap();
        assert_eq!(unread, b"surplus");
    }

    #[test]
    fn anything_but_an_agreement_is_caught() {
        for (right, wrong, complaint) in [
            ("101", "200", "a response has the status 200"),
            (ACCEPT, "wrong", "a response has Sec-WebSocket-Accept: wrong"),
            (", Upgrade", "", "a response has Connection: keep-alive"),
            ("UPGRADE", "Server", "a response has no Upgrade"),
            ("\r\n\r\n", "\r\n", "the upgrade was not answered"),
        ] {
            let outcome = await_agreement(AGREEMENT.replace(right, wrong).as_bytes());
            assert_eq!(outcome.unwrap_err().to_string(), complaint);
        }
    }
}
