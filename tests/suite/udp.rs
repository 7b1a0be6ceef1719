//! Datagram channels, on loopback and in memory.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::mpsc::{Receiver, Sender, channel};

use eddyline::testing::TestLoop;
use eddyline::udp::{Bootstrap, Channel, Context, Datagram, Handler, Interface};
use eddyline::{CloseReason, Closed, Error, EventLoopGroup, Frame, LoopState, Result};

use crate::support::*;

const ANY_PORT: &str = "127.0.0.1:0";
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 255, 7, 7);
const LOOPBACK: Interface = Interface::Address(Ipv4Addr::LOCALHOST);

#[derive(Debug, PartialEq)]
enum Seen {
    Datagram(Datagram),
    Writable(bool),
    Error(String),
    Inactive(CloseReason, u64),
}

/// Reports what it sees, and obeys some datagrams.
struct Witness(Sender<Seen>);

impl Handler for Witness {
    fn receive(&mut self, cx: &mut Context<'_, Self>, datagram: Datagram) -> Result<()> {
        _ = self.0.send(Seen::Datagram(datagram.clone()));
        match &datagram.bytes[..] {
            b"pause" => cx.pause_reading(),
            b"panic" => panic!("as asked"),
            b"fail" => return Err(Error::other("fatal")),
            [b'!', ..] => return cx.send(datagram),
            _ => {}
        }
        Ok(())
    }

    fn writability_changed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        _ = self.0.send(Seen::Writable(cx.is_writable()));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<'_, Self>, error: Error) -> Result<()> {
        _ = self.0.send(Seen::Error(error.to_string()));
        if error.to_string() == "fatal" { Err(error) } else { Ok(()) }
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        _ = self.0.send(Seen::Inactive(closed.reason, closed.unsent));
    }
}

struct Witnessed {
    socket: Channel,
    seen: Receiver<Seen>,
}

impl Witnessed {
    fn on(bootstrap: Bootstrap, address: &str) -> Self {
        let (sender, seen) = channel();
        Self { socket: bootstrap.bind(address, || Witness(sender)).unwrap(), seen }
    }

    fn new(bootstrap: Bootstrap) -> Self {
        Self::on(bootstrap, ANY_PORT)
    }

    fn address(&self) -> SocketAddr {
        self.socket.local_addr()
    }

    fn send(&self, bytes: impl Into<Frame>, peer: SocketAddr) {
        self.socket.send(Datagram { bytes: bytes.into(), peer }).unwrap();
    }

    fn next(&self) -> Seen {
        self.seen.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    fn datagram(&self) -> Datagram {
        match self.next() {
            Seen::Datagram(datagram) => datagram,
            other => panic!("{other:?} is no datagram"),
        }
    }

    #[track_caller]
    fn assert_error(&self, expected: &str) {
        match self.next() {
            Seen::Error(error) => assert_fails(Err::<(), _>(error), expected),
            other => panic!("{other:?} is no error"),
        }
    }

    fn so_far(&self) -> Vec<Seen> {
        self.seen.try_iter().collect()
    }

    fn call(&self, action: fn(&mut Context<'_, Witness>) -> Result<()>) -> Result<()> {
        outcome(self.socket.call(move |_, cx| action(cx)))
    }
}

fn real() -> Bootstrap {
    Bootstrap::new(EventLoopGroup::builder().loops(1).build().unwrap())
}

pub fn plain_socket() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut bytes = vec![0; 1 << 16];
    let len = socket.recv(&mut bytes).unwrap();
    bytes[..len].to_vec()
}

/// A port that refuses everyone else's datagrams, and that nobody can take meanwhile.
fn refusing_port() -> (UdpSocket, SocketAddr) {
    let (socket, address) = plain_socket();
    socket.connect(address).unwrap();
    (socket, address)
}

#[test]
fn datagrams_from_empty_to_the_largest_arrive_whole() {
    for (address, largest) in [(ANY_PORT, 65_507), ("[::1]:0", 65_527)] {
        let [one, other] = [(); 2].map(|()| Witnessed::on(real(), address));
        for len in [0, 1, 1472, largest] {
            one.send(pattern(len), other.address());
            assert!(
                other.datagram() == Datagram { bytes: pattern(len).into(), peer: one.address() }
            );
        }
    }
}

#[test]
fn a_burst_keeps_its_order_its_boundaries_and_its_peers() {
    let (sender, peers) = (Witnessed::new(real()), [plain_socket(), plain_socket()]);
    let lens = [9, 9, 9, 4, 9, 0, 0, 9, 20, 20, 3000, 3000];
    let burst = Vec::from_iter((0..60).map(|n| (n / 25 % 2, vec![n as u8; lens[n % lens.len()]])));
    let datagrams = burst.iter().map(|(to, bytes)| (bytes.clone().into(), peers[*to].1));
    let datagrams = Vec::from_iter(datagrams.map(|(bytes, peer)| Datagram { bytes, peer }));
    done(
        sender
            .socket
            .call::<Witness, _>(|_, cx| datagrams.into_iter().try_for_each(|d| cx.send(d))),
    );
    for (to, bytes) in burst {
        assert_eq!(receive(&peers[to].0), bytes);
    }
}

#[test]
fn a_datagram_over_the_limit_is_an_error_and_the_next_arrives() {
    let (receiver, (peer, _)) = (Witnessed::new(real().max_len(4)), plain_socket());
    for bytes in ["12345", "1234"] {
        peer.send_to(bytes.as_bytes(), receiver.address()).unwrap();
    }
    receiver.assert_error("5 bytes, over the limit of 4");
    assert_eq!(receiver.datagram().bytes, "1234");
}

#[test]
fn a_datagram_that_the_system_refuses_is_reported_and_the_next_leaves() {
    let (sender, (peer, address)) = (Witnessed::new(real()), plain_socket());
    sender.send(pattern(65_508), address);
    sender.send("next", address);
    sender.assert_error("cannot send 65508 bytes to 127.0.0.1");
    assert_eq!(receive(&peer), b"next");
    done(sender.socket.close());
}

#[test]
fn a_closed_port_is_reported_even_while_paused_and_the_channel_stays_open() {
    let (_port, address) = refusing_port();
    let sender = Witnessed::new(real().connect(address));
    for change in [Channel::pause_reading, Channel::resume_reading] {
        change(&sender.socket);
        sender.send("anyone?", address);
        sender.assert_error("refused");
    }
    done(sender.socket.close());
}

#[test]
fn an_earlier_datagrams_error_does_not_cost_a_later_one() {
    let (test, address) = (TestLoop::new(), "127.0.0.1:7000".parse().unwrap());
    let sender = Witnessed::new(Bootstrap::new(test.handle()).connect(address));
    sender.socket.pause_reading();
    sender.send("early", address);
    test.run();
    let receiver = Witnessed::on(Bootstrap::new(test.handle()), "127.0.0.1:7000");
    sender.send("late", address);
    test.run();
    sender.assert_error("refused");
    assert_eq!(receiver.datagram().bytes, "late");
}

#[test]
fn a_connected_socket_talks_to_its_peer_alone() {
    let ((peer, address), (stranger, elsewhere)) = (plain_socket(), plain_socket());
    let ours = Witnessed::new(real().connect(address));
    stranger.send_to(b"stranger", ours.address()).unwrap();
    peer.send_to(b"!peer", ours.address()).unwrap();
    assert_eq!(ours.datagram().bytes, "!peer");
    assert_eq!((receive(&peer), ours.socket.peer_addr()), (b"!peer".to_vec(), Some(address)));
    assert_fails(ours.socket.send(Datagram { bytes: "".into(), peer: elsewhere }), "another peer");
}

#[test]
#[cfg(dual_stack)]
fn an_ipv6_socket_knows_an_ipv4_peer_by_its_ipv4_address() {
    let (ours, (peer, address)) = (Witnessed::on(real(), "[::ffff:127.0.0.1]:0"), plain_socket());
    peer.send_to(b"!", ours.address()).unwrap();
    assert_eq!((ours.datagram().peer, receive(&peer)), (address, b"!".to_vec()));
}

#[test]
fn a_pause_takes_effect_inside_a_batch_and_loses_nothing() {
    let test = TestLoop::new();
    let [sender, receiver] = [(); 2].map(|()| Witnessed::new(Bootstrap::new(test.handle())));
    ["a", "pause", "b", "c"].into_iter().for_each(|text| sender.send(text, receiver.address()));
    test.run();
    assert_eq!(receiver.so_far().len(), 2);
    receiver.socket.resume_reading();
    test.run();
    assert_eq!([receiver.datagram().bytes, receiver.datagram().bytes], ["b", "c"]);
}

#[test]
fn a_full_queue_hands_the_datagram_back_until_it_has_drained() {
    let test = TestLoop::new();
    let sender = Witnessed::new(Bootstrap::new(test.handle()).max_pending(10 * 100));
    let datagram = Datagram { bytes: "1234".into(), peer: "127.0.0.1:7000".parse().unwrap() };
    (0..10).for_each(|_| sender.socket.send(datagram.clone()).unwrap());
    let refused = sender.socket.send(datagram.clone()).unwrap_err();
    assert!(refused.message == datagram && !sender.socket.is_writable());
    let from_handler = sender.socket.call::<Witness, _>(|_, cx| cx.send(datagram));
    let writable = sender.socket.writable();
    assert_fails(test.result(from_handler), "limit of 1000 bytes");
    test.result(writable).unwrap();
    assert_eq!(sender.so_far(), [Seen::Writable(false), Seen::Writable(true)]);
}

#[test]
fn back_pressure_keeps_replies_within_the_cap() {
    for (is_on, replies) in [(true, 30), (false, 10)] {
        let test = TestLoop::new();
        let small = Bootstrap::new(test.handle()).max_pending(10 * 100).back_pressure(is_on);
        let (echo, asker) = (Witnessed::new(small), Witnessed::new(Bootstrap::new(test.handle())));
        (0..30).for_each(|_| asker.send("!234", echo.address()));
        asker.socket.pause_reading();
        test.run();
        let refused = echo.so_far().iter().filter(|seen| matches!(seen, Seen::Error(_))).count();
        assert_eq!(30 - refused, replies);
    }
}

#[test]
fn a_close_sends_what_was_accepted_or_counts_it() {
    for (linger, delivered) in [(secs(1), 300), (secs(0), 256)] {
        let test = TestLoop::new();
        let bootstrap = Bootstrap::new(test.handle()).linger(linger);
        let [sender, receiver] = [(); 2].map(|()| Witnessed::new(bootstrap.clone()));
        let datagram = Datagram { bytes: "1234".into(), peer: receiver.address() };
        (0..300).for_each(|_| sender.socket.send(datagram.clone()).unwrap());
        let closed = sender.socket.close();
        assert_fails(sender.socket.send(datagram), "closed");
        assert_eq!(test.result(closed).is_ok(), delivered == 300);
        assert_eq!(receiver.so_far().len(), delivered);
        let unsent = 100 * (300 - delivered as u64);
        assert_eq!(sender.so_far(), [Seen::Inactive(CloseReason::Requested, unsent)]);
        assert_fails(test.result(sender.socket.writable()), "closed");
    }
}

#[test]
fn the_first_handle_keeps_the_group_and_its_drop_drains_the_queue() {
    let (sender, (peer, address)) = (Witnessed::new(real()), plain_socket());
    sender.send("last", address);
    let clone = sender.socket.clone();
    drop(sender.socket);
    assert_eq!(clone.event_loop().state(), LoopState::Terminated);
    assert_eq!(sender.seen.try_recv(), Ok(Seen::Inactive(CloseReason::Shutdown, 0)));
    assert_eq!(receive(&peer), b"last");
}

#[test]
fn a_panic_or_a_returned_error_closes_the_channel_and_frees_its_port() {
    let test = TestLoop::new();
    let sender = Witnessed::new(Bootstrap::new(test.handle()));
    for (command, cause) in [("panic", "as asked"), ("fail", "fatal")] {
        let victim = Witnessed::on(Bootstrap::new(test.handle()), "127.0.0.1:7000");
        sender.send(command, victim.address());
        assert_fails(test.result(victim.socket.closed()), cause);
        assert_eq!(victim.so_far().pop(), Some(Seen::Inactive(CloseReason::Failed, 0)));
    }
    let unmade = Bootstrap::new(test.handle()).bind::<Witness>(ANY_PORT, || panic!("no handler"));
    assert_fails(test.result(unmade.unwrap().closed()), "no handler");
}

#[test]
fn timers_get_the_handler_and_die_with_the_channel() {
    let test = TestLoop::new();
    let ours = Witnessed::new(Bootstrap::new(test.handle()));
    for delay in [secs(1), secs(3)] {
        let tick = |_: &mut Witness, _: &mut Context<'_, Witness>| Err(Error::other("tick"));
        ours.socket.call(move |_, cx| {
            cx.schedule(delay, tick);
            Ok(())
        });
    }
    test.advance(secs(2));
    ours.socket.close();
    test.advance(secs(2));
    let closed = Seen::Inactive(CloseReason::Requested, 0);
    assert_eq!(ours.so_far(), [Seen::Error("tick".into()), closed]);
}

#[test]
fn members_of_a_group_get_its_datagrams() {
    let member = || real().reuse_address(true).join(GROUP, LOOPBACK);
    let first = Witnessed::on(member(), &format!("{GROUP}:0"));
    let second = Witnessed::on(member(), &first.address().to_string());
    let sending = real().multicast_interface(LOOPBACK).multicast_hops(0).multicast_loop(true);
    let sender = Witnessed::new(sending);
    sender.send("to all", first.address());
    assert_eq!([first.datagram().bytes, second.datagram().bytes], ["to all"; 2]);

    first.call(|cx| cx.leave(GROUP, LOOPBACK)).unwrap();
    assert_fails(first.call(|cx| cx.leave(GROUP, LOOPBACK)), "cannot leave the multicast group");
    first.call(|cx| cx.join(GROUP, LOOPBACK)).unwrap();
    assert_fails(first.call(|cx| cx.join(GROUP, Interface::Index(1))), "by its address");
}

#[test]
fn an_adopted_socket_keeps_its_peer_and_gets_the_options() {
    let ((socket, address), (peer, elsewhere)) = (plain_socket(), plain_socket());
    socket.connect(elsewhere).unwrap();
    let (copy, bootstrap) = (socket.try_clone().unwrap(), real().broadcast(true).multicast_hops(7));
    let adopted = bootstrap.adopt(socket, || Witness(channel().0)).unwrap();
    peer.send_to(b"!", address).unwrap();
    assert_eq!((receive(&peer), adopted.peer_addr()), (b"!".to_vec(), Some(elsewhere)));
    assert!(copy.broadcast().unwrap() && copy.multicast_ttl_v4().unwrap() == 7);
}

#[test]
fn bad_addresses_and_settings_are_refused() {
    let (make, (_taken, address)) = (|| Witness(channel().0), plain_socket());
    assert_fails(real().bind(address, make), "in use");
    assert_fails(real().bind(std::path::Path::new("socket"), make), "needs an IP address");
    assert_fails(real().max_pending(95).bind(ANY_PORT, make), "max_pending");
    assert_fails(real().connect("[::1]:7000").bind(ANY_PORT, make), "cannot connect to");
    assert_fails(real().join(Ipv4Addr::LOCALHOST, LOOPBACK).bind(ANY_PORT, make), "cannot join");
    assert_fails(real().adopt(TcpListener::bind(ANY_PORT).unwrap(), make), "not a datagram socket");
}

#[test]
fn traffic_is_counted_and_calls_and_destinations_are_checked() {
    let test = TestLoop::new();
    let bootstrap = Bootstrap::new(test.handle()).max_pending(960);
    let socket = bootstrap.bind(ANY_PORT, || Witness(channel().0)).unwrap();
    let to = |peer| Datagram { bytes: "12345".into(), peer };
    socket.send(to(socket.local_addr())).unwrap();
    assert_fails(socket.send(to(ANY_PORT.parse().unwrap())), "port 0");
    let calls = Vec::from_iter((0..12).map(|_| socket.call(|_: &mut Witness, _| Ok(()))));
    assert_eq!(calls.into_iter().map_while(|call| test.result(call).ok()).count(), 11);
    test.result(socket.close()).unwrap();
    let metrics = test.handle().metrics();
    assert_eq!((metrics.bytes_written, metrics.bytes_read, metrics.closes.requested), (5, 5, 1));
}
