//! The Redis protocol: commands in, replies out.

use std::mem;

use eddyline::codec::Lines;
use eddyline::{Decoder, Encoder, Error, ErrorKind, Frame, Input, Result, Sink};

const MAX_ARGUMENTS: usize = 1024 * 1024;
const MAX_DIGITS: usize = 20;
const MAX_COMMAND_LEN: usize = 32 * 1024 * 1024;

pub enum Reply {
    Status(&'static str),
    /// One line of text.
    Error(String),
    Integer(i64),
    Bulk(Option<Frame>),
    Array(Vec<Frame>),
}

/// Consumes a command piece by piece, so that a slow one is parsed once and reserves nothing.
#[derive(Default)]
pub struct Resp {
    lines: Lines,
    arguments: Vec<Frame>,
    arguments_to_come: usize,
    /// The length of the argument whose header has been read.
    next_len: Option<usize>,
    command_len: usize,
}

impl Decoder for Resp {
    /// Never empty.
    type Item = Vec<Frame>;

    fn decode(&mut self, input: &mut Input) -> Result<Option<Vec<Frame>>> {
        if let Some(len) = self.next_len {
            return self.argument(input, len);
        }
        let Some(line) =
            self.lines.decode(input).map_err(|_| Error::protocol("too big inline request"))?
        else {
            return Ok(None);
        };
        match (&line[..], self.arguments_to_come) {
            ([b'*', b'-', ..], 0) => {}
            ([b'*', digits @ ..], 0) => {
                self.arguments_to_come = number(digits, MAX_ARGUMENTS)
                    .ok_or_else(|| Error::protocol("invalid multibulk length"))?;
                self.command_len = 0;
            }
            (_, 0) => return Ok(Some(words(&line)).filter(|words| !words.is_empty())),
            ([b'$', digits @ ..], _) => {
                self.command_len += line.len();
                let len = number(digits, MAX_COMMAND_LEN.saturating_sub(self.command_len))
                    .ok_or_else(|| Error::protocol("invalid bulk length"))?;
                self.next_len = Some(len);
                self.command_len += len;
            }
            _ => return Err(Error::protocol("expected '$'")),
        }
        Ok(None)
    }

    fn finish(&mut self, rest: &mut Input) -> Result<Option<Vec<Frame>>> {
        if rest.is_empty() && self.arguments_to_come == 0 {
            Ok(None)
        } else {
            Err(ErrorKind::Truncated.into())
        }
    }
}

impl Resp {
    fn argument(&mut self, input: &mut Input, len: usize) -> Result<Option<Vec<Frame>>> {
        match input.get(len..len + 2) {
            None => {
                input.need(len + 2);
                return Ok(None);
            }
            Some(b"\r\n") => self.arguments.push(input.split_to(len)),
            Some(_) => return Err(Error::protocol("expected CRLF after a bulk string")),
        }
        input.advance(2);
        self.next_len = None;
        self.arguments_to_come -= 1;
        Ok((self.arguments_to_come == 0).then(|| mem::take(&mut self.arguments)))
    }
}

fn number(digits: &[u8], max: usize) -> Option<usize> {
    str::from_utf8(digits)
        .ok()
        .filter(|text| text.len() <= MAX_DIGITS)?
        .parse()
        .ok()
        .filter(|&number| number <= max)
}

/// An inline command, as typed into `nc`. Quotes have no meaning.
fn words(line: &[u8]) -> Vec<Frame> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
        .map(Frame::copy_from_slice)
        .collect()
}

impl Encoder for Resp {
    type Item = Reply;

    fn encode(&mut self, reply: Reply, sink: &mut Sink<'_>) -> Result<()> {
        match reply {
            Reply::Status(text) => write!(sink, "+{text}\r\n"),
            Reply::Error(text) => write!(sink, "-ERR {text}\r\n"),
            Reply::Integer(number) => write!(sink, ":{number}\r\n"),
            Reply::Bulk(None) => sink.put_slice(b"$-1\r\n"),
            Reply::Bulk(Some(bytes)) => put_bulk(bytes, sink),
            Reply::Array(items) => {
                write!(sink, "*{}\r\n", items.len());
                items.into_iter().for_each(|item| put_bulk(item, sink));
            }
        }
        Ok(())
    }
}

fn put_bulk(bytes: Frame, sink: &mut Sink<'_>) {
    write!(sink, "${}\r\n", bytes.len());
    sink.put(bytes);
    sink.put_slice(b"\r\n");
}
