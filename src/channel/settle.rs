//! The end of a channel's turn: it flushes, and delivers the consequences of what its callbacks
//! did.

use super::{Channel, Connection};
use crate::error::Error;
use crate::event_loop::LocalLoop;
use crate::hint::out_of_line;
use crate::pipeline::{Chain, Event};
use crate::state::{Deferred, FlushMode, Output};
use crate::sys::Interest;

/// Bounds a handler that refills its channel whenever it drains. The rest waits for the next turn.
const STEPS_PER_TURN: usize = 64;

impl Connection {
    pub(super) fn settle_in_steps(&mut self, local: &LocalLoop) {
        let settled = (0..STEPS_PER_TURN).any(|_| !self.step());
        self.state.notify_waiters();
        if self.state.is_finished() {
            return local.remove(self.state.key(), None);
        }
        if !settled {
            local.settle_later(self.state.key());
        }
        if self.state.is_blocked() || !self.state.is_open() {
            self.watch_progress(local);
        }
        let interest = Interest::new(self.state.wants_input(), self.state.is_blocked());
        _ = local.watch_or_remove(self.state.key(), interest);
    }

    /// Does the most urgent thing that is due. Returns false if nothing is.
    fn step(&mut self) -> bool {
        self.catch_up();
        !self.state.is_finished()
            && (self.announce_shutdown()
                || self.deliver_reply()
                || self.announce_writability()
                || self.resume()
                || if self.state.is_open() { self.flush() } else { self.go_on_closing() }
                || self.drain())
    }

    fn drain(&mut self) -> bool {
        let is_due = self.state.take_drain();
        if is_due {
            self.write_with(Chain::drain);
            self.state.flush_outbound();
        }
        is_due
    }

    #[inline(never)]
    fn go_on_closing(&mut self) -> bool {
        self.fence()
            || self.seal()
            || self.flush()
            || self.state.shut_output_if_drained()
            || self.state.confirm_delivery()
    }

    fn announce_shutdown(&mut self) -> bool {
        let due = std::mem::take(&mut self.shutdown_due);
        if due {
            self.fire(Event::Shutdown);
        }
        due
    }

    fn deliver_reply(&mut self) -> bool {
        let Some((target, mut call)) = self.state.take_ready_reply() else { return false };
        self.run(|pipeline, state| {
            if !pipeline.call(state, Some(target), &mut *call) {
                state.defer(Deferred::Error(Error::invalid(
                    "a handler was replaced while it owed a reply",
                )));
            }
        });
        self.state.finish_reply();
        true
    }

    fn announce_writability(&mut self) -> bool {
        let Some(writable) = self.state.take_writability_change() else { return false };
        // A closing channel takes no more writes, whatever room it has.
        if self.state.is_open() {
            self.fire(Event::WritabilityChanged(writable));
        }
        true
    }

    fn resume(&mut self) -> bool {
        if !self.state.take_resume() {
            return false;
        }
        let mut had_input = false;
        self.run(|pipeline, state| {
            state.take_delivered();
            // A stage can have a message left that takes no more input.
            had_input = pipeline.resume(state) | state.take_delivered();
        });
        if had_input {
            self.fire(Event::ReadComplete);
        }
        true
    }

    fn fence(&mut self) -> bool {
        if self.state.output() != Output::Closing {
            return false;
        }
        if !self.state.may_have_tasks_queued() {
            self.state.advance_output(Output::Owing);
            return true;
        }
        self.state.advance_output(Output::Fenced);
        Channel::<()>::new(&mut self.state)
            .post(|channel| _ = channel.map(|channel| channel.state.advance_output(Output::Owing)));
        true
    }

    /// Passes the close down the stages, once nothing more is owed.
    fn seal(&mut self) -> bool {
        if self.state.output() != Output::Owing {
            return false;
        }
        // In any flush mode, since the close waits for the spool to drain.
        if self.state.has_spool() && self.state.take_written() {
            self.flush_stages();
            return true;
        }
        if self.state.is_in_debt() {
            return false;
        }
        self.state.advance_output(Output::Sealing);
        self.write_with(|pipeline, state| pipeline.close(state));
        self.state.mark_flushed();
        self.state.advance_output(Output::Draining);
        true
    }

    #[inline(always)]
    fn flush(&mut self) -> bool {
        let flushing =
            self.state.options().flush_mode == FlushMode::Automatic && self.state.take_written();
        if flushing {
            self.flush_stages();
        }
        let sending = self.state.can_send();
        self.state.send();
        flushing || sending
    }

    pub(super) fn flush_stages(&mut self) {
        self.write_with(|pipeline, state| pipeline.flush(state));
        self.state.mark_flushed();
    }

    /// Output past the high watermark gains nothing from waiting for the end of the turn, and now
    /// it is still in the cache.
    #[inline]
    pub(super) fn send_if_full(&mut self) {
        if self.state.is_buffer_full() {
            out_of_line(|| {
                self.state.note_fullness();
                self.flush();
            });
        }
    }
}
