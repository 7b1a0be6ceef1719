//! A poller and a transport that live in memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use crate::buffer::{Appender, Chunk};
use crate::sys::{Event, Interest, Poller, Wait, Wakeup};
use crate::transport::Transport;

/// One connection, as a kernel would hold it.
pub(super) struct Wire {
    pub input: VecDeque<u8>,
    pub input_ended: bool,
    pub output: Vec<u8>,
    pub output_ended: bool,
    /// The most output that the peer lets pile up unread.
    pub window: usize,
    pub reset: bool,
    watch: (u64, Interest),
}

/// All the wires of one loop. Their descriptors are negative, unlike any real one.
#[derive(Clone, Default)]
pub(super) struct Network(Rc<RefCell<Vec<Rc<RefCell<Wire>>>>>);

pub(super) struct Socket {
    pub wire: Rc<RefCell<Wire>>,
    index: usize,
}

impl Network {
    pub(super) fn connect(&self) -> Socket {
        let wire = Rc::new(RefCell::new(Wire {
            input: VecDeque::new(),
            input_ended: false,
            output: Vec::new(),
            output_ended: false,
            window: usize::MAX,
            reset: false,
            watch: (0, Interest::NONE),
        }));
        let mut wires = self.0.borrow_mut();
        wires.push(Rc::clone(&wire));
        Socket { wire, index: wires.len() - 1 }
    }
}

impl Wire {
    fn event(&self) -> Option<Event> {
        let readable = self.reset || self.input_ended || !self.input.is_empty();
        let (token, interest) = self.watch;
        let ready = interest & Interest::new(readable, self.reset || self.room() > 0);
        (ready != Interest::NONE).then_some(Event::new(token, ready))
    }

    fn room(&self) -> usize {
        self.window.saturating_sub(self.output.len())
    }

    fn check(&self) -> io::Result<()> {
        if self.reset { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) }
    }
}

/// Never sleeps: the test moves the clock.
impl Poller for Network {
    fn watch(&mut self, fd: RawFd, token: u64, _: Interest, new: Interest) -> io::Result<()> {
        let wires = self.0.borrow();
        let wire = usize::try_from(!fd).ok().and_then(|index| wires.get(index));
        let real =
            || io::Error::new(io::ErrorKind::Unsupported, "a test loop has no real descriptors");
        wire.ok_or_else(real)?.borrow_mut().watch = (token, new);
        Ok(())
    }

    fn wait(&mut self, _: Wait, events: &mut Vec<Event>) -> io::Result<Wakeup> {
        events.extend(self.0.borrow().iter().filter_map(|wire| wire.borrow().event()));
        Ok(Wakeup::Explained)
    }

    fn hand_over(&mut self, _: Option<Instant>) -> io::Result<()> {
        Ok(())
    }

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn rebuild(&mut self) -> io::Result<()> {
        self.0.borrow().iter().for_each(|wire| wire.borrow_mut().watch.1 = Interest::NONE);
        Ok(())
    }
}

impl Transport for Socket {
    fn descriptor(&self) -> RawFd {
        !(self.index as RawFd)
    }

    fn read(&mut self, buffer: &mut Appender) -> io::Result<Option<usize>> {
        let mut wire = self.wire.borrow_mut();
        wire.check()?;
        let count = wire.input.len().min(buffer.room());
        buffer.extend(&wire.input.make_contiguous()[..count]);
        wire.input.drain(..count);
        Ok((count > 0 || wire.input_ended).then_some(count))
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        let mut wire = self.wire.borrow_mut();
        wire.check()?;
        let (room, before) = (wire.room(), wire.output.len());
        match chunk {
            _ if room == 0 => return Ok(None),
            Chunk::Slices(slices) => {
                wire.output.extend(slices.iter().flat_map(|slice| slice.iter()).take(room))
            }
            Chunk::File(region, len) => {
                let mut bytes = vec![0; len.min(room)];
                let count = region.file().read_at(&mut bytes, region.offset())?;
                wire.output.extend(&bytes[..count]);
            }
        }
        Ok(Some(wire.output.len() - before))
    }

    fn shut_output(&mut self) -> io::Result<()> {
        let mut wire = self.wire.borrow_mut();
        wire.output_ended = true;
        wire.check()
    }

    fn unacknowledged(&self) -> u64 {
        0
    }

    fn take_error(&self) -> Option<io::Error> {
        self.wire.borrow().check().err()
    }

    fn reset_on_drop(&mut self) {
        self.wire.borrow_mut().reset = true;
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        Some((Ipv4Addr::LOCALHOST, 1).into())
    }

    fn peer_addr(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, (self.index as u16).wrapping_add(2)).into()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut wire = self.wire.borrow_mut();
        wire.output_ended |= !wire.reset;
    }
}
