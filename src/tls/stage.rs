//! TLS as a stage: when the handshake, the input and the output start and end.

use std::io;
use std::time::Duration;

use super::Session;
use super::records::{Decrypted, Records};
use crate::{
    Closed, Completion, Error, ErrorKind, Event, Frame, Payload, Promise, Result, Stage,
    StageContext, WriteContext,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Encrypts one channel. An [`Acceptor`](super::Acceptor) or a [`Connector`](super::Connector)
/// makes it.
///
/// What is written before the handshake ends waits, and is sent only to a peer that has passed it.
#[derive(Debug)]
#[must_use]
pub struct Tls {
    /// Or why there can be no connection.
    records: Result<Records>,
    phase: Phase,
    /// After close_notify, not even an alert may follow.
    output_ended: bool,
    timeout: Duration,
    waiters: Vec<Promise<Session>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Connecting,
    Handshaking,
    Established,
    /// The input is over, and those above have yet to be told.
    InputEnding,
    InputEnded,
    Failed,
}

impl Tls {
    pub(super) fn new(connection: Result<rustls::Connection>) -> Self {
        Self {
            records: connection.map(Records::new),
            phase: Phase::Connecting,
            output_ended: false,
            timeout: HANDSHAKE_TIMEOUT,
            waiters: Vec::new(),
        }
    }

    /// Fails a handshake that takes longer, counted from when the channel has connected.
    /// Default: 10 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Completes when the handshake has succeeded, or with the reason why it has not.
    pub fn established(&mut self) -> Completion<Session> {
        let (promise, completion) = Promise::new();
        self.waiters.push(promise);
        completion
    }

    fn records(&mut self) -> Result<&mut Records> {
        self.records.as_mut().map_err(|error| error.clone())
    }

    fn start(&mut self, cx: &mut impl WriteContext<Self>) {
        if self.phase != Phase::Connecting || !cx.is_connected() {
            return;
        }
        self.phase = Phase::Handshaking;
        cx.request_drain();
        let after = self.timeout;
        // It is left to lapse: a channel's timers die with it.
        cx.schedule(after, move |this, cx| {
            if this.phase == Phase::Handshaking {
                this.fail(
                    cx,
                    ErrorKind::TimedOut { waiting_for: "the TLS handshake", after }.into(),
                );
            }
            Ok(())
        });
    }

    /// The handshake goes on whatever holds the channel, since writes and a close wait for it.
    #[inline(always)]
    fn pass_up(&mut self, cx: &mut impl StageContext<Self>) {
        while self.phase == Phase::Handshaking
            || self.phase == Phase::Established && (!cx.is_held() || cx.is_input_required())
        {
            match self.records().and_then(Records::decrypt) {
                Ok(Some(Decrypted::Plaintext(bytes))) => cx.fire_read(self, bytes),
                Ok(Some(Decrypted::Established(session))) => self.establish(cx, session),
                Ok(Some(Decrypted::CloseNotify)) => self.input_is_over(cx),
                Ok(None) => break,
                Err(error) => self.fail(cx, error),
            }
        }
        if self.records.as_ref().is_ok_and(Records::has_output) {
            cx.request_drain();
        }
    }

    fn establish(&mut self, cx: &mut impl StageContext<Self>, session: Session) {
        cx.set_attribute(session.clone());
        self.end_handshake(cx, &Ok(session.clone()));
        cx.fire(self, Event::User(Box::new(session)));
    }

    fn end_handshake(&mut self, cx: &mut impl WriteContext<Self>, outcome: &Result<Session>) {
        self.phase = if outcome.is_ok() { Phase::Established } else { Phase::Failed };
        cx.require_input(false);
        cx.request_drain();
        self.waiters.drain(..).for_each(|waiter| waiter.complete(outcome.clone()));
    }

    /// No error of TLS's can be survived, whatever the handler says.
    fn fail(&mut self, cx: &mut impl StageContext<Self>, error: Error) {
        self.end_handshake(cx, &Err(error.clone()));
        cx.fire(self, Event::Error(error.clone()));
        cx.close_with(error);
    }

    /// An error that waits behind input, which the channel is not taking, cannot wait for output.
    fn admit_failure(&mut self, cx: &mut impl WriteContext<Self>) {
        if let Ok(Records { failure: Some(error), .. }) = &self.records {
            self.phase = Phase::Failed;
            cx.close_with(error.clone());
        }
    }

    fn input_is_over(&mut self, cx: &mut impl StageContext<Self>) {
        match self.phase {
            Phase::Handshaking => {
                let why = "the peer closed the connection during the TLS handshake";
                self.fail(cx, io::Error::new(io::ErrorKind::ConnectionAborted, why).into());
            }
            Phase::Established => self.phase = Phase::InputEnding,
            _ => {}
        }
    }

    /// The stages above take the end of input to mean that what they hold is all there is.
    fn announce_end_of_input(&mut self, cx: &mut impl StageContext<Self>) {
        if self.phase == Phase::InputEnding && (!cx.is_held() || cx.is_input_required()) {
            self.phase = Phase::InputEnded;
            cx.discard_input();
            cx.fire(self, Event::InputClosed);
        }
    }

    fn encrypt_spool(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        while self.records()?.encrypt(|| cx.take_spooled())? {
            self.send_records(cx)?;
        }
        Ok(())
    }

    fn send_records(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        match &mut self.records {
            Ok(records) if records.has_output() && !self.output_ended => {
                cx.encode(|sink| records.take_output(sink))
            }
            _ => Ok(()),
        }
    }
}

impl Stage for Tls {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    const TAKES_EARLIER_INPUT: bool = false;
    const SPOOLS_OUTPUT: bool = true;

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        if let Err(error) = self.records() {
            self.end_handshake(cx, &Err(error.clone()));
            cx.close_with(error);
            return Ok(());
        }
        cx.require_input(true);
        self.start(cx);
        Ok(())
    }

    #[inline(always)]
    fn read(&mut self, cx: &mut impl StageContext<Self>, ciphertext: Frame) -> Result<()> {
        if matches!(self.phase, Phase::Handshaking | Phase::Established) {
            self.records()?.push(ciphertext);
            self.pass_up(cx);
        }
        Ok(())
    }

    fn resume(&mut self, cx: &mut impl StageContext<Self>) -> Result<()> {
        self.pass_up(cx);
        if self.phase == Phase::InputEnding && !cx.is_held() {
            // After the `ReadComplete` that may follow this resume.
            cx.schedule(Duration::ZERO, |this, cx| {
                this.announce_end_of_input(cx);
                Ok(())
            });
        }
        Ok(())
    }

    fn has_unread(&self) -> bool {
        self.phase == Phase::Established && self.records.as_ref().is_ok_and(Records::has_unread)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        match event {
            Event::Active => {
                self.start(cx);
                cx.fire(self, event);
            }
            Event::ReadComplete => {
                cx.fire(self, event);
                self.announce_end_of_input(cx);
            }
            Event::InputClosed => {
                if self.phase == Phase::Established {
                    cx.fire(self, Event::Error(ErrorKind::NoCloseNotify.into()));
                }
                self.input_is_over(cx);
                self.announce_end_of_input(cx);
            }
            _ => cx.fire(self, event),
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, plaintext: Payload) -> Result<()> {
        cx.spool(plaintext)
    }

    fn flush(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        if cx.spooled_bytes() > 0 || !cx.is_open() {
            self.admit_failure(cx);
        }
        match self.phase {
            Phase::Connecting => return Ok(()),
            Phase::Handshaking => {}
            Phase::Failed => cx.discard_spooled(),
            Phase::Established | Phase::InputEnding | Phase::InputEnded => {
                self.encrypt_spool(cx).inspect_err(|error| cx.abort_with(error.clone()))?;
            }
        }
        self.send_records(cx)
    }

    fn close(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        match self.phase {
            Phase::Connecting | Phase::Handshaking => {
                self.end_handshake(cx, &Err(ErrorKind::Closed.into()));
            }
            // close_notify would tell the peer that it has had everything.
            phase if phase == Phase::Failed || cx.is_resetting() => {}
            _ => {
                cx.rest_is_optional();
                self.records()?.close_notify();
                self.send_records(cx)?;
            }
        }
        self.output_ended = true;
        Ok(())
    }

    fn inactive(&mut self, cx: &mut impl WriteContext<Self>, closed: &Closed) {
        let error = closed.error.clone().unwrap_or_else(|| ErrorKind::Closed.into());
        self.end_handshake(cx, &Err(error));
    }
}
