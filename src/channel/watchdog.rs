//! Ends a channel whose peer has stopped taking its output, or does not answer its close.

use std::mem;
use std::time::{Duration, Instant};

use super::Connection;
use crate::error::{Error, ErrorKind};
use crate::event_loop::{LocalLoop, TimerId};
use crate::state::{Input, Output};

/// The kernel's send queue shrinks without telling anyone, so it is sampled. A timeout therefore
/// comes up to a quarter late, and never early.
const SAMPLES_PER_TIMEOUT: u32 = 4;
/// In a shutdown or after a timeout, a peer that has acknowledged everything and has been silent
/// for this long is not waited for: an idle or dead client may never answer the FIN.
const SILENCE_IN_A_HURRY: Duration = Duration::from_millis(100);
/// A last acknowledgement usually takes one round trip.
const FIRST_LOOK: Duration = Duration::from_millis(1);

pub(super) struct Watchdog {
    patience: Patience,
    timer: TimerId,
    delay: Duration,
    acknowledged: u64,
    progressed_at: Instant,
    heard_input: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Patience {
    timeout: Duration,
    /// The delay between samples starts at this, and doubles up to `interval`.
    first_delay: Duration,
    interval: Duration,
}

impl Watchdog {
    pub(super) fn note_input(&mut self) {
        self.heard_input = true;
    }

    pub(super) fn cancel(&self, local: &LocalLoop) {
        local.cancel_timer(self.timer);
    }
}

impl Connection {
    /// `None` while the channel is not waiting for its peer.
    fn patience(&self, local: &LocalLoop) -> Option<Patience> {
        let (state, options) = (&self.state, self.state.options());
        let timeout = match (state.input(), state.output()) {
            (Input::Discarding | Input::Ended, Output::Shut) => options.linger,
            // The last input of a connection whose write has failed may never end.
            (Input::Open, Output::Aborted) if state.is_reading() => options.linger,
            _ if !state.is_blocked() => return None,
            (Input::Discarding | Input::Ended, output) if output != Output::Open => options.linger,
            _ => options.write_timeout,
        };
        let longest =
            if self.lingers_in_a_hurry(local) { SILENCE_IN_A_HURRY } else { Duration::MAX };
        let interval = (timeout / SAMPLES_PER_TIMEOUT).min(longest);
        let first_delay = if state.awaits_acknowledgement() { FIRST_LOOK } else { interval };
        Some(Patience { timeout, first_delay, interval })
    }

    fn lingers_in_a_hurry(&self, local: &LocalLoop) -> bool {
        let error = self.state.close_error().map(Error::kind);
        let has_timed_out = matches!(error, Some(ErrorKind::TimedOut { .. }));
        self.state.output() == Output::Shut && (has_timed_out || local.is_shutting_down())
    }

    /// A watchdog that is no longer needed is left to lapse, since the need often comes right back.
    pub(super) fn watch_progress(&mut self, local: &LocalLoop) {
        let Some(patience) = self.patience(local) else { return };
        if self.watchdog.as_ref().is_some_and(|watchdog| watchdog.patience == patience) {
            return;
        }
        let watchdog = Watchdog {
            patience,
            timer: self.sample_after(local, patience.first_delay),
            delay: patience.first_delay,
            acknowledged: self.state.bytes_acknowledged(),
            progressed_at: local.now(),
            heard_input: false,
        };
        if let Some(old) = self.watchdog.replace(Box::new(watchdog)) {
            old.cancel(local);
        }
    }

    fn sample_after(&self, local: &LocalLoop, interval: Duration) -> TimerId {
        let key = self.state.key();
        local.schedule(interval, move |local| {
            _ = local.visit_as(key, |channel: &mut Self| channel.sample(local))
        })
    }

    fn sample(&mut self, local: &LocalLoop) {
        let Some(mut watchdog) = self.watchdog.take() else { return };
        if self.state.awaits_acknowledgement() {
            self.state.check_for_reset();
        }
        if self.patience(local) != Some(watchdog.patience) {
            return self.touch();
        }
        let (acknowledged, now) = (self.state.bytes_acknowledged(), local.now());
        if mem::replace(&mut watchdog.acknowledged, acknowledged) != acknowledged {
            watchdog.progressed_at = now;
        }
        let Patience { timeout, interval, .. } = watchdog.patience;
        let expired = now - watchdog.progressed_at >= timeout;
        let delivered =
            self.state.output() == Output::Shut && acknowledged == self.state.bytes_written();
        let silent = !mem::take(&mut watchdog.heard_input) && self.lingers_in_a_hurry(local);
        if delivered && self.state.awaits_acknowledgement() {
            self.state.advance_output(Output::Delivered);
        } else if delivered && (expired || silent) {
            self.state.end_input();
        } else if expired {
            self.state.abort_with(
                ErrorKind::TimedOut { waiting_for: "the peer to take output", after: timeout }
                    .into(),
            );
        } else {
            watchdog.delay = watchdog.delay.saturating_mul(2).min(interval);
            watchdog.timer = self.sample_after(local, watchdog.delay);
            self.watchdog = Some(watchdog);
            return;
        }
        self.touch();
    }
}
