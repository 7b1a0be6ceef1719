//! Feeds rustls and empties it. It knows no channel.

use std::collections::VecDeque;
use std::io::{BufRead, IoSlice, Write};
use std::{error, fmt};

use rustls::{Connection, InvalidMessage};

use super::Session;
use crate::{Error, Frame, Result, Sink};

/// Four full records. Pieces are encrypted together, so that a header shares its body's record.
const BATCH: usize = 64 * 1024;

#[derive(Debug)]
pub(super) struct Records {
    connection: Connection,
    /// What rustls has not been given yet.
    unread: VecDeque<Frame>,
    is_established: bool,
    /// It ends both directions at once, though verified plain text may still wait to be taken.
    pub failure: Option<Error>,
}

pub(super) enum Decrypted {
    Established(Session),
    Plaintext(Frame),
    CloseNotify,
}

impl Records {
    pub(super) fn new(mut connection: Connection) -> Self {
        // It is emptied after each batch.
        connection.set_buffer_limit(None);
        Self { connection, unread: VecDeque::new(), is_established: false, failure: None }
    }

    pub(super) fn push(&mut self, ciphertext: Frame) {
        self.unread.push_back(ciphertext);
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
            || self.failure.is_some()
            || self.is_established && !self.connection.wants_read()
    }

    /// `None` asks for more input. rustls refuses input while it holds plain text, so it gets more
    /// only when it has nothing to give.
    pub(super) fn decrypt(&mut self) -> Result<Option<Decrypted>> {
        loop {
            if let Some(decrypted) = self.take_decrypted() {
                return Ok(Some(decrypted));
            }
            self.failure.clone().map_or(Ok(()), Err)?;
            let Some(ciphertext) = self.unread.front_mut() else { return Ok(None) };
            let count = self.connection.read_tls(&mut &ciphertext[..]).map_err(Error::protocol)?;
            ciphertext.advance(count);
            if ciphertext.is_empty() || count == 0 {
                self.unread.pop_front();
            }
            self.failure = self.connection.process_new_packets().err().map(failure);
        }
    }

    fn take_decrypted(&mut self) -> Option<Decrypted> {
        if !self.is_established
            && let Some(session) = Session::of(&self.connection)
        {
            self.is_established = true;
            return Some(Decrypted::Established(session));
        }
        let mut reader = self.connection.reader();
        let plaintext = Frame::copy_from_slice(reader.fill_buf().ok()?);
        reader.consume(plaintext.len());
        Some(if plaintext.is_empty() {
            Decrypted::CloseNotify
        } else {
            Decrypted::Plaintext(plaintext)
        })
    }

    /// Encrypts one batch of `plaintext`. Returns false if there was none.
    pub(super) fn encrypt(&mut self, mut plaintext: impl FnMut() -> Option<Frame>) -> Result<bool> {
        let Some(first) = plaintext() else { return Ok(false) };
        let mut len = first.len();
        let more = || (len < BATCH).then(&mut plaintext)?.inspect(|piece| len += piece.len());
        let rest = Vec::from_iter(std::iter::from_fn(more));
        let taken = if rest.is_empty() {
            self.connection.writer().write(&first)?
        } else {
            let slices = [&first].into_iter().chain(&rest).map(|piece| IoSlice::new(piece));
            self.connection.writer().write_vectored(&Vec::from_iter(slices))?
        };
        assert_eq!(taken, len, "rustls has no limit on its buffer");
        Ok(true)
    }

    pub(super) fn close_notify(&mut self) {
        self.connection.send_close_notify();
    }

    pub(super) fn has_output(&self) -> bool {
        self.connection.wants_write()
    }

    pub(super) fn take_output(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        while self.has_output() {
            self.connection.write_tls(sink)?;
        }
        Ok(())
    }
}

fn failure(error: rustls::Error) -> Error {
    Error::protocol(Failure(error))
}

#[derive(Debug)]
struct Failure(rustls::Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
                f.write_str("what it sent is not TLS")
            }
            ref error => write!(f, "TLS: {error}"),
        }
    }
}

impl error::Error for Failure {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.0)
    }
}
