//! How long the server waits for its client. One timer serves all three limits.

use std::time::Duration;

use super::{Reply, ServerCodec};
use crate::http::StatusCode;
use crate::{ChannelState, ErrorKind, StageContext, TimerId, WriteContext};

#[derive(Debug)]
pub(super) struct Deadline {
    pub idle: Duration,
    pub head: Duration,
    pub body: Duration,
    /// What the timer was set for, unless that has come since.
    timed: Option<Awaited>,
    timer: Option<TimerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Request,
    Head,
    Body,
}

impl Default for Deadline {
    fn default() -> Self {
        let [idle, head, body] = [75, 30, 60].map(Duration::from_secs);
        Self { idle, head, body, timed: None, timer: None }
    }
}

impl Deadline {
    #[inline]
    pub(super) fn restart(&mut self) {
        self.timed = None;
    }

    fn limit(&self, awaited: Awaited) -> Duration {
        match awaited {
            Awaited::Request => self.idle,
            Awaited::Head => self.head,
            Awaited::Body => self.body,
        }
    }
}

impl ServerCodec {
    /// Nothing, while the delay is this side's own.
    fn awaited(&self, channel: &ChannelState) -> Option<Awaited> {
        match (&self.body, self.reply) {
            _ if !channel.is_reading() => None,
            (Some(_), _) => Some(Awaited::Body),
            (None, Reply::Done) if self.backlog.is_empty() => Some(Awaited::Request),
            (None, Reply::Done) => Some(Awaited::Head),
            (None, _) => None,
        }
    }

    /// Starts the clock, if something new is awaited.
    pub(super) fn watch(&mut self, cx: &mut impl WriteContext<Self>) {
        let awaited = self.awaited(cx);
        if awaited == self.deadline.timed {
            return;
        }
        self.deadline.timed = awaited;
        let Some(limit) = awaited.map(|awaited| self.deadline.limit(awaited)) else { return };
        if !self.deadline.timer.is_some_and(|timer| cx.reset_timer(timer, limit)) {
            self.deadline.timer = Some(cx.schedule(limit, |this, cx| {
                this.time_out(cx);
                Ok(())
            }));
        }
    }

    fn time_out(&mut self, cx: &mut impl StageContext<Self>) {
        let timed = self.deadline.timed.take();
        let Some(awaited) = self.awaited(cx).filter(|&awaited| timed == Some(awaited)) else {
            return self.watch(cx);
        };
        let waiting_for = match awaited {
            Awaited::Request => return cx.close(),
            Awaited::Head => "the rest of a request's head",
            Awaited::Body => "more of a request's body",
        };
        let error = ErrorKind::TimedOut { waiting_for, after: self.deadline.limit(awaited) };
        self.refuse(cx, StatusCode::REQUEST_TIMEOUT, error.into());
    }
}
