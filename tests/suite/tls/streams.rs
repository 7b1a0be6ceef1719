//! Data, its limits, and how each direction ends.

use eddyline::codec::{LengthField, Lines};
use eddyline::stage::Timeouts;
use eddyline::{FileRegion, FlushMode, Parcel, Payload, ReadMode};

use super::*;

fn lines(options: ChannelOptions, probe: Probe) -> Client {
    Client::of(options, |p| p.stage(acceptor().stage()).codec(Lines::new()).handler(probe))
}

fn writer(options: ChannelOptions, probe: Probe<Frame, Payload>) -> Client<Payload> {
    Client::of(options, |p| p.stage(acceptor().stage()).handler(probe))
}

#[test]
fn s1_s5_finished_data_and_close_notify_in_one_segment_still_get_a_reply() {
    let log = Log::default();
    let mut client = lines(ChannelOptions::new(), echo(log.probe())).greet();
    let text = "x".repeat(1000) + "\n";
    client.write(text.repeat(100));
    client.tls.send_close_notify();
    client.exchange();
    assert!(client.plaintext == text.repeat(100).as_bytes() && client.saw_close_notify);
    assert_eq!(
        log.only(&["active", "session", "read"])[..3],
        ["active", "session", "read 1000 bytes"]
    );
    assert_eq!(log.count("read 1000"), 100);
    assert!(log.all().ends_with(&["complete".into(), "input closed".into()]));
    client.peer.half_close();
    assert_eq!(log.closed().reason, eddyline::CloseReason::PeerClosed);
    log.closed().to_result().unwrap();
}

#[test]
fn any_split_of_the_records_gives_the_same_input() {
    let log = Log::default();
    let mut client = lines(ChannelOptions::new(), log.probe()).greet();
    client.write("a\nb");
    client.write("c\n");
    client.tls.send_close_notify();
    client.records().into_iter().for_each(|byte| client.peer.send([byte]));
    assert_eq!(log.input(), ["read a", "read bc", "input closed"]);
}

#[test]
fn s2_an_end_without_close_notify_is_an_error_after_the_verified_data() {
    for cut in [0, 5] {
        let log = Log::default();
        let mut client = lines(ChannelOptions::new(), log.probe()).greet();
        client.write("whole\n");
        client.send();
        client.write("last\n");
        let records = client.records();
        client.peer.send(&records[..cut]);
        client.peer.half_close();
        assert_eq!(log.input().len(), 2);
        assert_eq!(log.input()[0], "read whole");
        assert_fails(log.closed().to_result(), "may be truncated");
    }
}

#[test]
fn a_handler_that_lets_truncation_pass_gets_the_end_of_input() {
    let log = Log::default();
    let mut client = lines(ChannelOptions::new(), log.probe().tolerating_errors()).greet();
    client.exchange();
    client.peer.half_close();
    assert_eq!((log.count("error"), log.count("input closed")), (1, 1));
    log.closed().to_result().unwrap();
}

#[test]
fn a_forged_record_ends_the_channel_after_the_data_before_it() {
    let log = Log::default();
    let mut client = lines(ChannelOptions::new(), log.probe().tolerating_errors()).greet();
    client.write("good\n");
    client.write("forged\n");
    let mut records = client.records();
    *records.last_mut().unwrap() ^= 1;
    client.peer.send(records);
    assert_eq!(log.only(&["read "]), ["read good"]);
    assert_fails(client.receive(), "BadRecordMac");
    client.peer.half_close();
    assert_fails(log.closed().to_result(), "TLS: cannot decrypt");
}

#[test]
fn s3_output_before_the_handshake_counts_and_leaves_encrypted_before_the_close() {
    let file = FileRegion::new(temporary_file(&pattern(MIB))).unwrap();
    for payload in [Payload::from(pattern(MIB)), file.into()] {
        for mode in [FlushMode::Automatic, FlushMode::Manual] {
            let (log, payload) = (Log::default(), payload.clone());
            let probe = log.probe().on("active", move |cx| {
                cx.write(payload.clone())?;
                assert!(!cx.is_writable() && cx.pending_bytes() >= MIB as u64);
                Ok(cx.close())
            });
            let client = writer(ChannelOptions::new().flush_mode(mode), probe);
            assert_eq!(client.peer.receive(), "");
            let mut client = client.greet();
            client.exchange();
            assert!(client.plaintext == pattern(MIB) && client.saw_close_notify);
            assert!(client.peer.output_ended());
            client.peer.half_close();
            log.closed().to_result().unwrap();
        }
    }
}

#[test]
fn a_file_is_read_only_as_fast_as_the_peer_takes_it_and_a_flush_waits_for_it() {
    let mut client = writer(ChannelOptions::new(), Log::default().probe()).greet();
    client.exchange();
    client.peer.set_window(100_000);
    let channel = client.peer.channel().clone();
    channel.write(FileRegion::new(temporary_file(&pattern(4 * MIB))).unwrap().into()).unwrap();
    let flushed = channel.flush();
    while client.plaintext.len() < 4 * MIB {
        let encrypted = channel.call(|_: &mut Probe<Frame, Payload>, cx| Ok(cx.bytes_written()));
        let ahead = client.test.result(encrypted).unwrap() as usize - client.plaintext.len();
        assert!(ahead < MIB / 2, "{ahead} bytes have been read ahead");
        assert!(!flushed.is_complete() || client.plaintext.len() + 200_000 >= 4 * MIB);
        client.receive().unwrap();
    }
    client.test.result(flushed).unwrap();
    assert!(client.plaintext == pattern(4 * MIB));
}

#[test]
fn what_cannot_be_encrypted_fails_the_channel() {
    let file = temporary_file(b"soon gone");
    let region = FileRegion::new(file.try_clone().unwrap()).unwrap();
    file.set_len(3).unwrap();
    let parcel = Parcel::new("x", [file]).unwrap();
    for (payload, why) in [(Payload::from(region), "shorter"), (parcel.into(), "descriptors")] {
        let log = Log::default();
        let mut client = writer(ChannelOptions::new(), log.probe()).greet();
        client.exchange();
        client.peer.channel().write(payload).unwrap();
        client.exchange();
        assert_fails(log.closed().to_result(), why);
        assert!(client.plaintext.is_empty() && !client.saw_close_notify);
    }
}

#[test]
fn a_peer_that_never_reads_is_pushed_back() {
    let (log, tls) = (Log::default(), acceptor());
    let amplify = log.probe().on_read(|cx, _: Frame| cx.write(Frame::from(pattern(4000))));
    let build =
        |p: PipelineBuilder| p.stage(tls.stage()).codec(LengthField::u32_be()).handler(amplify);
    let mut client = Client::of(ChannelOptions::new(), build).greet();
    client.exchange();
    client.peer.set_window(0);
    client.write(framed("").repeat(1000));
    client.send();
    assert!(log.count("read ") < 300);
    assert!(client.test.handle().metrics().pending_bytes > MIB as u64);
    client.peer.set_window(usize::MAX);
    client.exchange();
    assert!(client.plaintext == framed(pattern(4000)).repeat(1000));
    assert_eq!(client.test.handle().metrics().pending_bytes, 0);
}

#[test]
fn the_cap_holds_before_the_handshake() {
    let log = Log::default();
    let flood =
        log.probe().on("active", |cx| (0..100).try_for_each(|_| cx.write(pattern(4000).into())));
    writer(ChannelOptions::new().max_pending(100_000), flood);
    assert_fails(log.closed().to_result(), "limit of 100000");
    assert!(log.closed().unsent >= 100_000);
}

#[test]
fn a_paused_channel_shakes_hands_and_its_end_waits_behind_its_messages() {
    let log = Log::default();
    let mut client =
        lines(ChannelOptions::new().read_mode(ReadMode::OnDemand), log.probe()).greet();
    client.write("a\nb\n");
    client.write("c\n");
    client.tls.send_close_notify();
    client.send();
    assert_eq!(log.count("session"), 1);
    let expected = ["read a", "read b", "read c", "input closed"];
    for count in 0..expected.len() {
        assert_eq!(log.input(), expected[..count]);
        client.peer.channel().resume_reading();
        client.test.run();
    }
    assert_eq!(log.input(), expected);
}

#[test]
fn a_manual_channel_sends_only_what_has_been_flushed() {
    let options = ChannelOptions::new().flush_mode(FlushMode::Manual);
    let mut client = writer(options, Log::default().probe()).greet();
    let channel = client.peer.channel().clone();
    channel.write(pattern(MIB).into()).unwrap();
    channel.flush();
    channel.write("later".into()).unwrap();
    client.exchange();
    assert!(client.plaintext == pattern(MIB));
}

#[test]
fn a_stream_that_is_cut_short_gets_no_close_notify() {
    let cut =
        Log::default().probe().on_read(|cx, line| cx.write(line).map(|()| cx.close_and_reset()));
    let mut client = lines(ChannelOptions::new(), cut).greet();
    client.write("partial\n");
    client.exchange();
    assert!(client.plaintext == b"partial\n" && !client.saw_close_notify);
}

#[test]
fn a_peer_need_not_wait_for_close_notify_but_has_to_take_the_data() {
    for (request, is_clean) in [("", true), ("unanswered\n", false)] {
        let log = Log::default();
        let mut client = lines(ChannelOptions::new(), echo(log.probe())).greet();
        client.exchange();
        client.peer.set_window(0);
        client.write(request);
        client.tls.send_close_notify();
        client.send();
        client.peer.reset();
        assert_eq!(log.closed().to_result().is_ok(), is_clean);
    }
}

#[test]
fn timeouts_above_it_see_each_write() {
    let log = Log::default();
    let timeouts = Timeouts::new().write_idle(secs(10));
    let build =
        |p: PipelineBuilder| p.stage(acceptor().stage()).stage(timeouts).handler(echo(log.probe()));
    let mut client = Client::<Frame>::of(ChannelOptions::new(), build).greet();
    client.exchange();
    client.test.advance(secs(9));
    client.write("x");
    client.exchange();
    client.test.advance(secs(9));
    assert_eq!(log.count("idle"), 0);
    client.test.advance(secs(1));
    assert_eq!(log.count("idle"), 1);
}

#[test]
fn misuse_of_the_spool_is_reported() {
    let log = Log::default();
    let (tls, test) = (acceptor(), TestLoop::new());
    test.open(|p| p.stage(tls.stage()).stage(tls.stage()).handler::<Probe>(log.probe()));
    assert_fails(log.closed().to_result(), "only one stage");

    let log = Log::default();
    test.open(|p| {
        let p = p.stage(tls.stage());
        let key = p.key();
        p.handler::<Probe>(
            log.probe()
                .on("active", move |cx| cx.write("secret".into()).map(|()| cx.remove_stage(key))),
        )
    });
    assert_fails(log.closed().to_result(), "output was not sent");
    assert_eq!(log.closed().unsent, 6);
}

#[test]
fn output_that_a_forged_record_has_doomed_is_reported() {
    for closes in [true, false] {
        let log = Log::default();
        let probe = log.probe().tolerating_errors().on_read(move |cx, line| {
            cx.write(line)?;
            Ok(if closes { cx.close() } else { cx.pause_reading() })
        });
        let mut client = lines(ChannelOptions::new(), probe).greet();
        client.write("good\n");
        client.write("forged\n");
        let mut records = client.records();
        *records.last_mut().unwrap() ^= 1;
        client.peer.send(records);
        client.peer.half_close();
        assert_fails(log.closed().to_result(), "TLS: cannot decrypt");
        assert_eq!(log.closed().unsent, 5);
    }
}

#[test]
fn a_handler_that_pauses_after_each_batch_gets_the_end_of_input() {
    let log = Log::default();
    let probe = log.probe().on("complete", |cx| Ok(cx.pause_reading()));
    let mut client = lines(ChannelOptions::new(), probe).greet();
    client.write("a\n");
    client.tls.send_close_notify();
    client.send();
    (0..2).for_each(|_| _ = (client.peer.channel().resume_reading(), client.test.run()));
    assert_eq!(log.input(), ["read a", "input closed"]);
}

#[test]
fn what_has_been_read_ahead_of_a_file_does_not_count_against_the_cap() {
    let probe = Log::default().probe().on_read(|cx, _| {
        cx.write(Payload::from(FileRegion::new(temporary_file(&pattern(MIB)))?))?;
        cx.flush().and(cx.write("trailer".into()))
    });
    let mut client = writer(ChannelOptions::new().max_pending(100_000), probe).greet();
    client.peer.set_window(1000);
    client.write("x");
    client.exchange();
    assert_eq!(client.plaintext.len(), MIB + 7);
}
