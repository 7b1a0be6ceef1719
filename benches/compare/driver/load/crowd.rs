//! Plays a script on many connections, and checks every byte that arrives.

use std::mem;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use compare::turns::Work;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::stream::Stream;
use super::{Script, Topology, Transport};

const READ_SIZE: usize = 256 << 10;
/// These get their first reply before more connect, so that the server's backlog never overflows.
const CONNECTING_AT_ONCE: usize = 32;
/// A datagram that is still awaited this long after the end of its turn is lost.
const DATAGRAM_PATIENCE: Duration = Duration::from_secs(3);

pub struct Crowd<'a> {
    script: &'a Script,
    server: SocketAddr,
    listener: TcpListener,
    epoll: Epoll,
    connections: Vec<Connection<'a>>,
    open_batches: usize,
    /// After this, no batch starts.
    deadline: Instant,
    work: Work,
    buffer: Vec<u8>,
}

#[derive(Default)]
struct Connection<'a> {
    /// `None` between two batches, under churn.
    stream: Option<Stream>,
    // As a sender.
    next_message: usize,
    sent_ahead: usize,
    unsent: &'a [u8],
    watching_for_room: bool,
    awaited_receivers: usize,
    timed_since: Option<Instant>,
    // As a receiver.
    expected: &'a [u8],
    sender: usize,
}

impl<'a> Crowd<'a> {
    pub fn connect(script: &'a Script, server: SocketAddr, listener: TcpListener) -> Result<Self> {
        let mut crowd = Self {
            script,
            server,
            listener,
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            connections: Vec::new(),
            open_batches: 0,
            deadline: Instant::now(),
            work: Work::default(),
            buffer: vec![0; READ_SIZE],
        };
        for index in 0..script.traffic.connections {
            // Each starts at another message, so that bytes which go to the wrong one show.
            let next_message = index % script.period;
            crowd.connections.push(Connection { next_message, ..Connection::default() });
            crowd.open(index)?;
            if script.traffic.topology == Topology::Echo {
                crowd.start_batch(index)?;
            }
            if crowd.open_batches == CONNECTING_AT_ONCE {
                crowd.finish_batches()?;
            }
        }
        crowd.finish_batches()?;
        Ok(crowd)
    }

    /// Ends with nothing in flight, so that the server is idle during the others' turns.
    pub fn turn(&mut self, length: Duration) -> Result<Work> {
        (self.deadline, self.work) = (Instant::now() + length, Work::default());
        (0..self.connections.len()).try_for_each(|index| self.start_batch(index))?;
        self.finish_batches()?;
        Ok(mem::take(&mut self.work))
    }

    /// Polls and never sleeps, so that the server does not pay for waking it.
    fn finish_batches(&mut self) -> Result<()> {
        let mut events = [EpollEvent::empty(); 64];
        while self.open_batches > 0 {
            let count = self.epoll.wait(&mut events, EpollTimeout::ZERO)?;
            ensure!(count > 0 || !self.is_overdue(), "a datagram was lost: its reply never came");
            for event in &events[..count] {
                if event.events().contains(EpollFlags::EPOLLOUT) {
                    self.send(event.data() as usize)?;
                }
                if event.events() != EpollFlags::EPOLLOUT {
                    self.receive(event.data() as usize)?;
                }
            }
        }
        Ok(())
    }

    fn is_overdue(&self) -> bool {
        self.script.traffic.transport == Transport::Udp
            && self.deadline.elapsed() > DATAGRAM_PATIENCE
    }

    fn open(&mut self, index: usize) -> Result<()> {
        let stream = if self.script.traffic.is_incoming(index) {
            Stream::accepted(self.listener.accept()?.0)?
        } else {
            Stream::connect(self.script.traffic, self.server)?
        };
        self.epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
        self.connections[index].stream = Some(stream);
        Ok(())
    }

    fn start_batch(&mut self, index: usize) -> Result<()> {
        let (script, receivers) = (self.script, self.script.traffic.receivers(index));
        if receivers.is_empty() {
            return Ok(());
        }
        if self.connections[index].stream.is_none() {
            self.open(index)?;
        }
        let (sender, timed) = (&mut self.connections[index], script.traffic.is_bystander(index));
        let count = if timed { 1 } else { script.traffic.in_flight };
        let batch = sender.next_message..sender.next_message + count;
        sender.next_message = batch.end % script.period;
        sender.unsent = script.requests(batch.clone(), sender.sent_ahead);
        sender.sent_ahead = script.overhang();
        sender.awaited_receivers = receivers.len();
        sender.timed_since = timed.then(Instant::now);
        self.open_batches += 1;
        self.work.operations += (count * receivers.len()) as u64;
        for receiver in &mut self.connections[receivers] {
            (receiver.expected, receiver.sender) = (script.replies(batch.clone()), index);
        }
        self.send(index)
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let sender = &mut self.connections[index];
        let len = sender.unsent.len().min(self.script.traffic.longest_write());
        let stream = sender.stream.as_mut().filter(|stream| len > 0 || stream.has_backlog());
        let Some(stream) = stream else { return Ok(()) };
        sender.unsent = &sender.unsent[stream.send(&sender.unsent[..len])?..];
        let needs_room = !sender.unsent.is_empty() || stream.has_backlog();
        if mem::replace(&mut sender.watching_for_room, needs_room) != needs_room {
            let mut interest = EpollFlags::EPOLLIN;
            interest.set(EpollFlags::EPOLLOUT, needs_room);
            self.epoll.modify(stream, &mut EpollEvent::new(interest, index as u64))?;
        }
        Ok(())
    }

    fn receive(&mut self, index: usize) -> Result<()> {
        let Connection { stream, expected, sender, .. } = &mut self.connections[index];
        let Some(stream) = stream else { return Ok(()) };
        let (sender, awaited) = (*sender, !expected.is_empty());
        let open = stream.receive(&mut self.buffer, |received: &[u8]| {
            let rest = expected.strip_prefix(received);
            *expected = rest.with_context(|| format!("wrong reply on connection {index}"))?;
            Ok(())
        })?;
        ensure!(open, "connection {index} was closed");
        let complete = awaited && expected.is_empty();
        // A handshake has to be answered.
        if stream.has_backlog() {
            self.send(index)?;
        }
        if complete { self.delivered(sender) } else { Ok(()) }
    }

    /// One of the receivers of this sender's batch has all of it.
    fn delivered(&mut self, index: usize) -> Result<()> {
        let sender = &mut self.connections[index];
        sender.awaited_receivers -= 1;
        if sender.awaited_receivers > 0 {
            return Ok(());
        }
        self.open_batches -= 1;
        self.work.latencies.extend(sender.timed_since.map(|since| since.elapsed()));
        sender.stream.take_if(|_| self.script.traffic.churn);
        if Instant::now() < self.deadline { self.start_batch(index) } else { Ok(()) }
    }
}
