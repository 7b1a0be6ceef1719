//! The far end of a channel in memory.

use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, mem};

use super::TestLoop;
use super::memory::Wire;
use crate::buffer::Frame;
use crate::channel::Channel;
use crate::error::Result;

/// The peer of a channel on a [`TestLoop`], whose handler writes `M`.
pub struct TestPeer<M> {
    test: TestLoop,
    wire: Rc<RefCell<Wire>>,
    channel: Channel<M>,
}

impl<M> TestPeer<M> {
    pub(super) fn new(test: TestLoop, wire: Rc<RefCell<Wire>>, channel: Channel<M>) -> Self {
        Self { test, wire, channel }
    }

    /// A handle to the channel under test.
    pub fn channel(&self) -> &Channel<M> {
        &self.channel
    }

    /// Sends bytes to the channel. If it is reading, up to 16 KiB arrive as one read.
    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        self.act(|wire| wire.input.extend(bytes.as_ref()));
    }

    /// Takes all that the channel has sent since the last call.
    pub fn receive(&self) -> Frame {
        self.act(|wire| mem::take(&mut wire.output)).into()
    }

    /// Half-closes: the channel's input ends, and it can still send.
    pub fn end_input(&self) {
        self.act(|wire| wire.input_ended = true);
    }

    /// Resets the connection.
    pub fn reset(&self) {
        self.act(|wire| wire.reset = true);
    }

    /// Takes no more than `bytes` between two calls to [`receive`](Self::receive), like a slow
    /// reader. Zero stalls the channel. Default: no limit.
    pub fn set_window(&self, bytes: usize) {
        self.act(|wire| wire.window = bytes);
    }

    /// How many bytes the channel has not read.
    pub fn unread(&self) -> usize {
        self.act(|wire| wire.input.len())
    }

    /// Whether the channel has ended its output cleanly. It stays open until its input ends too.
    pub fn output_ended(&self) -> bool {
        self.act(|wire| wire.output_ended)
    }

    /// What [`Channel::closed`] gives, or `None` while the channel is open.
    pub fn outcome(&self) -> Option<Result<()>> {
        self.test.run();
        let closed = self.channel.closed();
        closed.is_complete().then(|| closed.wait())
    }

    fn act<T>(&self, action: impl FnOnce(&mut Wire) -> T) -> T {
        self.test.run();
        let result = action(&mut self.wire.borrow_mut());
        self.test.run();
        result
    }
}

impl<M> fmt::Debug for TestPeer<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestPeer").field(&self.channel).finish()
    }
}
