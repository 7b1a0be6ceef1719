//! One connection, on a plain socket, that is given a little to do in each sweep.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use nix::sys::socket::{setsockopt, sockopt};

use crate::random::Random;
use crate::server::ROUTES;

const SLOW_READ: usize = 4096;

#[derive(Debug, Default)]
pub struct Tally {
    pub checked_bytes: usize,
    pub read_slowly: usize,
    pub closed: usize,
    pub reset: usize,
}

pub struct Client {
    stream: TcpStream,
    route: u8,
    pub is_slow: bool,
    phase: Phase,
    /// What has yet to come back. The last `unsent` bytes of it have yet to go out.
    expected: VecDeque<u8>,
    unsent: usize,
}

#[derive(PartialEq)]
enum Phase {
    Talking { requests_left: u64 },
    HalfClosed,
}

fn unless_blocked(result: io::Result<usize>) -> Option<usize> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        result => Some(result.expect("the server broke a connection")),
    }
}

impl Client {
    pub fn new(server: SocketAddr, is_slow: bool, random: &mut Random) -> Self {
        let stream = TcpStream::connect(server).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream.set_nodelay(true).unwrap();
        let route = *random.pick(&ROUTES);
        let phase = Phase::Talking { requests_left: 1 + random.magnitude(7) };
        Self { stream, route, is_slow, phase, expected: VecDeque::new(), unsent: 0 }
    }

    pub fn wind_up(&mut self) {
        if let Phase::Talking { requests_left } = &mut self.phase {
            *requests_left = 0;
        }
    }

    /// Returns false when the connection is over.
    pub fn step(&mut self, random: &mut Random, tally: &mut Tally) -> bool {
        if self.unsent == 0 && self.phase == (Phase::Talking { requests_left: 0 }) {
            if random.below(4) == 0 {
                let at_once = libc::linger { l_onoff: 1, l_linger: 0 };
                setsockopt(&self.stream, sockopt::Linger, &at_once).unwrap();
                tally.reset += 1;
                return false;
            }
            self.stream.shutdown(Shutdown::Write).unwrap();
            self.phase = Phase::HalfClosed;
        }
        let is_open =
            self.expected.is_empty() && self.phase != Phase::HalfClosed || self.read(tally);
        if self.expected.is_empty() && random.below(8) == 0 {
            self.ask(random);
        }
        if self.unsent > 0 {
            let bytes = self.expected.make_contiguous();
            let written = self.stream.write(&bytes[bytes.len() - self.unsent..]);
            self.unsent -= unless_blocked(written).unwrap_or(0);
        }
        is_open
    }

    fn ask(&mut self, random: &mut Random) {
        let Phase::Talking { requests_left: left @ 1.. } = &mut self.phase else { return };
        *left -= 1;
        let frames = if self.is_slow { 16 } else { 1 + random.below(3) };
        for _ in 0..frames {
            let len = if self.is_slow { 20_000 } else { random.magnitude(13) as usize };
            self.expected.extend((1 + len as u32).to_be_bytes());
            self.expected.push_back(self.route);
            self.expected.extend(random.bytes(len));
        }
        self.unsent = self.expected.len();
    }

    fn read(&mut self, tally: &mut Tally) -> bool {
        let mut buffer = [0; 4 * SLOW_READ];
        let room = if self.is_slow { &mut buffer[..SLOW_READ] } else { &mut buffer };
        let Some(count) = unless_blocked(self.stream.read(room)) else { return true };
        assert!(self.expected.make_contiguous().starts_with(&room[..count]), "a wrong byte came");
        self.expected.drain(..count);
        tally.checked_bytes += count;
        tally.read_slowly += if self.is_slow { count } else { 0 };
        if count == 0 {
            assert!(self.expected.is_empty(), "the server closed with a reply unsent");
            tally.closed += 1;
        }
        count > 0
    }
}
