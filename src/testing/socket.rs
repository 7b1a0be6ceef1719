//! One socket as Linux shows it to its owner. The kernel moves the bytes between two of them.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use crate::slab::Key;
use crate::sys::errno::Errno;
use crate::sys::signal::Signal;
use crate::sys::{Address, Interest};
use crate::transport::Datagram;

pub(super) struct Socket {
    pub state: State,
    pub local: Address,
    pub remote: Address,
    pub peer: Option<Key>,
    pub watch: Option<Watch>,
    /// Closed by its owner, and kept only to send the rest of its output.
    pub orphaned: bool,

    pub input: Input,
    pub inbox: VecDeque<u8>,
    /// The most that the inbox holds.
    pub window: usize,
    pub bytes_read: u64,
    /// Each with the position in the input of the byte that it comes with.
    pub descriptors: VecDeque<(u64, OwnedFd)>,
    pub max_descriptors: usize,

    pub output: Output,
    /// Not acknowledged. A byte is acknowledged as it enters the peer's inbox.
    pub outbox: VecDeque<u8>,
    pub send_buffer: usize,
    pub acknowledged: u64,
    /// Whether the kernel has its next transmission on the agenda.
    pub transmitting: bool,
}

pub(super) enum State {
    Listening {
        backlog: VecDeque<Key>,
        shares_port: bool,
    },
    Connecting,
    Connected,
    /// Only the first call to meet the error reports it.
    Broken(Option<Errno>),
    Datagrams(Box<Port>),
    /// Stands for the pipe through which a signal comes.
    Subscribed {
        signal: Signal,
        raised: usize,
    },
}

/// All that a datagram socket has, besides its watch.
pub(super) struct Port {
    pub local: SocketAddr,
    pub peer: Option<SocketAddr>,
    pub is_shared: bool,
    pub groups: BTreeSet<IpAddr>,
    pub inbox: VecDeque<Datagram>,
    /// From ICMP. The next send or receive takes it.
    pub error: Option<Errno>,
}

impl Port {
    pub(super) fn new(local: SocketAddr, is_shared: bool) -> Self {
        let (peer, groups, inbox, error) = Default::default();
        Self { local, peer, is_shared, groups, inbox, error }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Open,
    Ended,
    /// Ended by a FIN that the peer did not send.
    Cut,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    Open,
    FinQueued,
    FinSent,
}

#[derive(Clone, Copy)]
pub(super) struct Watch {
    pub poller: usize,
    pub token: u64,
    pub interest: Interest,
    /// The errno with which the registration has failed, yet to be reported.
    pub failure: Option<i32>,
}

impl Socket {
    /// Its buffers have no limit yet.
    pub(super) fn new(state: State, local: Address, remote: Address) -> Self {
        Self {
            state,
            local,
            remote,
            peer: None,
            watch: None,
            orphaned: false,
            input: Input::Open,
            inbox: VecDeque::new(),
            window: usize::MAX,
            bytes_read: 0,
            descriptors: VecDeque::new(),
            max_descriptors: 0,
            output: Output::Open,
            outbox: VecDeque::new(),
            send_buffer: 0,
            acknowledged: 0,
            transmitting: false,
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(self.state, State::Connected)
    }

    pub(super) fn is_unix(&self) -> bool {
        self.local.as_ip().is_none()
    }

    /// How many descriptors have come with what has been read.
    pub(super) fn descriptors_read(&self) -> usize {
        self.descriptors.partition_point(|(position, _)| *position < self.bytes_read)
    }

    /// Whether data that arrives is kept. If not, it is answered by a reset.
    pub(super) fn takes_input(&self) -> bool {
        self.is_connected() && !self.orphaned && self.input == Input::Open
    }

    pub(super) fn free_window(&self) -> usize {
        self.window.saturating_sub(self.inbox.len())
    }

    /// `room` is how much a write would take.
    pub(super) fn readiness(&self, room: usize) -> Interest {
        match &self.state {
            State::Listening { backlog, .. } => Interest::new(!backlog.is_empty(), false),
            State::Connecting => Interest::NONE,
            State::Connected => {
                Interest::new(!self.inbox.is_empty() || self.input != Input::Open, room > 0)
            }
            State::Broken(_) => Interest::READ | Interest::WRITE,
            State::Datagrams(port) => {
                Interest::new(!port.inbox.is_empty() || port.error.is_some(), true)
            }
            State::Subscribed { raised, .. } => Interest::new(*raised > 0, false),
        }
    }

    pub(super) fn take_error(&mut self) -> Option<Errno> {
        if let State::Broken(error) = &mut self.state { error.take() } else { None }
    }

    /// Data comes before an error, and after the error a reset looks like a clean end.
    pub(super) fn readable_len(&mut self) -> Result<usize, Errno> {
        match self.state {
            _ if !self.inbox.is_empty() || self.input != Input::Open => Ok(self.inbox.len()),
            State::Broken(_) => self.take_error().map_or(Ok(0), Err),
            _ => Err(Errno::EAGAIN),
        }
    }

    pub(super) fn check_writable(&mut self) -> Result<(), Errno> {
        if self.is_connected() && self.output == Output::Open {
            Ok(())
        } else {
            Err(self.take_error().unwrap_or(Errno::EPIPE))
        }
    }

    pub(super) fn shut_output(&mut self) -> Result<(), Errno> {
        if self.output == Output::Open {
            self.check_writable()?;
            self.output = Output::FinQueued;
        }
        Ok(())
    }

    /// Takes an RST. The inbox stays readable, and the outbox stays unacknowledged.
    /// On a Unix socket that looks like a clean end.
    pub(super) fn reset(&mut self) {
        if self.is_unix() && self.is_connected() && self.input == Input::Open {
            self.input = Input::Cut;
        }
        self.state = State::Broken(Some(match (&self.state, self.input, self.output) {
            (State::Connecting, ..) => Errno::ECONNREFUSED,
            (State::Connected, Input::Open, _) => Errno::ECONNRESET,
            (State::Connected, _, Output::Open | Output::FinQueued) => Errno::EPIPE,
            _ => return,
        }));
    }
}
