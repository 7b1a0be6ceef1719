//! Every byte that will be sent and every byte that has to come back, made in advance, so that
//! sending is taking a slice and checking is comparing one.

use std::ops::Range;

use bytes::BufMut;
use compare::{DELIMITER, PLAINTEXT, PLAINTEXT_PATH, put_varint};

use super::{Delivery, Traffic, Wire, http, site, websocket};

pub struct Script {
    pub traffic: Traffic,
    /// Messages repeat after this many. It is prime, so that a lost or repeated batch shows.
    pub period: usize,
    requests: Messages,
    replies: Messages,
}

/// One period and one batch more, so that any batch is contiguous.
struct Messages {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Script {
    pub fn new(traffic: Traffic) -> Self {
        let period = match traffic.wire {
            Wire::Download | Wire::Plaintext | Wire::File => 1,
            _ if traffic.smallest > 1024 => 3,
            _ => 251,
        };
        let mut random = fastrand::Rng::with_seed(1);
        let exchanges: Vec<_> = (0..period).map(|_| exchange(traffic, &mut random)).collect();
        let [mut requests, mut replies] =
            [(); 2].map(|()| Messages { bytes: Vec::new(), starts: vec![0] });
        for (request, reply) in exchanges.iter().cycle().take(period + traffic.in_flight) {
            requests.push(traffic.wire, request);
            replies.push(traffic.wire, reply);
        }
        Self { traffic, period, requests, replies }
    }

    /// How many bytes of the next batch are sent with this one.
    pub fn overhang(&self) -> usize {
        if self.traffic.delivery == Delivery::Straddling { self.traffic.smallest / 2 } else { 0 }
    }

    pub fn requests(&self, batch: Range<usize>, already_sent: usize) -> &[u8] {
        let Messages { bytes, starts } = &self.requests;
        &bytes[starts[batch.start] + already_sent..starts[batch.end] + self.overhang()]
    }

    pub fn replies(&self, batch: Range<usize>) -> &[u8] {
        let Messages { bytes, starts } = &self.replies;
        &bytes[starts[batch.start]..starts[batch.end]]
    }
}

/// A request and its reply. Of an HTTP response, that is the body alone.
fn exchange(traffic: Traffic, random: &mut fastrand::Rng) -> (Vec<u8>, Vec<u8>) {
    let payload = payload(traffic, random);
    match traffic.wire {
        Wire::Download => (Vec::new(), payload),
        Wire::Greeting => (payload.clone(), [b"Hello, ", &payload[..]].concat()),
        Wire::Plaintext => (http::get(PLAINTEXT_PATH), PLAINTEXT.into()),
        Wire::File => (http::get(&format!("/{}", site::FILE)), payload),
        Wire::WebSocket => {
            let mask = random.u32(..).to_be_bytes();
            (websocket::frame(&payload, Some(mask)), websocket::frame(&payload, None))
        }
        _ => (payload.clone(), payload),
    }
}

/// Letters, which suit every wire format.
fn payload(traffic: Traffic, random: &mut fastrand::Rng) -> Vec<u8> {
    let spread = traffic.largest as f64 / traffic.smallest as f64;
    let size = (traffic.smallest as f64 * spread.powf(random.f64())).round() as usize;
    let alphabet = if traffic.wire == Wire::Greeting { b'0'..=b'0' } else { b'a'..=b'z' };
    (0..size).map(|_| random.u8(alphabet.clone())).collect()
}

impl Messages {
    fn push(&mut self, wire: Wire, payload: &[u8]) {
        match wire {
            Wire::Length | Wire::Greeting => self.bytes.put_u32(payload.len() as u32),
            Wire::Varint => put_varint(&mut self.bytes, payload.len()),
            _ => {}
        }
        self.bytes.extend(payload);
        match wire {
            Wire::Lines => self.bytes.push(b'\n'),
            Wire::Delimited => self.bytes.extend(DELIMITER),
            _ => {}
        }
        self.starts.push(self.bytes.len());
    }
}
