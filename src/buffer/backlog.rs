//! Input that has not been decoded yet.
//!
//! A decoder needs contiguous bytes, but only a frame that straddles two reads is worth a copy. So
//! the unfinished frame borrows from the new read, in doubling steps, until the decoder has crossed
//! the seam. The rest of that read is then decoded where it lies.

use std::mem;

use super::{Appender, Frame};

const SMALLEST_STEP: usize = 256;

#[derive(Default)]
pub(crate) struct Backlog {
    /// Copied out of earlier reads. Comes before `fresh`.
    joined: Appender,
    fresh: Frame,
}

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.joined.filled().is_empty() && self.fresh.is_empty()
    }

    pub(crate) fn push(&mut self, input: Frame) {
        self.compact();
        self.fresh = input;
    }

    /// The bytes at the front as one slice, and how many at its end are borrowed. No frame should
    /// start among those, or it would pin the copy. [`restore`](Self::restore) must follow.
    pub(crate) fn window(&mut self) -> (Frame, usize) {
        let held = self.joined.filled().len();
        if held == 0 {
            return (mem::take(&mut self.fresh), 0);
        }
        let step = held.max(SMALLEST_STEP).min(self.fresh.len());
        self.joined.extend(&self.fresh[..step]);
        (self.joined.filled().clone(), step)
    }

    /// Takes back the unconsumed end of a window. Returns whether another window is worth a try.
    pub(crate) fn restore(&mut self, rest: Frame, borrowed: usize) -> bool {
        let window_len = self.joined.filled().len();
        if window_len == 0 {
            self.fresh = rest;
            return false;
        }
        let returned = if rest.len() <= borrowed { rest.len() } else { 0 };
        self.fresh.advance(borrowed - returned);
        let kept = &rest[..rest.len() - returned];
        if kept.len() * 2 < window_len {
            self.joined = Appender::default();
            self.joined.extend(kept);
        } else {
            self.joined.advance(window_len - kept.len());
        }
        !self.fresh.is_empty()
    }

    /// Lets go of the newest read's buffer, so that a partial frame costs only its own size.
    pub(crate) fn compact(&mut self) {
        self.joined.extend(&mem::take(&mut self.fresh));
    }

    pub(crate) fn take(&mut self) -> Frame {
        if self.joined.filled().is_empty() {
            return mem::take(&mut self.fresh);
        }
        self.compact();
        mem::take(&mut self.joined).into_frame()
    }
}
