//! Signals in memory, which never reach the process.

use std::mem;
use std::os::fd::RawFd;

use super::kernel::Kernel;
use super::memory::Descriptor;
use super::socket::{Socket, State};
use crate::slab::Key;
use crate::sys::Address;
use crate::sys::signal::Signal;
use crate::transport::SignalFeed;

impl Kernel {
    pub(super) fn subscribe(&mut self, signal: Signal) -> Key {
        let state = State::Subscribed { signal, raised: 0 };
        self.sockets.insert(Socket::new(state, Address::Unnamed, Address::Unnamed))
    }

    pub(super) fn raise(&mut self, which: Signal) {
        for key in self.sockets.keys() {
            let state = self.sockets.get_mut(key).map(|socket| &mut socket.state);
            if let Some(State::Subscribed { signal, raised }) = state
                && *signal == which
            {
                *raised += 1;
                self.stir(key);
            }
        }
    }
}

impl SignalFeed for Descriptor {
    fn descriptor(&self) -> RawFd {
        self.number()
    }

    fn take(&self) -> usize {
        match &mut self.memory.kernel().socket(self.key).state {
            State::Subscribed { raised, .. } => mem::take(raised),
            _ => unreachable!("a socket keeps its kind"),
        }
    }
}
