//! The queue of datagrams that wait to be sent.

use std::collections::VecDeque;

use super::Datagram;
use crate::buffer::ENTRY_OVERHEAD;

/// What an empty queue keeps of the room that a burst has made it take.
const IDLE_CAPACITY: usize = 256;

pub(super) struct Outbox {
    datagrams: VecDeque<Datagram>,
    weight: usize,
    high_watermark: usize,
    /// From passing the high watermark until it is down to half of that.
    is_full: bool,
}

/// What a datagram counts against the limits.
pub(super) fn weight(datagram: &Datagram) -> usize {
    datagram.bytes.len() + ENTRY_OVERHEAD
}

impl Outbox {
    pub(super) fn new(high_watermark: usize) -> Self {
        Self { datagrams: VecDeque::new(), weight: 0, high_watermark, is_full: false }
    }

    pub(super) fn push(&mut self, datagram: Datagram) {
        self.weight += weight(&datagram);
        self.is_full |= self.weight > self.high_watermark;
        self.datagrams.push_back(datagram);
    }

    /// The oldest datagrams: one or more, unless it is empty.
    pub(super) fn front(&self) -> &[Datagram] {
        self.datagrams.as_slices().0
    }

    pub(super) fn remove(&mut self, count: usize) {
        self.weight -= self.datagrams.drain(..count).map(|sent| weight(&sent)).sum::<usize>();
        self.is_full &= self.weight > self.high_watermark / 2;
        if self.is_empty() {
            // Rewinds the ring, so that the next burst is in one piece.
            self.datagrams.clear();
            self.datagrams.shrink_to(IDLE_CAPACITY);
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.weight - self.datagrams.len() * ENTRY_OVERHEAD) as u64
    }

    pub(super) fn is_empty(&self) -> bool {
        self.datagrams.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }
}
