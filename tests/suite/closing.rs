//! Closes, half-closes and resets.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::thread;

use eddyline::codec::Lines;
use eddyline::testing::TestLoop;
use eddyline::{ChannelOptions, CloseReason, Frame};

use crate::support::*;

#[test]
fn a_close_with_unread_input_still_delivers_the_whole_reply() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| {
        p.handler(probe.on_read(|cx, _| cx.write(pattern(8 * MIB).into()).map(|()| cx.close())))
    });
    client.write_all(b"request").unwrap();
    let mut reply = Vec::new();
    while (&client).take(MIB as u64).read_to_end(&mut reply).unwrap() > 0 {
        client.write_all(b"never read").unwrap();
    }
    assert!(reply == pattern(8 * MIB));
    drop(client);
    rig.log.closed().to_result().unwrap();
    assert_eq!(rig.log.input(), ["read request"]);
}

#[test]
fn a_peer_that_half_closes_gets_its_reply_and_costs_no_turns_meanwhile() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| {
        p.handler(probe.on_read(|cx, _| cx.write(pattern(32 * MIB).into())))
    });
    client.write_all(b"request").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    rig.log.wait_for("read");
    rig.assert_idle();
    assert!(read_to_end(client) == pattern(32 * MIB));
    assert_eq!(rig.log.closed().reason, CloseReason::PeerClosed);
    assert_eq!(rig.log.input(), ["read request", "input closed"]);
}

#[test]
fn a_handler_can_stay_open_after_the_end_of_input() {
    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| p.handler(probe.on("input closed", |_| Ok(()))));
    client.shutdown(Shutdown::Write).unwrap();
    rig.log.wait_for("input closed");
    rig.assert_idle();
    let channel = rig.log.channel::<Frame>(0);
    channel.write("much later".into()).unwrap();
    done(channel.close());
    assert_eq!(read_to_end(client), b"much later");
    assert_eq!(rig.log.count("input closed"), 1);
}

#[test]
fn a_reset_that_a_write_sees_first_does_not_pass_for_a_clean_end() {
    let rig = Rig::new();
    let client =
        rig.client(|p, probe: Probe| p.handler(probe.on("active", |cx| Ok(cx.pause_reading()))));
    rig.log.wait_for("active");
    reset(client);
    let channel = rig.log.channel::<Frame>(0);
    eventually(|| channel.write("anyone?".into()).is_err());
    channel.resume_reading();
    let closed = rig.log.closed();
    assert_eq!(closed.reason, CloseReason::Failed);
    assert_fails(closed.to_result(), "cannot write");
    assert!(closed.unsent >= 7);
    assert_eq!(rig.log.count("input closed"), 0);
}

#[test]
fn a_close_towards_a_peer_that_never_reads_ends_at_its_deadline_once() {
    let rig = Rig::new();
    let client = connect(
        rig.serve_with(ChannelOptions::new().linger(ms(100)), |p, probe: Probe| p.handler(probe)),
    );
    let channel = rig.log.channel::<Frame>(0);
    channel.write(pattern(32 * MIB).into()).unwrap();
    let completions = [channel.flush(), channel.close(), channel.close()];
    for completion in completions {
        assert_fails(outcome(completion), "timed out after 100ms");
    }
    let closed = rig.log.closed();
    assert_eq!((closed.reason, rig.log.count("inactive")), (CloseReason::Requested, 1));
    let mut received = Vec::new();
    assert_eq!(
        (&client).read_to_end(&mut received).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
    assert!(
        received.len() as u64 + closed.unsent >= 32 * MIB as u64,
        "every byte arrives or is reported"
    );
}

#[test]
#[cfg(not(send_queue = "tcp_info"))] // Only root may ask.
fn output_stuck_in_the_kernel_counts_as_unsent_however_the_peer_fails_to_take_it() {
    use std::net::TcpStream;
    type Misbehave = fn(TcpStream) -> Option<TcpStream>;
    let ways: [(Misbehave, _, _); 3] = [
        (Some, ms(100), "timed out"),
        (|client| client.shutdown(Shutdown::Write).ok().and(Some(client)), ms(100), "timed out"),
        (|client| client.shutdown(Shutdown::Write).err().and(None), PATIENCE, "cannot"),
    ];
    for (misbehave, linger, complaint) in ways {
        let rig = Rig::new();
        let options = ChannelOptions::new().linger(linger).send_buffer(200_000);
        let client = connect(rig.serve_with(options, |p, probe: Probe| p.handler(probe)));
        let channel = rig.log.channel::<Frame>(0);
        let in_kernel = || {
            done(channel.call(|_: &mut Probe, cx| Ok(cx.bytes_written() - cx.bytes_acknowledged())))
        };
        while in_kernel() < 100_000 {
            channel.write(pattern(10_000).into()).unwrap();
            done(channel.flush());
        }
        let _client = misbehave(client);
        assert_fails(outcome(channel.close()), complaint);
        assert!(rig.log.closed().unsent > 0);
    }
}

#[test]
fn a_slow_but_steady_reader_outlasts_the_linger_time() {
    let test = TestLoop::new();
    let peer = test.open(|p| p.handler::<Probe>(Log::default().probe()));
    peer.set_window(1);
    peer.channel().write("slowly".into()).unwrap();
    peer.channel().close();
    for expected in "slowly".bytes() {
        test.advance(secs(29));
        assert_eq!(peer.receive(), [expected]);
    }
    assert!(peer.output_ended());
}

#[test]
fn a_peer_that_has_everything_and_never_closes_is_dropped_without_an_error() {
    let test = TestLoop::new();
    let peer = test.open(|p| p.handler(echo(Log::default().probe())));
    peer.channel().close();
    for _ in 0..29 {
        test.advance(secs(1));
        peer.send("chatter is not progress");
        assert!(peer.outcome().is_none() && peer.unread() == 0);
    }
    test.advance(secs(1));
    peer.outcome().unwrap().unwrap();
}

#[test]
fn a_close_takes_effect_between_two_frames_and_refuses_later_writes() {
    let (test, log) = (TestLoop::new(), Log::default());
    let probe = log.probe().on_read(|cx, line: Frame| {
        cx.write(line)?;
        cx.close();
        cx.write("too late".into())
    });
    let peer = test.open(|p| p.codec(Lines::new()).handler(probe));
    peer.send("first\nsecond\n");
    peer.half_close();
    assert_eq!(peer.receive(), "first\n");
    assert_eq!(log.input(), ["read first", "error: the channel is closed"]);
    peer.outcome().unwrap().unwrap();
}

#[test]
fn an_abort_resets_and_reports_what_it_dropped() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| {
        p.handler(probe.on_read(|cx, bytes| cx.write(bytes).map(|()| cx.abort())))
    });
    client.write_all(b"12345").unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_fails(rig.log.closed().to_result(), "left 5 bytes unsent");
}

#[test]
fn a_close_waits_for_every_write_that_a_handle_accepted() {
    for _ in 0..20 {
        let rig = Rig::new();
        let client = rig.client(|p, probe: Probe| p.handler(probe.on_read(|cx, _| Ok(cx.close()))));
        let channel = rig.log.channel::<Frame>(0);
        let writer = thread::spawn(move || {
            (0..100_000).take_while(|_| channel.write("x".into()).is_ok()).count()
        });
        read_exactly(&client, 1);
        (&client).write_all(b"close").unwrap();
        assert_eq!(1 + read_to_end(client).len(), writer.join().unwrap());
    }
}

#[test]
fn input_that_came_before_a_reset_is_delivered_even_if_a_write_fails_first() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| p.handler(probe));
    let (channel, (go, wait)) = (rig.log.channel::<Frame>(0), std::sync::mpsc::channel());
    let log = rig.log.clone();
    channel.call(move |_: &mut Probe, cx| {
        log.push("blocked");
        wait.recv().unwrap();
        while cx.write("upload".into()).and(cx.flush()).is_ok() {}
        Ok(())
    });
    rig.log.wait_for("blocked");
    client.write_all(b"too large").unwrap();
    reset(client);
    go.send(()).unwrap();
    assert_fails(rig.log.closed().to_result(), "cannot write");
    assert_eq!(rig.log.input(), ["read too large"]);
}
