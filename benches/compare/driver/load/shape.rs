//! The parameters of the one workload that nearly every case with sockets is an instance of.

use std::fmt;
use std::ops::Range;

/// Each connection sends a batch of messages, awaits every reply, and sends the next batch.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub transport: Transport,
    pub wire: Wire,
    /// Payload sizes, in bytes, are spread evenly over the powers of two between these.
    pub smallest: usize,
    pub largest: usize,
    pub connections: usize,
    pub in_flight: usize,
    pub topology: Topology,
    pub delivery: Delivery,
    /// Whether each batch has a new connection.
    pub churn: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Tcp,
    Tls,
    /// A connection is a socket, and a message is a datagram. Takes `Raw` messages of one size.
    Udp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Raw,
    Length,
    Varint,
    Lines,
    Delimited,
    /// `slow_hello`'s: a length-prefixed number of milliseconds, here always zero, and a greeting.
    Greeting,
    /// No request, and the same reply every time.
    Download,
    /// An HTTP request for [`compare::PLAINTEXT`]. The payload is the body of the response.
    Plaintext,
    /// The same for a static file.
    File,
    /// Binary messages of one frame each, after an upgrade.
    WebSocket,
}

impl Wire {
    pub fn is_web(self) -> bool {
        matches!(self, Self::Plaintext | Self::File | Self::WebSocket)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Topology {
    /// Replies come back on the same connection.
    Echo,
    /// The same, but the first connection sends one message at a time and times it.
    Bystander,
    /// The same as `Echo`, but the program under test makes the connections.
    Client,
    /// Connections come in pairs, one to the proxy and one from it, and both send.
    Proxy,
    /// The last connection sends, so that all others have joined, and those receive.
    Broadcast,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Whole,
    /// Each batch ends half-way into the next one's first message.
    Straddling,
    /// One byte for each write.
    Trickle,
}

pub const fn traffic(wire: Wire, size: usize, connections: usize, in_flight: usize) -> Traffic {
    let (topology, delivery, churn) = (Topology::Echo, Delivery::Whole, false);
    Traffic {
        transport: Transport::Tcp,
        wire,
        smallest: size,
        largest: size,
        connections,
        in_flight,
        topology,
        delivery,
        churn,
    }
}

impl Traffic {
    pub const fn up_to(self, largest: usize) -> Self {
        Self { largest, ..self }
    }

    pub const fn over(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    pub const fn via(self, topology: Topology) -> Self {
        Self { topology, ..self }
    }

    pub const fn sent(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    pub const fn churning(self) -> Self {
        Self { churn: true, ..self }
    }

    /// The connections on which the replies to `sender` arrive.
    pub fn receivers(&self, sender: usize) -> Range<usize> {
        match self.topology {
            Topology::Proxy => sender ^ 1..(sender ^ 1) + 1,
            Topology::Broadcast if sender + 1 == self.connections => 0..sender,
            Topology::Broadcast => 0..0,
            _ => sender..sender + 1,
        }
    }

    pub fn longest_write(&self) -> usize {
        match (self.delivery, self.topology) {
            (Delivery::Trickle, _) => 1,
            // While the generator is in a write, it cannot see the bystander's reply.
            (_, Topology::Bystander) => 128 << 10,
            _ => usize::MAX,
        }
    }

    pub fn is_bystander(&self, connection: usize) -> bool {
        self.topology == Topology::Bystander && connection == 0
    }

    pub fn is_incoming(&self, connection: usize) -> bool {
        self.topology == Topology::Client || self.topology == Topology::Proxy && connection % 2 == 1
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { smallest, largest, connections, in_flight, .. } = self;
        if smallest < largest {
            write!(f, "{smallest} to ")?;
        }
        let churn = if self.churn { ", each used once" } else { "" };
        write!(f, "{largest} B, {in_flight} in flight, {connections} conn.{churn}")
    }
}
