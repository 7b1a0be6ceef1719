//! Memory under HTTP and WebSocket.

use eddyline::http::{Inbound, Outbound, Request, Response, ServerCodec, StatusCode};
use eddyline::testing::TestLoop;
use eddyline::websocket::{Message, WebSocket};
use eddyline::{Context, Handler, Result};

use crate::heap::{allocations, growth};
use crate::support::*;

struct Hello;

impl Handler for Hello {
    type In = Inbound<Request>;
    type Out = Outbound<Response>;

    fn read(&mut self, cx: &mut Context<'_, Self>, part: Inbound<Request>) -> Result<()> {
        match part {
            Inbound::End(_) => cx.write(Response::new(StatusCode::OK).body("hello")),
            _ => Ok(()),
        }
    }
}

#[test]
fn the_http_codec_allocates_nothing_for_a_request() {
    let peer = TestLoop::new().open(|p| p.stage(ServerCodec::new()).handler(Hello));
    let requests = "GET / HTTP/1.1\r\nHost: a\r\nAccept: */*\r\n\r\n".repeat(100);
    let round = || {
        peer.send(&requests);
        assert_eq!(peer.receive().len(), 100 * 80);
    };
    (0..5).for_each(|_| round());
    // The in-memory socket makes a few for each batch.
    assert!(allocations(round) < 20);
}

#[test]
fn endless_empty_continuations_and_a_length_that_lies_cost_no_memory() {
    let handler = Log::default().probe::<Message, Message>();
    let peer = TestLoop::new().open(|p| p.stage(WebSocket::server()).handler(handler));
    peer.send([0x01, 0x80, 1, 2, 3, 4]);
    let continuations = [0, 0x80, 1, 2, 3, 4].repeat(10_000);
    let flood = || (0..10).for_each(|_| peer.send(&continuations));
    flood();
    assert!(growth(flood) < 10_000);
    assert!(growth(|| peer.send([0x80, 0xff, 0, 0, 0, 0, 1, 0, 0, 0, 1, 2, 3, 4, 5])) < 1000);
    assert!(!peer.output_ended());
}
