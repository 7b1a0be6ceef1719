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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::for_each_seed;

    fn straddling(old: usize, new: &Frame) -> Backlog {
        let mut backlog = Backlog::default();
        backlog.push(vec![0; old].into());
        backlog.push(new.clone());
        backlog
    }

    /// Plays a decoder that consumes `len` bytes of the next window.
    fn consume(backlog: &mut Backlog, len: usize) {
        let (mut window, borrowed) = backlog.window();
        window.advance(len);
        backlog.restore(window, borrowed);
    }

    #[test]
    fn agrees_with_a_vector() {
        for_each_seed(100, |random| {
            let (mut backlog, mut model) = (Backlog::default(), Vec::new());
            for _ in 0..100 {
                let len = random.magnitude(11) as usize;
                match random.below(8) {
                    0..3 => {
                        let read = random.bytes(len);
                        model.extend(&read);
                        backlog.push(read.into());
                    }
                    3 => assert!(backlog.take() == mem::take(&mut model)),
                    _ => {
                        let (mut window, borrowed) = backlog.window();
                        assert!(model.starts_with(&window));
                        let (saw_all, len) = (window.len() == model.len(), len.min(window.len()));
                        window.advance(len);
                        model.drain(..len);
                        assert!(backlog.restore(window, borrowed) || saw_all, "it would stall");
                    }
                }
                assert_eq!(backlog.is_empty(), model.is_empty());
            }
        });
    }

    #[test]
    fn windows_double_until_they_show_everything() {
        let mut backlog = straddling(10, &vec![1; 2000].into());
        let windows = [(); 4].map(|()| {
            let (window, borrowed) = backlog.window();
            (window.len(), backlog.restore(window, borrowed))
        });
        assert_eq!(windows, [(266, true), (532, true), (1064, true), (2010, false)]);
    }

    #[test]
    fn past_the_seam_a_read_is_decoded_where_it_lies() {
        let read = Frame::from(vec![1; 2000]);
        for past_the_seam in [0, 5] {
            let mut backlog = straddling(10, &read);
            consume(&mut backlog, 10 + past_the_seam);
            let (window, borrowed) = backlog.window();
            assert_eq!(
                (window.as_ptr_range(), borrowed),
                (read[past_the_seam..].as_ptr_range(), 0)
            );
        }
    }

    #[test]
    fn the_rest_of_a_copy_moves_only_when_it_is_less_than_half() {
        for (consumed, moves) in [(0, false), (500, false), (501, true)] {
            let mut backlog = straddling(1000, &Frame::default());
            let copy = backlog.joined.filled().clone();
            consume(&mut backlog, consumed);
            assert_eq!(backlog.take().as_ptr() != copy[consumed..].as_ptr(), moves, "{consumed}");
        }
    }
}
