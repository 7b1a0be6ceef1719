//! The application's end of a datagram channel.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, warn};

use super::endpoint::Endpoint;
use super::state::{State, set_membership};
use super::{Channel, Datagram, Interface};
use crate::error::{Error, Fault, Result};
use crate::event_loop::{LocalLoop, TimerId};
use crate::state::Closed;
use crate::sys::udp::Membership;

const TARGET: &str = "eddyline::udp";

/// Gets a socket's datagrams and events, on its loop. It need not be `Send`.
///
/// An error that a callback returns goes to [`error`](Self::error). A panic closes the socket.
pub trait Handler: Sized + 'static {
    /// A whole datagram has come. It may be empty.
    fn receive(&mut self, cx: &mut Context<'_, Self>, datagram: Datagram) -> Result<()>;

    /// The first call.
    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        _ = cx;
        Ok(())
    }

    /// [`Context::is_writable`] has changed.
    fn writability_changed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        _ = cx;
        Ok(())
    }

    /// A callback, a send or a receive has failed. Returning an error closes the channel.
    ///
    /// One socket serves many peers, so by default this logs the error and carries on.
    fn error(&mut self, cx: &mut Context<'_, Self>, error: Error) -> Result<()> {
        let (local, fault, error) = (cx.local_addr(), error.fault(), error.to_string());
        if fault == Fault::Peer {
            debug!(target: TARGET, %local, ?error, "a datagram has failed");
        } else {
            warn!(target: TARGET, %local, ?error, "a datagram has failed");
        }
        Ok(())
    }

    /// A graceful shutdown has begun, and waits for this channel to close. By default it does.
    fn shutdown(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        cx.close();
        Ok(())
    }

    /// The last call. Each datagram in [`Closed::unsent`] counts its length and 96 bytes.
    fn inactive(&mut self, cx: &mut Context<'_, Self>, closed: &Closed) {
        _ = (cx, closed);
    }
}

/// What a [`Handler`] can do. No call here runs a callback before it returns.
pub struct Context<'a, H> {
    state: &'a mut State,
    handler: PhantomData<fn(&mut H)>,
}

impl<'a, H: Handler> Context<'a, H> {
    pub(super) fn new(state: &'a mut State) -> Self {
        Self { state, handler: PhantomData }
    }

    /// Queues `datagram`, to be sent before the loop waits again. If the system refuses it then,
    /// that goes to [`Handler::error`].
    ///
    /// # Errors
    /// If the channel is closing, is at [its cap](super::Bootstrap::max_pending), or is connected
    /// to another peer.
    pub fn send(&mut self, datagram: Datagram) -> Result<()> {
        self.state.send(datagram)
    }

    /// Whether the channel is open, and its send queue below the watermarks.
    pub fn is_writable(&self) -> bool {
        self.state.is_writable()
    }

    /// Delivers no further datagram. New ones wait in the kernel, which drops what does not fit.
    pub fn pause_reading(&mut self) {
        self.state.is_paused = true;
    }

    /// Undoes [`pause_reading`](Self::pause_reading).
    pub fn resume_reading(&mut self) {
        self.state.is_paused = false;
    }

    /// Joins a multicast group.
    ///
    /// # Errors
    /// If `group` is not one or has been joined already, or `interface` does not suit it.
    pub fn join(&mut self, group: impl Into<IpAddr>, interface: Interface) -> Result<()> {
        set_membership(&*self.state.socket, Membership::Join, group.into(), interface)
    }

    /// Leaves a multicast group.
    ///
    /// # Errors
    /// If it has not been joined on `interface`.
    pub fn leave(&mut self, group: impl Into<IpAddr>, interface: Interface) -> Result<()> {
        set_membership(&*self.state.socket, Membership::Leave, group.into(), interface)
    }

    /// Calls `callback` after `delay`, unless the channel has closed by then.
    /// [`LocalLoop::cancel_timer`] takes the result.
    pub fn schedule(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut H, &mut Context<'_, H>) -> Result<()> + 'static,
    ) -> TimerId {
        let key = self.state.key;
        self.state.schedule(delay, move |local| {
            Endpoint::visit(local, key, |endpoint| {
                endpoint.call(callback).unwrap_or_else(|error| endpoint.report(error));
            });
        })
    }

    /// Stops reading, and closes once the send queue is empty or the
    /// [linger time](super::Bootstrap::linger) has run out.
    pub fn close(&mut self) {
        self.state.close();
    }

    /// A handle to this channel. It does not keep the group alive.
    pub fn channel(&self) -> Channel {
        Channel::new(Arc::clone(&self.state.shared), None)
    }

    /// The address that the socket is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.state.shared.local
    }

    /// The peer, if the socket is connected.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.state.shared.peer
    }

    /// The loop that the channel lives on.
    pub fn local_loop(&self) -> &LocalLoop {
        &self.state.local
    }
}

impl<H> fmt::Debug for Context<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("local", &self.state.shared.local).finish_non_exhaustive()
    }
}
