//! Timeouts, logging and the relay.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use eddyline::codec::{Lines, Utf8};
use eddyline::stage::{Logging, Relay, Timeouts};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{Frame, Payload};

use crate::support::*;

fn watched(timeouts: Timeouts<Frame, Payload>) -> (TestLoop, Log, TestPeer<Frame>) {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| p.stage(timeouts).handler::<Probe>(log.probe()));
    (test, log, peer)
}

#[test]
fn idle_events_come_once_a_period_from_the_last_activity_of_their_kind() {
    let (test, log, peer) =
        watched(Timeouts::new().read_idle(secs(10)).write_idle(secs(12)).all_idle(secs(15)));
    let mut timeline = Vec::new();
    for second in 1..=34 {
        let before = log.count("idle");
        test.advance(secs(1));
        timeline
            .extend(log.only(&["idle"])[before..].iter().map(|entry| format!("{second} {entry}")));
        match second {
            4 => peer.send("in"),
            7 => peer.channel().write("out".into()).unwrap(),
            _ => {}
        }
    }
    assert_eq!(
        timeline,
        [
            "14 idle Read",
            "19 idle Write",
            "22 idle All",
            "24 idle Read",
            "31 idle Write",
            "34 idle Read"
        ]
    );
}

#[test]
fn the_read_clock_stops_while_paused() {
    let (test, log, peer) = watched(Timeouts::new().read_timeout(secs(10)));
    peer.channel().pause_reading();
    test.advance(secs(95));
    peer.channel().resume_reading();
    test.advance(ms(9999));
    assert!(!peer.output_ended());
    test.advance(ms(1));
    assert_eq!(log.input(), ["error: timed out after 10s waiting for input"]);
    assert!(peer.output_ended());
}

#[test]
fn above_a_codec_only_whole_messages_count() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| {
        p.codec(Lines::new())
            .stage(Timeouts::new().read_timeout(secs(10)))
            .handler(echo(log.probe()))
    });
    for _ in 0..10 {
        peer.send("drip");
        test.advance(secs(1));
    }
    assert!(peer.output_ended());
}

#[test]
fn any_progress_of_one_large_write_holds_off_write_idle_and_the_write_timeout() {
    let (test, log, peer) = watched(Timeouts::new().write_idle(secs(8)).delivery_timeout(secs(12)));
    peer.set_window(1);
    peer.channel().write(pattern(MIB).into()).unwrap();
    for _ in 0..50 {
        test.advance(secs(7));
        assert_eq!(peer.receive().len(), 1);
    }
    assert_eq!(log.only(&["idle", "error"]), [""; 0]);
    test.advance(secs(15));
    assert_eq!(log.count("idle Write"), 1);
    assert_fails(
        peer.outcome().unwrap(),
        "timed out after 12s waiting for the peer to take output",
    );
}

#[test]
fn logging_shows_everything_escaped_and_bounded() {
    in_own_process(|| {
        let log = traced(|| {
            let peer = TestLoop::new().open(|p| {
                let p = p.stage(Logging::bytes()).codec(Lines::new()).stage(Utf8::new());
                p.stage(Logging::messages()).handler(echo(Log::default().probe()))
            });
            peer.send("\x1b[2J\n");
            assert_eq!(peer.receive(), "\x1b[2J\n");
            peer.send("x".repeat(10_000) + "\n");
            peer.half_close();
        });
        let has = |entry: &str| log.count(&format!("eddyline::logging {entry}"));
        assert_eq!(has(r"read 5 bytes: 1b 5b 32 4a 0a |\x1b[2J\n|"), 1);
        assert_eq!(has(r#"write "\u{1b}[2J""#), 1);
        assert_eq!(
            [has("registered"), has("Active"), has("InputClosed"), has("close"), has("Closed")],
            [2; 5]
        );
        assert!(log.all().iter().all(|line| line.len() < 5000 && !line.contains(char::is_control)));
    });
}

#[test]
fn what_nobody_handles_is_logged_once() {
    struct Failing;
    impl eddyline::Handler for Failing {
        type In = Frame;
        type Out = Frame;
        fn read(&mut self, _: &mut eddyline::Context<'_, Self>, _: Frame) -> eddyline::Result<()> {
            Err(eddyline::Error::other("two\nlines"))
        }
    }
    in_own_process(|| {
        let log = traced(|| {
            let peer = TestLoop::new().open(|p| p.codec(Lines::new()).handler(Failing));
            peer.channel().fire_user_event(());
            peer.send("a\nb\n");
            peer.reset();
        });
        assert_eq!(
            log.all(),
            [
                "eddyline::pipeline nothing handled a user event",
                r#"eddyline::channel closing after an error "two\nlines""#
            ]
        );
    });
}

/// The two ends of a connection through a relay.
fn relayed(rig: &Rig) -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = listener.local_addr().unwrap();
    let client = rig.client(move |p, _: Probe| p.handler(Relay::to(upstream)));
    (client, patient(listener.accept().unwrap().0))
}

#[test]
fn a_relay_passes_each_half_close_on_after_its_data() {
    let (rig, data) = (Rig::new(), pattern(16 * MIB));
    let (client, server) = relayed(&rig);
    for (mut from, to) in [(&client, &server), (&server, &client)] {
        thread::scope(|scope| {
            scope.spawn(|| from.write_all(&data).and(from.shutdown(Shutdown::Write)).unwrap());
            assert!(read_to_end(to) == data);
        });
        rig.assert_idle();
    }
    done(rig.group.shutdown_gracefully(ms(0), std::time::Duration::MAX));
}

#[test]
fn a_relay_pushes_back_and_loses_nothing() {
    let (rig, batch) = (Rig::new(), pattern(251 * 256));
    let (client, server) = relayed(&rig);
    let sent = fill(&client, &batch);
    assert!(sent < 32 * MIB);
    rig.assert_idle();
    assert!(read_exactly(server, sent) == pattern(sent));
}

#[test]
fn a_relay_passes_a_reset_on_after_its_data() {
    let rig = Rig::new();
    let (client, server) = relayed(&rig);
    for (mut from, mut to) in [(client, server), {
        let (client, server) = relayed(&rig);
        (server, client)
    }] {
        from.write_all(b"part").unwrap();
        reset(from);
        assert_eq!(read_exactly(&to, 4), b"part");
        assert_eq!(to.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn an_early_reply_gets_through_a_relay_whose_upload_has_failed() {
    let rig = Rig::new();
    let (client, mut server) = relayed(&rig);
    fill(&client, &pattern(MIB));
    server.write_all(b"too large").unwrap();
    drop(server);
    assert_eq!(read_exactly(client, 9), b"too large");
}

#[test]
#[cfg(target_os = "linux")] // Its socket buffers hold a mebibyte, also after a reset.
fn a_slow_client_gets_all_that_reached_the_relay_before_a_reset() {
    let rig = Rig::new();
    let (mut client, mut server) = relayed(&rig);
    server.write_all(&pattern(MIB)).unwrap();
    rig.assert_idle();
    reset(server);
    rig.assert_idle();
    let mut received = Vec::new();
    assert_eq!(client.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(received == pattern(MIB));
}

#[test]
fn a_relay_finishes_a_transfer_in_a_shutdown_and_resets_it_at_the_timeout() {
    let rig = Rig::new();
    let ((finishing, mut server), (mut cut, _unfinished)) = (relayed(&rig), relayed(&rig));
    rig.group.shutdown_gracefully(ms(0), PATIENCE);
    rig.assert_idle();
    server.write_all(b"second half").unwrap();
    drop(server);
    assert_eq!(read_to_end(finishing), b"second half");
    done(rig.group.shutdown_gracefully(ms(0), ms(0)));
    assert_eq!(cut.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_peer_that_has_timed_out_is_not_waited_for() {
    let (test, _, peer) = watched(Timeouts::new().read_timeout(secs(2)));
    test.advance(ms(2500));
    assert_fails(peer.outcome().unwrap(), "timed out");
}
