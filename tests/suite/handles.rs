//! Acting on a channel from outside its own callbacks.

use std::thread;

use eddyline::codec::{LengthField, Lines};
use eddyline::testing::TestLoop;
use eddyline::{
    Channel, ChannelGroup, ChannelOptions, Completion, Error, EventLoop, EventLoopGroup, Frame,
    Promise, Server, Timer,
};

use crate::support::*;

#[test]
fn handles_can_cross_threads() {
    fn shareable<T: Clone + Send + Sync>() {}
    fn sendable<T: Send>() {}
    shareable::<(Channel<Frame>, ChannelGroup<Frame>, Frame, Error)>();
    shareable::<(EventLoop, EventLoopGroup, Server, Timer)>();
    sendable::<(Completion<Frame>, Promise<Frame>)>();

    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| p.codec(Lines::new()).handler(probe));
    let channel = rig.log.channel::<Frame>(0);
    thread::scope(|scope| {
        for sender in ['a', 'b', 'c'] {
            let channel = channel.clone();
            scope.spawn(move || {
                (0..5000).for_each(|nth| channel.write(format!("{sender}{nth}").into()).unwrap())
            });
        }
    });
    channel.close();
    let received = String::from_utf8(read_to_end(client)).unwrap();
    for sender in ['a', 'b', 'c'] {
        let numbers =
            received.lines().filter_map(|line| line.strip_prefix(sender)?.parse::<u32>().ok());
        assert!(numbers.eq(0..5000));
    }
}

#[test]
fn on_its_own_loop_a_write_is_encoded_at_once_and_calls_no_handler() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| p.handler::<Probe>(log.probe()));
    peer.set_window(0);
    let channel = peer.channel();
    test.enter(|_| {
        // In the queue these would weigh 97 bytes each, and fill the channel.
        (0..1000).for_each(|_| channel.write("x".into()).unwrap());
        assert!(channel.is_writable());
        channel.write(pattern(MIB).into()).unwrap();
        channel.abort();
        assert_eq!(log.all(), ["registered", "active"]);
    });
    assert_eq!(log.count("inactive"), 1);
}

#[test]
fn a_direct_write_never_overtakes_what_is_queued() {
    let test = TestLoop::new();
    let peer = test.open(|p| p.handler::<Probe>(Log::default().probe()));
    let channel = peer.channel();
    channel.write("1".into()).unwrap();
    test.enter(|_| channel.write("2".into()).unwrap());
    channel.call(|_: &mut Probe, cx| cx.write("3".into()));
    test.enter(|_| channel.write("4".into()).unwrap());
    assert_eq!(peer.receive(), "1234");
    channel.pause_reading();
    test.enter(|_| channel.resume_reading());
    peer.send("read");
    assert_eq!(peer.unread(), 0);
}

#[test]
fn writes_that_were_accepted_up_to_the_cap_never_abort_the_channel() {
    let test = TestLoop::new();
    let options = ChannelOptions::new().max_pending(4 * MIB);
    let peer = test.open_with(options, |p| {
        p.codec(LengthField::u32_be()).handler::<Probe>(Log::default().probe())
    });
    peer.set_window(0);
    let frame = Frame::from(pattern(8192));
    let accepted = (0..).take_while(|_| peer.channel().write(frame.clone()).is_ok()).count();
    assert!(peer.outcome().is_none());
    peer.set_window(usize::MAX);
    assert!(peer.receive() == framed(frame).repeat(accepted));
}

#[test]
fn a_message_that_cannot_be_encoded_is_the_handlers_error() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer =
        test.open(|p| p.codec(Lines::new()).handler::<Probe>(log.probe().tolerating_errors()));
    ["a\nb", "c"].into_iter().for_each(|line| peer.channel().write(line.into()).unwrap());
    assert_eq!(peer.receive(), "c\n");
    assert_eq!(log.input(), ["error: cannot write: the line contains a line feed"]);
}

#[test]
fn a_call_asks_the_handler_and_its_failures_go_to_the_caller() {
    let test = TestLoop::new();
    let peer = test.open(|p| p.handler::<Probe>(Log::default().probe()));
    let channel = peer.channel();
    assert_eq!(
        test.result(channel.call(|me: &mut Probe, _| Ok(me.log.all()))).unwrap(),
        ["registered", "active"]
    );
    assert_fails(
        test.result(channel.call(|_: &mut Probe, _| Err::<(), _>(Error::other("no")))),
        "no",
    );
    assert_fails(
        test.result(channel.call(|_: &mut Probe<String>, _| Ok(()))),
        "the channel's handler is not a",
    );
    assert!(peer.outcome().is_none());
    peer.reset();
    assert_fails(test.result(channel.call(|_: &mut Probe, _| Ok(()))), "the channel is closed");
    assert_fails(test.result(channel.writable()), "the channel is closed");
}

#[test]
fn calls_are_bounded() {
    let test = TestLoop::new();
    let options = ChannelOptions::new().watermarks(0, 0).max_pending(960);
    let peer = test.open_with(options, |p| p.handler::<Probe>(Log::default().probe()));
    let mut calls: Vec<_> =
        (0..12).map(|_| peer.channel().call(|_: &mut Probe, _| Ok(()))).collect();
    assert_fails(test.result(calls.pop().unwrap()), "limit of 10 queued calls");
    test.result(calls.swap_remove(0)).unwrap();
}

#[test]
fn a_handler_and_its_handles_share_one_cap() {
    let open = |write_both: fn(&mut eddyline::Context<'_, Probe>) -> eddyline::Result<()>| {
        let options = ChannelOptions::new().watermarks(10, 100).max_pending(40_000);
        let probe = Log::default().probe().on("active", write_both);
        TestLoop::new().open_with(options, |p| p.handler(probe))
    };
    let handler_first = open(|cx| {
        cx.write(pattern(30_000).into())?;
        assert_fails(cx.channel().write(pattern(30_000).into()), "limit of 40000");
        Ok(())
    });
    assert_eq!(handler_first.receive().len(), 30_000);

    let handle_first = open(|cx| {
        cx.channel().write(pattern(30_000).into()).unwrap();
        cx.write(pattern(30_000).into())
    });
    assert_fails(handle_first.outcome().unwrap(), "limit of 40000");
}

#[test]
fn a_close_does_not_overtake_a_flush_that_a_handle_has_queued() {
    let (test, (sender, flushes)) = (TestLoop::new(), std::sync::mpsc::channel());
    let probe: Probe = Log::default().probe().on("input closed", move |cx| {
        let sender = sender.clone();
        cx.offload(
            || (),
            move |_, cx, ()| {
                sender.send(cx.channel().flush()).unwrap();
                Ok(cx.close())
            },
        )
    });
    test.open(|p| p.handler(probe)).half_close();
    test.result(flushes.recv().unwrap()).unwrap();
}

#[test]
fn ask_gives_the_answer_that_comes_later_or_why_there_is_none() {
    let test = eddyline::testing::TestLoop::new();
    let peer = test.open(|p| p.handler::<Probe>(Log::default().probe()));
    let later =
        |_: &mut Probe, cx: &mut eddyline::Context<'_, Probe>, promise: eddyline::Promise<u8>| {
            cx.schedule(secs(1), |_, _| Ok(promise.complete(Ok(7))));
            Ok(())
        };
    let answer = peer.channel().ask(later);
    test.advance(secs(2));
    assert_eq!(test.result(answer).unwrap(), 7);
    let refused = peer.channel().ask::<Probe, u8>(|_, _, _| Err(eddyline::Error::other("busy")));
    assert_fails(test.result(refused), "busy");
    peer.reset();
    assert_fails(test.result(peer.channel().ask(later)), "closed");
}
