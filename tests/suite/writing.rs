//! Output: flushes, files and failures.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use eddyline::codec::LengthField;
use eddyline::testing::TestLoop;
use eddyline::{
    ChannelOptions, Context, EmbeddedLoop, FileRegion, FlushMode, Frame, Payload, Result,
    ServerBootstrap,
};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

use crate::support::*;

type Writer = Probe<Frame, Payload>;

fn sending(probe: Writer, payload: Payload) -> Writer {
    probe.on("active", move |cx| cx.write(payload.clone()).map(|()| cx.close()))
}

/// Two of these make a gathering write.
fn large() -> Payload {
    pattern(10_000).into()
}

#[test]
fn no_kind_of_write_raises_sigpipe_on_any_kind_of_thread() {
    in_own_process(|| {
        // SAFETY: the default disposition runs no code.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        let file = FileRegion::new(temporary_file(&pattern(1000))).unwrap();
        let payloads: [Payload; 3] =
            ["one piece".into(), Payload::Parts(vec![large(), large()]), file.into()];
        let (rig, mut embedded) = (Rig::new(), EmbeddedLoop::new().unwrap());
        for event_loop in [rig.event_loop().clone(), embedded.handle().clone()] {
            for payload in &payloads {
                let log = Log::default();
                let entries = log.clone();
                let server = ServerBootstrap::new(&event_loop).pipeline(move |p| {
                    let probe: Writer = entries.probe();
                    p.handler(probe.on("input closed", |_| Ok(())))
                });
                // The first write to a closed peer draws a reset, and a later one gets EPIPE.
                drop(connect(server.bind("127.0.0.1:0").unwrap().local_addr()));
                eventually(|| {
                    embedded.turn(Some(ms(0))).unwrap();
                    if log.count("input closed") == 1 {
                        _ = log.channel(0).write(payload.clone());
                    }
                    log.count("inactive") == 1
                });
                let cause = if cfg!(target_os = "linux") { "Broken pipe" } else { "cannot write" };
                assert_fails(log.closed().to_result(), cause);
            }
        }
        assert!(!SigSet::thread_get_mask().unwrap().contains(Signal::SIGPIPE));
        // SAFETY: as above.
        let disposition = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };
        assert!(matches!(disposition, Ok(SigHandler::SigDfl)));
    });
}

#[test]
fn thousands_of_buffers_go_out_in_one_flush() {
    for len in [1, 8 * 1024] {
        let (rig, content) = (Rig::new(), pattern(5000 * len));
        let mut rest = Frame::from(content.clone());
        let parts: Payload = (0..5000).map(|_| rest.split_to(len)).collect();
        let client = rig.client(move |p, probe| p.handler(sending(probe, parts.clone())));
        assert!(read_to_end(client) == content);
    }
}

#[test]
fn more_than_two_gibibytes_go_out_in_one_flush() {
    let (rig, frame) = (Rig::new(), Frame::from(pattern(8 * MIB)));
    let parts: Payload = std::iter::repeat_n(frame.clone(), 260).collect();
    let unbounded = ChannelOptions::new().max_pending(usize::MAX);
    let client = connect(
        rig.serve_with(unbounded, move |p, probe| p.handler(sending(probe, parts.clone()))),
    );
    assert!((0..260).all(|_| frame == read_exactly(&client, 8 * MIB)));
    assert_eq!(read_to_end(client), b"");
}

#[test]
fn short_writes_keep_the_bytes_and_the_completions_in_order() {
    let region = FileRegion::new(temporary_file(b"--file--")).unwrap().slice(2..6).unwrap();
    for window in 1..=12 {
        let (test, log) = (TestLoop::new(), Log::default());
        let peer = test.open(|p| p.handler::<Writer>(log.probe()));
        peer.set_window(0);
        for (nth, payload) in
            ["abc".into(), "".into(), "defgh".into(), region.clone().into()].into_iter().enumerate()
        {
            let log = log.clone();
            peer.channel().write(payload).unwrap();
            peer.channel()
                .flush()
                .on_complete(move |result| log.push(format!("sent {nth} {result:?}")));
        }
        peer.set_window(window);
        let mut received = Vec::<u8>::new();
        while received.len() < 12 {
            let with_kernel = (received.len() + window).min(12);
            assert_eq!(log.count("sent"), [3, 3, 8, 12].partition_point(|&end| end <= with_kernel));
            received.extend(&*peer.receive());
        }
        assert_eq!(received, b"abcdefghfile");
        assert_eq!(
            log.only(&["sent"]),
            ["sent 0 Ok(())", "sent 1 Ok(())", "sent 2 Ok(())", "sent 3 Ok(())"]
        );
    }
}

#[test]
fn write_interest_ends_with_the_queue() {
    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| {
        p.handler(probe.on("active", |cx| cx.write(pattern(16 * MIB).into())))
    });
    assert!(read_exactly(&client, 16 * MIB) == pattern(16 * MIB));
    rig.assert_idle();
}

#[test]
fn a_file_that_shrinks_fails_its_write_and_its_channel() {
    let (rig, file) = (Rig::new(), Arc::new(temporary_file(b"")));
    file.set_len(1 << 30).unwrap();
    let client = rig.client(|p, probe: Writer| p.handler(probe));
    let channel = rig.log.channel::<Payload>(0);
    channel.write(FileRegion::new(Arc::clone(&file)).unwrap().into()).unwrap();
    let flushed = channel.flush();
    read_exactly(&client, 1);
    file.set_len(1).unwrap();
    assert!(
        std::io::copy(&mut &client, &mut std::io::sink()).is_err(),
        "the peer must not see a clean end"
    );
    assert_fails(outcome(flushed), "the file is shorter than its region");
    assert!(rig.log.closed().unsent > 0);
}

#[test]
fn one_sparse_file_goes_to_two_channels_from_beyond_four_gibibytes() {
    let (rig, file, start) = (Rig::new(), temporary_file(b""), (4 << 30) - 5);
    let content = pattern(3 * MIB);
    file.set_len(5 << 30).unwrap();
    file.write_all_at(&content, start).unwrap();
    let region = FileRegion::new(file).unwrap().slice(start..start + content.len() as u64).unwrap();
    let address = rig.serve(move |p, probe| p.handler(sending(probe, region.clone().into())));
    for client in [connect(address), connect(address)] {
        assert!(read_to_end(client) == content);
    }
}

#[test]
fn only_a_part_of_a_regular_file_is_a_region() {
    assert_fails(FileRegion::open(env!("CARGO_MANIFEST_DIR")), "only a regular file");
    assert_fails(FileRegion::open("no such file"), "cannot open \"no such file\"");
    assert_fails(
        FileRegion::new(temporary_file(b"abc")).unwrap().slice(2..4),
        "2..4 is not inside a region of 3 bytes",
    );
}

#[test]
fn a_message_of_several_buffers_and_a_file_is_one_frame() {
    let (rig, file) = (Rig::new(), FileRegion::new(temporary_file(b"tail")).unwrap());
    let message = Payload::Parts(vec!["head".into(), large(), file.into()]);
    let client = rig.client(move |p, probe| {
        p.codec(LengthField::u32_be()).handler(sending(probe, message.clone()))
    });
    assert!(read_to_end(client) == framed([b"head", &pattern(10_000)[..], b"tail"].concat()));
}

#[test]
fn in_manual_mode_only_a_flush_or_a_close_sends() {
    let (test, manual) = (TestLoop::new(), ChannelOptions::new().flush_mode(FlushMode::Manual));
    let probe = Log::default().probe().on_read(|cx, bytes: Frame| match &bytes[..] {
        b"flush" => cx.flush().and(cx.write("after".into())),
        b"close" => Ok(cx.close()),
        _ => cx.write(bytes),
    });
    let peer = test.open_with(manual, |p| p.handler(probe));
    for (sent, expected) in [("a", ""), ("b", ""), ("flush", "ab"), ("close", "after")] {
        peer.send(sent);
        assert_eq!(peer.receive(), expected);
    }
}

#[test]
fn an_explicit_flush_sends_before_the_callback_returns() {
    let rig = Rig::new();
    let log = rig.log.clone();
    let mut client = rig.client(move |p, probe: Probe| {
        let log = log.clone();
        p.handler(probe.on_read(move |cx, bytes| {
            cx.write(bytes).and(cx.flush())?;
            Ok(log.wait_for("the client has it"))
        }))
    });
    client.write_all(b"now").unwrap();
    assert_eq!(read_exactly(client, 3), b"now");
    rig.log.push("the client has it");
}

#[test]
fn a_producer_can_write_flush_and_close_from_writability_callbacks() {
    const FRAMES: usize = 20_000;
    fn produce(next: &std::cell::Cell<usize>, cx: &mut Context<'_, Probe>) -> Result<()> {
        while cx.is_writable() && next.get() < FRAMES {
            cx.write(format!("{:1000}", next.replace(next.get() + 1)).into())?;
        }
        if next.get() == FRAMES {
            cx.close();
        }
        cx.flush()
    }
    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| {
        let next = std::rc::Rc::default();
        let again = std::rc::Rc::clone(&next);
        let probe = probe
            .on("active", move |cx| produce(&next, cx))
            .on("writable", move |cx| produce(&again, cx));
        p.codec(LengthField::u32_be()).handler(probe)
    });
    assert!(
        read_to_end(client)
            == Vec::from_iter((0..FRAMES).map(|nth| framed(format!("{nth:1000}")))).concat()
    );
    let events = rig.log.only(&["writable", "unwritable"]);
    assert!(
        events.len() > 100
            && events
                .iter()
                .zip(["unwritable", "writable"].iter().cycle())
                .all(|(seen, due)| seen == due)
    );
}

#[test]
fn completion_callbacks_can_chain_writes_without_recursion() {
    fn count_down(cx: &mut Context<'_, Probe>, left: usize) -> Result<()> {
        cx.write("x".into())?;
        let flushed = cx.flushed();
        cx.when_done(flushed, move |_, cx, sent| {
            sent.and_then(|()| if left == 1 { Ok(cx.close()) } else { count_down(cx, left - 1) })
        });
        Ok(())
    }
    let rig = Rig::new();
    let client =
        rig.client(|p, probe: Probe| p.handler(probe.on("active", |cx| count_down(cx, 20_000))));
    assert_eq!(read_to_end(client).len(), 20_000);
}
