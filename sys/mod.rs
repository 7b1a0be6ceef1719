//! System calls behind safe functions. No policy lives here, and no platform condition elsewhere.
//! `build.rs` explains each `cfg`.

mod address;
pub(crate) mod clock;
#[cfg(test)]
mod contract;
pub(crate) mod datagram;
#[cfg(epoll)]
mod epoll;
pub(crate) mod errno;
pub(crate) mod file;
#[cfg(kqueue)]
mod kqueue;
pub(crate) mod options;
mod poller;
pub(crate) mod segment;
pub(crate) mod signal;
#[cfg(sigpipe = "thread_mask")]
mod sigpipe;
pub(crate) mod socket;
pub(crate) mod splice;
pub(crate) mod stream;
pub(crate) mod udp;
pub(crate) mod unix;

pub use address::Address;
#[cfg(epoll)]
pub(crate) use epoll::Epoll as NativePoller;
#[cfg(kqueue)]
pub(crate) use kqueue::Kqueue as NativePoller;
pub use poller::Interest;
pub(crate) use poller::{Event, Poller, Wait, Wakeup};
pub use unix::Credentials;

/// Prepares a thread that the library owns for running a loop.
pub(crate) fn adopt_thread() {
    #[cfg(sigpipe = "thread_mask")]
    sigpipe::block_for_good();
}
