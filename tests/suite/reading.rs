//! Input: its order, its pauses and its buffers.

use std::io::Write;
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

use bytes::Bytes;
use eddyline::codec::{LengthField, Lines};
use eddyline::testing::TestLoop;
use eddyline::{ChannelOptions, CloseReason, ErrorKind, Frame, ReadMode};

use crate::random::for_each_seed;
use crate::support::*;

#[test]
fn all_data_comes_before_the_end_even_on_the_smallest_budget() {
    let rig = Rig::new();
    let (received, pieces) = mpsc::channel();
    let address = rig.serve_with(ChannelOptions::new().read_budget(1), move |p, probe: Probe| {
        let received = received.clone();
        p.handler(probe.on_read(move |_, bytes| Ok(received.send(bytes).unwrap())))
    });
    let sent = pattern(3 * MIB + 1);
    connect(address).write_all(&sent).unwrap();
    assert_eq!(rig.log.closed().reason, CloseReason::PeerClosed);
    assert!(pieces.try_iter().collect::<Vec<_>>().concat() == sent);
    assert_eq!(rig.log.input().last().unwrap(), "input closed");
}

#[test]
fn a_pause_stops_delivery_at_once_and_a_resume_needs_no_new_input() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| {
        p.codec(Lines::new()).handler(probe.on_read(|cx, line| {
            Ok(if line == "0" {
                cx.pause_reading()
            })
        }))
    });
    client.write_all(b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    rig.log.wait_for("read");
    rig.assert_idle();
    assert_eq!(rig.log.input(), ["read 0"]);
    rig.log.channel::<Frame>(0).resume_reading();
    rig.log.closed();
    assert_eq!(
        rig.log.input(),
        Vec::from_iter((0..10).map(|n| format!("read {n}")).chain(["input closed".into()]))
    );
}

#[test]
fn reading_on_demand_gives_one_message_for_each_request() {
    let (test, log) = (TestLoop::new(), Log::default());
    let on_demand = ChannelOptions::new().read_mode(ReadMode::OnDemand);
    let peer = test.open_with(on_demand, |p| p.codec(Lines::new()).handler(echo(log.probe())));
    peer.send("a\nb\nc");
    assert_eq!(peer.unread(), 5);
    for expected in ["a\n", "b\n", ""] {
        peer.channel().resume_reading();
        assert_eq!(peer.receive(), expected);
    }
    peer.send("\nd\n");
    assert_eq!(peer.receive(), "c\n");
}

#[test]
fn a_frame_over_the_limit_is_refused_from_its_header_and_earlier_replies_arrive() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe| p.codec(LengthField::u32_be()).handler(echo(probe)));
    let replies = [framed("one"), framed(pattern(MIB))].concat();
    client
        .write_all(
            &[&replies[..], &(16 * MIB as u32 + 1).to_be_bytes(), b"the body begins"].concat(),
        )
        .unwrap();
    assert!(read_to_end(client) == replies);
    let error = rig.log.closed().error.unwrap();
    assert_eq!(
        error.to_string(),
        "the peer sent a frame of 16777217 bytes, over the limit of 16777216"
    );
    assert_eq!(rig.log.count("error"), 1);
}

#[test]
fn half_a_frame_before_the_end_is_one_error() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe| p.codec(LengthField::u32_be()).handler(echo(probe)));
    client.write_all(&[&framed("whole")[..], &framed("half")[..6]].concat()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_to_end(client), framed("whole"));
    assert!(matches!(rig.log.closed().error.unwrap().kind(), ErrorKind::Truncated));
    assert_eq!(rig.log.count("error"), 1);
}

#[test]
fn frames_of_any_size_survive_any_split_and_any_pause() {
    for_each_seed(60, |random| {
        let (test, log) = (TestLoop::new(), Log::default());
        let bodies: Vec<_> = (0..40).map(|_| random.magnitude(17) as usize).collect();
        let stream: Vec<_> = bodies.into_iter().flat_map(|len| framed(random.bytes(len))).collect();
        let pausing_echo = log.probe().on_read(|cx, frame: Frame| {
            if frame.len().is_multiple_of(3) {
                cx.pause_reading();
                cx.schedule(ms(1), |_, cx| Ok(cx.resume_reading()));
            }
            cx.write(frame)
        });
        let peer = test.open(|p| p.codec(LengthField::u32_be()).handler(pausing_echo));
        let mut rest = &stream[..];
        while !rest.is_empty() {
            peer.send(rest.split_off(..rest.len().min(random.magnitude(16) as usize)).unwrap());
            test.advance(ms(random.below(2) as u64));
        }
        peer.half_close();
        test.advance(secs(1));
        assert!(peer.receive() == stream);
        peer.outcome().unwrap().unwrap();
    });
}

#[test]
fn frames_outlive_their_read_on_other_threads() {
    let (test, (kept, frames)) = (TestLoop::new(), mpsc::channel::<Frame>());
    let checker = thread::spawn(move || {
        let check = |(nth, frame): (usize, Frame)| frame.clone() == nth.to_string();
        frames.into_iter().enumerate().map(check).filter(|&intact| intact).count()
    });
    let probe: Probe = Log::default().probe();
    let peer = test.open(|p| {
        p.codec(Lines::new()).handler(probe.on_read(move |_, line| Ok(kept.send(line).unwrap())))
    });
    for batch in 0..50 {
        peer.send(String::from_iter(
            (batch * 1000..(batch + 1) * 1000).map(|nth| format!("{nth}\n")),
        ));
    }
    peer.half_close();
    assert_eq!(checker.join().unwrap(), 50_000);
}

#[test]
fn a_frame_converts_to_and_from_bytes_without_a_copy() {
    let bytes = Bytes::from(pattern(100));
    let mut frame = Frame::from(bytes.clone());
    assert_eq!(frame.as_ptr(), bytes.as_ptr());
    frame.advance(10);
    frame.truncate(20);
    assert_eq!(Bytes::from(frame).as_ptr_range(), bytes[10..30].as_ptr_range());

    let pooled = Frame::copy_from_slice(b"pooled");
    assert_eq!(Bytes::from(pooled.clone()).as_ptr_range(), pooled.as_ptr_range());
    assert_eq!(pooled.as_ptr().addr() % 64, 0);
}

#[test]
#[should_panic = "past the end of a frame"]
fn a_frame_cannot_be_cut_past_its_end() {
    Frame::from("abc").advance(4);
}
