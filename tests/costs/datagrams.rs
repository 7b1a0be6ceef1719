//! What a burst of datagrams costs, and what happens when the system will not take it.

use std::net::UdpSocket;

use eddyline::udp::{Bootstrap, Context, Datagram, Handler};
use eddyline::{EmbeddedLoop, Result};
use nix::errno::Errno;

use crate::Bench;
use crate::heap::allocations;
use crate::interposed::Call::*;
use crate::interposed::{count, counted, follow};
use crate::support::*;

struct Echo;

impl Handler for Echo {
    fn receive(&mut self, cx: &mut Context<'_, Self>, datagram: Datagram) -> Result<()> {
        cx.send(datagram)
    }
}

fn echo_and_client() -> (Bench, UdpSocket) {
    let embedded = EmbeddedLoop::new().unwrap();
    let socket = Bootstrap::new(embedded.handle()).bind("127.0.0.1:0", || Echo).unwrap();
    let mut bench = Bench { embedded, address: socket.local_addr() };
    bench.settle();
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    client.connect(bench.address).and(client.set_read_timeout(Some(PATIENCE))).unwrap();
    (bench, client)
}

/// Has `serve` answer `len` datagrams.
fn burst(client: &UdpSocket, len: u8, serve: impl FnOnce()) {
    (0..len).for_each(|n| _ = client.send(&[n; 64]).unwrap());
    serve();
    for n in 0..len {
        let mut reply = [0; 128];
        let len = client.recv(&mut reply).unwrap();
        assert_eq!(reply[..len], [n; 64]);
    }
}

#[test]
fn a_burst_costs_one_wait_one_receive_one_send_and_no_allocation() {
    let (mut bench, client) = echo_and_client();
    let mut round = || burst(&client, 30, || _ = bench.embedded.turn(None).unwrap());
    (0..10).for_each(|_| round());
    let calls = counted([EpollWait, Recvmmsg, Sendmmsg, EpollCtl], || {
        assert_eq!(allocations(|| (0..100).for_each(|_| round())), 0);
    });
    assert_eq!(calls, [100, 100, 100, 0]);
}

#[test]
fn a_turn_receives_no_more_than_its_budget() {
    let (mut bench, client) = echo_and_client();
    burst(&client, 100, || {
        assert_eq!(counted([Recvmmsg], || _ = bench.embedded.turn(None).unwrap()), [2]);
        bench.settle();
    });
}

#[test]
fn a_send_that_would_block_waits_for_room_and_loses_nothing() {
    let (mut bench, client) = echo_and_client();
    follow(|call, earlier| (call == Sendmmsg && earlier < 3).then_some(Err(Errno::EAGAIN)));
    burst(&client, 10, || bench.settle());
    assert_eq!([Sendmmsg, EpollCtl].map(count), [4, 2]);
}

#[test]
fn a_run_that_the_route_refuses_is_sent_singly_from_then_on() {
    let (mut bench, client) = echo_and_client();
    follow(|call, earlier| (call == Sendmmsg && earlier == 0).then_some(Err(Errno::EIO)));
    burst(&client, 10, || bench.settle());
    assert_eq!(count(Sendmmsg), 2);

    // With runs given up, the same failure has no second try, and costs one datagram.
    follow(|call, earlier| (call == Sendmmsg && earlier == 0).then_some(Err(Errno::EIO)));
    (0..2).for_each(|n| _ = client.send(&[n]).unwrap());
    bench.settle();
    let mut reply = [9];
    client.recv(&mut reply).unwrap();
    assert_eq!(reply, [1]);
}
