//! The far end of a channel in memory.

use std::{fmt, mem};

use super::TestLoop;
use super::socket::{Input, Socket};
use crate::buffer::Frame;
use crate::channel::Channel;
use crate::error::Result;
use crate::slab::Key;

/// The peer of a channel on a [`TestLoop`], whose handler writes `M`.
pub struct TestPeer<M> {
    test: TestLoop,
    socket: Key,
    /// The channel's own socket.
    far_end: Key,
    channel: Channel<M>,
}

impl<M> TestPeer<M> {
    pub(super) fn new(test: TestLoop, socket: Key, far_end: Key, channel: Channel<M>) -> Self {
        Self { test, socket, far_end, channel }
    }

    /// A handle to the channel under test.
    pub fn channel(&self) -> &Channel<M> {
        &self.channel
    }

    /// Sends bytes to the channel. If it is reading, up to 16 KiB arrive as one read.
    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        self.act(|socket| socket.outbox.extend(bytes.as_ref()));
    }

    /// Takes all that the channel has sent since the last call.
    pub fn receive(&self) -> Frame {
        Vec::from(self.act(|socket| mem::take(&mut socket.inbox))).into()
    }

    /// Half-closes: the channel's input ends, and it can still send.
    pub fn half_close(&self) {
        _ = self.act(Socket::shut_output);
    }

    /// Resets the connection.
    pub fn reset(&self) {
        self.test.with_kernel(|kernel| kernel.send_reset(self.far_end));
        self.act(Socket::reset);
    }

    /// Takes no more than `bytes` between two calls to [`receive`](Self::receive), like a slow
    /// reader. Zero stalls the channel. Default: no limit.
    pub fn set_window(&self, bytes: usize) {
        self.act(|socket| socket.window = bytes);
    }

    /// How many bytes the channel has not read.
    pub fn unread(&self) -> usize {
        self.test.with_kernel(|kernel| {
            kernel.sockets.get(self.far_end).map_or(0, |socket| socket.inbox.len())
        })
    }

    /// Whether the channel has ended its output cleanly. It stays open until its input ends too.
    pub fn output_ended(&self) -> bool {
        self.act(|socket| socket.input == Input::Ended)
    }

    /// What [`Channel::closed`] gives, or `None` while the channel is open.
    pub fn outcome(&self) -> Option<Result<()>> {
        self.test.run();
        let closed = self.channel.closed();
        closed.is_complete().then(|| closed.wait())
    }

    fn act<T>(&self, action: impl FnOnce(&mut Socket) -> T) -> T {
        self.test.with_kernel(|kernel| {
            let result = action(kernel.socket(self.socket));
            kernel.stir(self.socket);
            result
        })
    }
}

impl<M> fmt::Debug for TestPeer<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestPeer").field(&self.channel).finish()
    }
}
