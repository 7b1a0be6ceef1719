//! Peers that do not read.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use eddyline::codec::LengthField;
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Bootstrap, Channel, ChannelOptions, Frame};

use crate::support::*;

fn pending(channel: &Channel<Frame>) -> eddyline::Completion<u64> {
    channel.call(|_: &mut Probe, cx| Ok(cx.pending_bytes()))
}

fn stalled(test: &TestLoop, options: ChannelOptions, probe: Probe) -> TestPeer<Frame> {
    let peer = test.open_with(options, |p| p.handler(probe));
    peer.set_window(0);
    peer
}

#[test]
fn a_peer_that_never_reads_costs_bounded_memory_and_no_turns() {
    let rig = Rig::new();
    let client = rig.client(|p, probe| p.codec(LengthField::u32_be()).handler(echo(probe)));
    let batch = framed(pattern(1020)).repeat(64);
    let sent = fill(&client, &batch);
    rig.assert_idle();
    assert!(
        done(pending(&rig.log.channel(0))) < (64 + 256 + 2) * 1024,
        "the high watermark and one read"
    );
    let whole_frames = sent / 1024 * 1024;
    assert!(
        read_exactly(&client, whole_frames) == batch.repeat(sent / batch.len() + 1)[..whole_frames]
    );
}

#[test]
fn decoding_stops_when_small_requests_have_large_replies() {
    let (test, log, reply) = (TestLoop::new(), Log::default(), Frame::from(pattern(100_000)));
    let amplifier: Probe = log.probe().on_read(move |cx, _| cx.write(reply.clone()));
    let peer = test.open(|p| p.codec(LengthField::u32_be()).handler(amplifier));
    peer.set_window(0);
    peer.send(framed("").repeat(200));
    assert_eq!(log.count("read"), MIB / 100_000 + 1);
    peer.set_window(usize::MAX);
    assert_eq!(peer.receive().len(), 200 * 100_004);
}

#[test]
fn writability_follows_the_watermarks() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = stalled(&test, ChannelOptions::new().watermarks(100, 200), echo(log.probe()));
    peer.send([0; 200]);
    assert!(peer.channel().is_writable());
    peer.send([0; 1]);
    let room = peer.channel().writable();
    peer.send([0; 7]);
    assert_eq!((peer.unread(), peer.channel().is_writable()), (7, false));
    peer.set_window(100);
    assert_eq!((peer.unread(), room.is_complete()), (7, false));
    peer.set_window(101);
    assert_eq!((peer.unread(), room.is_complete()), (0, true));
    assert_eq!(log.only(&["writable", "unwritable"]), ["unwritable", "writable"]);
}

#[test]
fn the_users_pause_and_the_outputs_are_separate_reasons() {
    let test = TestLoop::new();
    let peer = stalled(&test, ChannelOptions::new().watermarks(0, 1), echo(Log::default().probe()));
    peer.send("fill");
    peer.channel().pause_reading();
    peer.channel().resume_reading();
    peer.send("more");
    assert_eq!(peer.unread(), 4);
    peer.channel().pause_reading();
    peer.set_window(usize::MAX);
    assert_eq!((peer.receive(), peer.unread()), ("fill".into(), 4));
    peer.channel().resume_reading();
    assert_eq!(peer.receive(), "more");
}

#[test]
fn the_rule_can_be_switched_off_and_the_cap_then_ends_the_channel() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = stalled(&test, ChannelOptions::new().max_pending(MIB), echo(log.probe()));
    peer.send(pattern(4 * MIB));
    assert!(peer.outcome().is_none());
    peer.channel().call(|_: &mut Probe, cx| Ok(cx.set_back_pressure(false)));
    assert_fails(peer.outcome().unwrap(), "reached the limit of 1048576 bytes of unsent output");
    assert!(log.closed().unsent >= MIB as u64 / 2);
}

#[test]
fn tiny_writes_from_another_thread_count_before_the_loop_sees_them() {
    let test = TestLoop::new();
    let peer = stalled(&test, ChannelOptions::new().max_pending(MIB), Log::default().probe());
    let (channel, weight) = (peer.channel().clone(), 1 + 96);
    let (until_unwritable, until_full) = thread::spawn(move || {
        let writes = |go_on: &dyn Fn() -> bool| {
            (0..).take_while(|_| go_on() && channel.write("x".into()).is_ok()).count()
        };
        (writes(&|| channel.is_writable()), writes(&|| true))
    })
    .join()
    .unwrap();
    assert_eq!(
        (until_unwritable, until_unwritable + until_full),
        (64 * 1024 / weight + 1, MIB / weight)
    );
    peer.set_window(usize::MAX);
    assert_eq!(peer.receive().len(), MIB / weight);
    assert!(peer.channel().is_writable());
}

#[test]
fn a_full_channel_hands_the_message_back_and_stays_open() {
    let test = TestLoop::new();
    let peer = stalled(&test, ChannelOptions::new().max_pending(MIB), Log::default().probe());
    let write = || peer.channel().write(pattern(600_000).into());
    write().unwrap();
    let refused = test.enter(|_| write()).unwrap_err();
    assert_eq!(refused.message.len(), 600_000);
    assert_fails(write(), "limit of 1048576 bytes");
    assert!(peer.outcome().is_none());
}

#[test]
fn a_thread_can_block_for_room() {
    let rig = Rig::new();
    let client = connect(
        rig.serve_with(ChannelOptions::new().max_pending(256 * 1024), |p, probe: Probe| {
            p.handler(probe)
        }),
    );
    let (channel, sent) = (rig.log.channel::<Frame>(0), pattern(32 * MIB));
    thread::scope(|scope| {
        scope.spawn(|| {
            sent.chunks(10_000)
                .for_each(|chunk| channel.write_blocking(chunk.to_vec().into()).unwrap())
        });
        eventually(|| !channel.is_writable());
        assert!(read_exactly(&client, sent.len()) == sent);
    });
    reset(client);
    assert!(outcome(channel.closed()).is_err());
    assert_fails(channel.write_blocking("late".into()), "closed");
}

#[test]
fn output_that_does_not_move_times_out_and_any_progress_restarts_the_clock() {
    let test = TestLoop::new();
    let peer = stalled(&test, ChannelOptions::new(), Log::default().probe());
    peer.channel().write(pattern(1000).into()).unwrap();
    for window in 1..=10 {
        test.advance(secs(59));
        peer.set_window(window);
    }
    test.advance(secs(59));
    assert!(peer.outcome().is_none());
    test.advance(secs(16));
    assert_fails(
        peer.outcome().unwrap(),
        "timed out after 60s waiting for the peer to take output",
    );
}

#[test]
fn a_connecting_channel_keeps_reading_while_it_is_full() {
    let (rig, listener) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let log = rig.log.clone();
    let connecting = Bootstrap::new(&rig.group)
        .connect(listener.local_addr().unwrap(), move |p| p.handler::<Probe>(log.probe()));
    done(connecting).write(pattern(32 * MIB).into()).unwrap();
    let (mut peer, _) = listener.accept().unwrap();
    rig.log.wait_for("unwritable");
    peer.write_all(b"still heard").unwrap();
    rig.log.wait_for("read still heard");
}

#[test]
fn linked_channels_read_only_as_fast_as_the_other_writes() {
    let (test, log) = (TestLoop::new(), Log::default());
    let sink = stalled(&test, ChannelOptions::new(), log.probe());
    let target = sink.channel().clone();
    let source = stalled(
        &test,
        ChannelOptions::new(),
        Log::default().probe().on_read(move |_, bytes| Ok(drop(target.write(bytes)))),
    );
    source.channel().link(sink.channel());
    source.send(pattern(4 * MIB));
    assert!(source.unread() >= 3 * MIB);
    sink.send("its own rule is off");
    assert_eq!(log.count("read its own"), 1);

    sink.set_window(MIB);
    assert!((0..4).map(|_| sink.receive()).collect::<Vec<_>>().concat() == pattern(4 * MIB));
    source.send(pattern(4 * MIB));
    assert!(source.unread() > 0);
    sink.reset();
    assert_eq!(source.unread(), 0, "closing undoes the link");
}
