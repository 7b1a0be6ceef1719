//! Input that has not been decoded yet.
//!
//! A decoder needs contiguous bytes, but only a frame that straddles two reads is worth a copy. So
//! the unfinished frame borrows from the new read, in doubling steps, until the decoder has crossed
//! the seam. The rest of that read is then decoded where it lies. If the decoder says how long the
//! frame is, it borrows just enough, and most of a long one is read straight into its place.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};

use bytes::BufMut;

use super::frame::MAX_LEN;
use super::{Appender, Frame, Input, Room, View, pool};
use crate::error::{ErrorKind, Result};

const SMALLEST_STEP: usize = 256;
/// A read that stops at the frame's end is one read more, which a smaller copy is not worth.
const SMALLEST_READ_IN_PLACE: usize = 32 * 1024;
/// A header may lie, so room is made for at most this many times what has arrived. The block
/// for that may be twice as large again.
const TRUST: usize = 8;

/// The input that a stage has yet to decode, kept as [`Framed`](crate::Framed) keeps it: only a
/// message that straddles two reads is copied.
///
/// It is for a protocol that needs more of its channel than a [`Decoder`](crate::Decoder) gets.
#[derive(Debug, Default)]
pub struct Backlog {
    /// Copied out of earlier reads. Comes before `fresh`.
    joined: Appender,
    fresh: View,
    /// The length of the frame at the front, if the decoder has said so. Otherwise zero.
    expected: usize,
}

impl Backlog {
    /// Whether all has been consumed.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.joined.filled().is_empty() && self.fresh.is_empty()
    }

    /// Adds a read.
    ///
    /// # Errors
    /// If a decoder without a limit has let 2 GiB pile up.
    #[inline]
    pub fn push(&mut self, input: Frame) -> Result<()> {
        if self.joined.filled().len() + self.fresh.len() + input.len() > MAX_LEN {
            return Err(ErrorKind::FrameTooLong { size: None, limit: MAX_LEN }.into());
        }
        self.compact();
        self.fresh = input.into();
        Ok(())
    }

    /// Calls `step` on the input, which is then never empty, until it breaks or needs more than
    /// there is. It asks for more by consuming nothing.
    ///
    /// To pass messages up from `step`, a stage [takes](mem::take) its backlog out for the call.
    #[inline(always)]
    pub fn consume<B>(&mut self, mut step: impl FnMut(&mut Input) -> ControlFlow<B>) -> Option<B> {
        loop {
            let (bytes, borrowed) = self.window();
            let mut input = Input { bytes, expected: 0 };
            let outcome = input.consume_down_to(borrowed, &mut step);
            let has_more = self.restore(input.bytes, borrowed, input.expected);
            if outcome.is_some() {
                return outcome;
            }
            if !has_more {
                self.compact();
                return None;
            }
        }
    }

    /// The next message, by calls to what could be a [`Decoder::decode`](crate::Decoder::decode).
    /// `None` means that more input has to be pushed.
    ///
    /// # Errors
    /// Those of `decode`.
    pub fn decode<T, E>(
        &mut self,
        mut decode: impl FnMut(&mut Input) -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        let step = |input: &mut Input| decode(input).transpose().map_or(Continue(()), Break);
        self.consume(step).transpose()
    }

    /// The bytes at the front as one slice, and how many at its end are borrowed. No frame should
    /// start among those, or it would pin the copy. [`restore`](Self::restore) must follow.
    #[inline]
    fn window(&mut self) -> (View, usize) {
        if self.joined.filled().is_empty() {
            (mem::take(&mut self.fresh), 0)
        } else {
            self.borrow()
        }
    }

    fn borrow(&mut self) -> (View, usize) {
        let held = self.joined.filled().len();
        let step =
            if self.expected > held { self.expected - held } else { held.max(SMALLEST_STEP) };
        let step = step.min(self.fresh.len());
        self.joined.extend(&self.fresh[..step]);
        (self.joined.filled().clone(), step)
    }

    /// Takes back the unconsumed end of a window. Returns whether another window is worth a try.
    #[inline]
    fn restore(&mut self, rest: View, borrowed: usize, expected: usize) -> bool {
        self.expected = expected;
        if self.joined.filled().is_empty() {
            self.fresh = rest;
            return false;
        }
        self.give_back(&rest, borrowed)
    }

    fn give_back(&mut self, rest: &[u8], borrowed: usize) -> bool {
        let window_len = self.joined.filled().len();
        let returned = if rest.len() <= borrowed { rest.len() } else { 0 };
        self.fresh.advance(borrowed - returned);
        let kept = &rest[..rest.len() - returned];
        if kept.len() * 2 < window_len {
            self.joined = Appender::default();
            self.joined.extend(kept);
        } else {
            self.joined.advance(window_len - kept.len());
        }
        // A decoder may know only of its next few bytes. Then the steps must still double.
        if !self.fresh.is_empty() && self.expected < 2 * self.joined.filled().len() {
            self.expected = 0;
        }
        !self.fresh.is_empty()
    }

    /// Lets go of the newest read's buffer, so that a partial frame costs only its own size.
    #[inline]
    fn compact(&mut self) {
        let fresh = mem::take(&mut self.fresh);
        if !fresh.is_empty() || !self.joined.filled().is_empty() {
            self.join(&fresh);
        }
    }

    /// Room grows in steps that are counted back from the frame's end, so that the last move is
    /// a small one.
    fn join(&mut self, fresh: &[u8]) {
        let held = self.joined.filled().len() + fresh.len();
        let mut len = self.expected.min(MAX_LEN);
        while len / TRUST > held {
            len /= TRUST;
        }
        if held >= SMALLEST_READ_IN_PLACE {
            self.joined.grow_to(len);
        }
        self.joined.extend(fresh);
    }

    /// Where the next read can go, if it can only be more of the frame at the front.
    pub(crate) fn room(&mut self) -> Option<Room<'_>> {
        let missing = self.expected.saturating_sub(self.joined.filled().len());
        let len = missing.min(self.joined.room()).min(pool::LARGEST);
        (len >= SMALLEST_READ_IN_PLACE && self.fresh.is_empty())
            .then(|| (&mut self.joined).limit(len))
    }

    /// Gives up all that it holds.
    pub fn take(&mut self) -> Frame {
        self.expected = 0;
        if self.joined.filled().is_empty() {
            return mem::take(&mut self.fresh).into();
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
        backlog.push(vec![0; old].into()).unwrap();
        backlog.push(new.clone()).unwrap();
        backlog
    }

    /// Plays a decoder that consumes `len` bytes of the next window.
    fn consume(backlog: &mut Backlog, len: usize) {
        let (mut window, borrowed) = backlog.window();
        window.advance(len);
        backlog.restore(window, borrowed, 0);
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
                        backlog.push(read.into()).unwrap();
                    }
                    3 => assert!(backlog.take() == mem::take(&mut model)),
                    _ => {
                        let (mut window, borrowed) = backlog.window();
                        assert!(model.starts_with(&window));
                        let (saw_all, len) = (window.len() == model.len(), len.min(window.len()));
                        window.advance(len);
                        model.drain(..len);
                        let expected = random.magnitude(12) as usize;
                        assert!(
                            backlog.restore(window, borrowed, expected) || saw_all,
                            "it would stall"
                        );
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
            (window.len(), backlog.restore(window, borrowed, 0))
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

    /// Plays a channel, and a decoder that awaits a frame of `len` bytes.
    fn receive(backlog: &mut Backlog, len: usize, most: usize) -> usize {
        let in_place = backlog.room().map_or(0, |mut room| {
            let count = room.remaining_mut().min(most);
            room.put_bytes(0, count);
            count
        });
        backlog.push(vec![0; if in_place == 0 { most } else { 0 }].into()).unwrap();
        let (window, borrowed) = backlog.window();
        backlog.restore(window, borrowed, len);
        backlog.compact();
        in_place
    }

    #[test]
    fn a_frame_of_known_length_borrows_just_what_it_lacks() {
        let mut backlog = Backlog::default();
        receive(&mut backlog, 1000, 10);
        backlog.push(vec![1; 2000].into()).unwrap();
        assert_eq!(backlog.window().0.len(), 1000);
    }

    #[test]
    fn windows_double_also_for_a_decoder_that_expects_one_byte_at_a_time() {
        let mut backlog = straddling(1, &vec![1; 200_000].into());
        let windows = (1..).find(|_| {
            let (window, borrowed) = backlog.window();
            let expected = window.len() + 1;
            !backlog.restore(window, borrowed, expected)
        });
        assert_eq!(windows, Some(11));
    }

    #[test]
    fn a_long_frame_is_read_in_place_up_to_its_end_and_gets_room_as_it_arrives() {
        let (mut backlog, len, mut in_place) = (Backlog::default(), 4 << 20, 0);
        receive(&mut backlog, len, SMALLEST_READ_IN_PLACE - 1);
        assert!(backlog.room().is_none());
        receive(&mut backlog, len, 1);
        while backlog.room().is_some() {
            in_place += receive(&mut backlog, len, usize::MAX);
            let held = backlog.joined.filled().len();
            assert!(held + backlog.joined.room() <= TRUST * held);
        }
        assert_eq!((in_place + SMALLEST_READ_IN_PLACE, backlog.take().len()), (len, len));
    }
}
