//! Tests for handlers, with no sockets and no sleeps. Feature `testing`.
//!
//! A [`TestLoop`] runs the real loop and channel code, on channels in memory and a virtual clock.
//! The test plays each channel's peer. To run clients and servers together, under thousands of
//! schedules and faults, see [`simulate`].
//!
//! ```
//! use std::time::Duration;
//! use eddyline::codec::Lines;
//! use eddyline::testing::TestLoop;
//! use eddyline::{Context, Frame, Handler, Result};
//!
//! struct SlowEcho;
//!
//! impl Handler for SlowEcho {
//!     type In = Frame;
//!     type Out = Frame;
//!
//!     fn read(&mut self, cx: &mut Context<'_, Self>, line: Frame) -> Result<()> {
//!         cx.schedule(Duration::from_secs(60), |_, cx| cx.write(line));
//!         Ok(())
//!     }
//! }
//!
//! let test = TestLoop::new();
//! let peer = test.open(|p| p.codec(Lines::new()).handler(SlowEcho));
//! peer.send("hello\r\n");
//! assert_eq!(peer.receive(), "");
//! test.advance(Duration::from_secs(60));
//! assert_eq!(peer.receive(), "hello\n");
//! ```

// Each module uses only those above it.
mod faults;
mod socket;

mod kernel;

mod memory;

mod audit;
mod datagrams;
mod poller;
mod signals;

mod world;

mod peer;
mod simulation;
mod test_loop;

#[cfg(all(test, loom))]
mod models;

pub use peer::TestPeer;
pub use simulation::{Simulation, simulate};
pub use test_loop::TestLoop;
