//! System calls behind safe functions. No policy lives here, and no platform condition elsewhere.

#[cfg(epoll)]
mod epoll;
pub(crate) mod errno;
mod poller;
pub(crate) mod sigpipe;
pub(crate) mod socket;
pub(crate) mod stream;

#[cfg(epoll)]
pub(crate) use epoll::Epoll as NativePoller;
pub use poller::Interest;
pub(crate) use poller::{Event, Poller, Wait, Wakeup};
