//! The generator's end of an HTTP connection. Servers differ in their heads, so those are checked
//! here, and only the bodies are compared with the script.

use std::mem;

use anyhow::{Result, ensure};

use super::head::{self, Head};
use super::stream::Check;
use super::{Traffic, Wire};

/// With the fields that TechEmpower's plaintext test sends.
pub fn get(path: &str) -> Vec<u8> {
    let accept =
        "text/plain,text/html;q=0.9,application/xhtml+xml;q=0.9,application/xml;q=0.8,*/*;q=0.7";
    let fields = format!("Host: localhost\r\nAccept: {accept}\r\nConnection: keep-alive\r\n");
    format!("GET {path} HTTP/1.1\r\n{fields}\r\n").into()
}

/// The responses on one connection, whose bodies all have the same length.
pub struct Responses {
    traffic: Traffic,
    /// The last head that passed. The next is the same until the date changes, and so is compared
    /// with this one and not parsed.
    approved: Option<Vec<u8>>,
    partial_head: Vec<u8>,
    /// In bytes. Zero while a head is awaited.
    body_left: usize,
}

impl Responses {
    pub fn new(traffic: Traffic) -> Self {
        Self { traffic, approved: None, partial_head: Vec::new(), body_left: 0 }
    }

    /// Checks the heads in `input`, and shows `check` the bodies.
    pub fn receive(&mut self, mut input: &[u8], mut check: impl Check) -> Result<()> {
        while !input.is_empty() {
            if self.body_left > 0 {
                let (body, rest) = input.split_at(self.body_left.min(input.len()));
                check(body)?;
                (input, self.body_left) = (rest, self.body_left - body.len());
            } else if self.skip_approved_head(&mut input) || self.take_new_head(&mut input)? {
                self.body_left = self.traffic.smallest;
            }
        }
        Ok(())
    }

    fn skip_approved_head(&self, input: &mut &[u8]) -> bool {
        let approved = self.approved.as_deref().filter(|_| self.partial_head.is_empty());
        approved.and_then(|head| input.strip_prefix(head)).map(|rest| *input = rest).is_some()
    }

    /// Returns whether the head is complete.
    fn take_new_head(&mut self, input: &mut &[u8]) -> Result<bool> {
        let complete = head::gather(&mut self.partial_head, input)?;
        if complete {
            self.approve(&Head::parse(&self.partial_head, 200)?)?;
            self.approved = Some(mem::take(&mut self.partial_head));
        }
        Ok(complete)
    }

    fn approve(&self, head: &Head) -> Result<()> {
        ensure!(!head.has("Transfer-Encoding"), "a response has a Transfer-Encoding");
        head.require("Content-Length", |len| len == self.traffic.smallest.to_string())?;
        head.require("Date", |date| httpdate::parse_http_date(date).is_ok())?;
        if self.traffic.wire == Wire::Plaintext {
            head.require("Content-Type", |value| {
                let media_type = value.split_once(';').map_or(value, |(first, _)| first);
                media_type.trim_end().eq_ignore_ascii_case("text/plain")
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::traffic;

    const RESPONSE: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\
        Date: Sun, 06 Nov 1994 08:49:37 GMT\r\n\r\nHello";

    fn bodies<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Result<String> {
        let mut responses = Responses::new(traffic(Wire::Plaintext, 5, 1, 1));
        let mut bodies = String::new();
        for read in reads {
            responses.receive(read, |body: &[u8]| {
                bodies += str::from_utf8(body)?;
                Ok(())
            })?;
        }
        Ok(bodies)
    }

    #[test]
    fn any_valid_heads_pass_however_they_are_split() {
        let later = RESPONSE.replace(":37", ":38").replace("Hello", "HTTP/");
        let other = "HTTP/1.1 200 \r\ndate:Sun Nov  6 08:49:37 1994\r\nServer: other\r\n\
            CONTENT-LENGTH:  5 \r\ncontent-type: Text/Plain; charset=utf-8\r\n\r\n\r\n\r\n!";
        let all = [RESPONSE, RESPONSE, &later, other, RESPONSE].concat().into_bytes();
        let expected = "HelloHelloHTTP/\r\n\r\n!Hello";
        for position in 1..=all.len() {
            assert_eq!(bodies([&all[..position], &all[position..]]).unwrap(), expected);
            assert_eq!(bodies(all.chunks(position)).unwrap(), expected);
        }
    }

    #[test]
    fn a_wrong_head_is_caught_even_after_a_right_one() {
        let endless = "a".repeat(5000);
        for (right, wrong, complaint) in [
            ("200 OK", "404 Not Found", "a response has the status 404"),
            ("HTTP/1.1", "HTTP/1.0", "a response is malformed"),
            ("HTTP/1.1", "\r\nHTTP/1.1", "a response is malformed"),
            ("HTTP/1.1", "!HTTP/1.1", "a response is malformed"),
            ("GMT", "GMT\n\nsurplus", "a response is malformed"),
            ("Length: 5", "Length: 6", "a response has Content-Length: 6"),
            ("GMT", "GMT\r\ncontent-length: 5", "a response repeats Content-Length"),
            ("GMT", "GMT\r\nTransfer-Encoding: chunked", "a response has a Transfer-Encoding"),
            ("plain", "plainer", "a response has Content-Type: text/plainer"),
            ("Date", "Expires", "a response has no Date"),
            ("Sun, 06 Nov 1994 ", "", "a response has Date: 08:49:37 GMT"),
            ("OK", &endless, "a response's head is too long"),
        ] {
            let all = RESPONSE.to_owned() + &RESPONSE.replace(right, wrong);
            for size in [1, all.len()] {
                assert_eq!(bodies(all.as_bytes().chunks(size)).unwrap_err().to_string(), complaint);
            }
        }
    }

    #[test]
    fn a_right_head_does_not_hide_stray_bytes_before_it() {
        bodies([RESPONSE, "!", RESPONSE].map(str::as_bytes)).unwrap_err();
    }
}
