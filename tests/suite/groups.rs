//! Many channels as one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use eddyline::codec::{Lines, Utf8};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{
    ChannelGroup, ChannelOptions, Decoder, Encoder, EventLoopGroup, Frame, Input, Result,
    ServerBootstrap, Sink,
};

use crate::support::*;

fn both_kinds() -> [ChannelGroup<Frame>; 2] {
    [ChannelGroup::new(), ChannelGroup::encoding_once(Lines::new())]
}

fn member(test: &TestLoop, group: &ChannelGroup<Frame>) -> TestPeer<Frame> {
    let room = group.clone();
    let probe: Probe = Log::default()
        .probe()
        .tolerating_errors()
        .on_read(move |cx, line| Ok(room.write_from(cx, line)));
    let peer = test.open_with(ChannelOptions::new().max_pending(4 * MIB), |p| {
        p.codec(Lines::new()).handler(probe)
    });
    assert!(group.insert(peer.channel().clone()));
    peer
}

#[test]
fn a_message_reaches_those_who_are_members_when_it_is_written() {
    for group in both_kinds() {
        let test = TestLoop::new();
        let [stays, leaves, joins] = [(); 3].map(|()| member(&test, &group));
        assert!(!group.insert(stays.channel().clone()) && group.remove(joins.channel().id()));
        group.write("1".into()).unwrap();
        assert!(group.remove(leaves.channel().id()) && group.insert(joins.channel().clone()));
        ["cannot\nbe encoded", "2"].into_iter().for_each(|line| group.write(line.into()).unwrap());
        stays.send("3\n");
        assert_eq!(
            [stays.receive(), leaves.receive(), joins.receive()],
            ["1\n2\n", "1\n", "2\n3\n"]
        );
        stays.reset();
        assert_eq!(group.len(), 1);
    }
}

#[test]
fn a_close_waits_for_the_groups_messages() {
    for group in both_kinds() {
        let test = TestLoop::new();
        let peers = [(); 2].map(|()| member(&test, &group));
        test.enter(|_| {
            group.write("bye".into()).unwrap();
            peers[0].channel().close();
        });
        test.run();
        group.write("too late for one".into()).unwrap();
        test.run();
        assert_eq!((group.len(), peers[1].receive()), (2, "bye\ntoo late for one\n".into()));
        group.write("bye".into()).unwrap();
        let closed = group.close();
        for peer in &peers {
            assert_eq!((peer.receive(), peer.output_ended()), ("bye\n".into(), true));
            peer.half_close();
        }
        test.result(closed).unwrap();
        assert!(group.is_empty());
    }
}

#[test]
fn a_slow_member_is_aborted_and_costs_the_others_nothing() {
    for group in both_kinds() {
        let test = TestLoop::new();
        let [publisher, slow, fast] = [(); 3].map(|()| member(&test, &group));
        slow.set_window(0);
        let lines = format!("{:999}\n", "news").repeat(6000);
        publisher.send(&lines);
        assert!(fast.receive() == lines);
        assert_fails(slow.outcome().unwrap(), "bytes of unsent output");
        assert!(publisher.outcome().is_none());
    }
}

#[test]
fn a_backlog_pauses_senders_and_refuses_other_writers() {
    let (test, [_, group]) = (TestLoop::new(), both_kinds());
    let [publisher, listener] = [(); 2].map(|()| member(&test, &group));
    let burst = "\n".repeat(500_000);
    publisher.send(&burst);
    assert!(listener.receive() == burst);

    let line = Frame::from(vec![b'x'; 60_000]);
    let accepted = (0..).take_while(|_| group.write(line.clone()).is_ok()).count();
    assert_eq!((accepted, group.is_writable()), (32 * MIB / 60_096, false));
    test.result(group.writable()).unwrap();
    assert!(group.is_writable());
}

#[test]
fn a_member_whose_pipeline_has_changed_leaves() {
    let (test, group) = (TestLoop::new(), ChannelGroup::new());
    let peer = member(&test, &group);
    peer.channel().call(|_: &mut Probe, cx| {
        Ok(cx.replace_handler(|p| p.stage(Utf8::new()).handler(echo(Log::default().probe()))))
    });
    group.write("frame".into()).unwrap();
    peer.send("still open\n");
    assert_eq!((peer.receive(), group.len()), ("still open\n".into(), 0));
}

#[test]
fn a_message_is_encoded_once_on_each_loop() {
    static ENCODED: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone)]
    struct Counting;
    impl Decoder for Counting {
        type Item = Frame;
        fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
            Ok(Some(input.split_to(input.len())))
        }
    }
    impl Encoder for Counting {
        type Item = Frame;
        fn encode(&mut self, item: Frame, sink: &mut Sink<'_>) -> Result<()> {
            ENCODED.fetch_add(1, Relaxed);
            Ok(sink.put(item))
        }
    }

    let (log, group) = (Log::default(), ChannelGroup::<Frame>::encoding_once(Counting));
    let (entries, manual) =
        (log.clone(), ChannelOptions::new().flush_mode(eddyline::FlushMode::Manual));
    let server = ServerBootstrap::new(EventLoopGroup::builder().loops(2).build().unwrap())
        .child_options(manual);
    let server = server
        .pipeline(move |p| p.codec(Counting).handler::<Probe>(entries.probe()))
        .bind("127.0.0.1:0")
        .unwrap();
    let clients: Vec<_> = (0..10).map(|_| connect(server.local_addr())).collect();
    (0..10).for_each(|nth| assert!(group.insert(log.channel(nth))));
    pattern(100).into_iter().for_each(|byte| group.write(vec![byte].into()).unwrap());
    done(group.flush());
    clients.into_iter().for_each(|client| assert_eq!(read_exactly(client, 100), pattern(100)));
    assert_eq!(ENCODED.load(Relaxed), 2 * 100);
}
