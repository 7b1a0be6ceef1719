//! WebSocket. The peer's frames are made by hand.

use eddyline::http::{Inbound, Method, Outbound, Request, Response, ServerCodec};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::websocket::{self, Close, Message, WebSocket};
use eddyline::{ChannelOptions, Error, Frame};

use crate::http::{shown, wire};
use crate::support::*;

const TEXT: u8 = 0x81;
const BINARY: u8 = 0x82;
const CLOSE: u8 = 0x88;
const PING: u8 = 0x89;
const PONG: u8 = 0x8a;
/// The key is the one that RFC 6455 works through.
const HANDSHAKE: &str = "GET /ws HTTP/1.1|Host: a|Connection: keep-alive, Upgrade|Upgrade: WebSocket|\
    Sec-WebSocket-Version: 13|Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==||";

fn unmasked(first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let header = match payload.as_ref().len() {
        len @ ..126 => vec![first, len as u8],
        len @ ..65_536 => [&[first, 126][..], &(len as u16).to_be_bytes()].concat(),
        len => [&[first, 127][..], &(len as u64).to_be_bytes()].concat(),
    };
    [&header, payload.as_ref()].concat()
}

fn masked(first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut frame, key) = (unmasked(first, &payload), [0x12, 0x34, 0xab, 0xcd]);
    frame.truncate(frame.len() - payload.as_ref().len());
    frame[1] |= 0x80;
    frame.extend(key);
    frame.extend(payload.as_ref().iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key));
    frame
}

/// The first byte and the payload of each of a client's short frames.
fn unmask(mut bytes: &[u8]) -> Vec<(u8, Vec<u8>)> {
    Vec::from_iter(std::iter::from_fn(|| {
        let header = bytes.split_off(..6)?;
        let payload = bytes.split_off(..usize::from(header[1] ^ 0x80))?;
        Some((
            header[0],
            Vec::from_iter(payload.iter().zip(header[2..].iter().cycle()).map(|(a, b)| a ^ b)),
        ))
    }))
}

pub fn echoing(log: &Log) -> Probe<Message, Message> {
    log.probe().on_read(|cx, message| match message {
        Message::Text(_) | Message::Binary(_) => cx.write(message),
        _ => Ok(()),
    })
}

fn server(stage: WebSocket) -> (TestLoop, TestPeer<Message>, Log) {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer = test.open(|p| p.stage(stage).handler(echoing(&log)));
    (test, peer, log)
}

/// The output is the same for all of `frames` at once and for small pieces.
#[track_caller]
fn answer_to(frames: &[Vec<u8>]) -> (Frame, bool) {
    let input = frames.concat();
    let [whole, dripped] = [input.len(), 1 + input.len() / 1000].map(|len| {
        let (_, peer, _) = server(WebSocket::server().max_len(100_000));
        input.chunks(len).for_each(|piece| peer.send(piece));
        (peer.receive(), peer.output_ended())
    });
    assert_eq!(whole, dripped);
    whole
}

pub fn upgrading(
    codec: eddyline::StageKey<ServerCodec>,
    log: Log,
) -> Probe<Inbound<Request>, Outbound<Response>> {
    log.probe().on_read(move |cx, part| {
        let Inbound::Head(request) = part else { return Ok(()) };
        let response = websocket::accept(&request).inspect(|_| {
            cx.replace_from(codec, |p| p.stage(WebSocket::server()).handler(echoing(&log)));
        });
        cx.write(response.map_or_else(|refusal| refusal, Into::into))
    })
}

fn handshake(input: &[u8]) -> Frame {
    let peer = TestLoop::new().open(|p| {
        let p = p.stage(ServerCodec::new());
        let handler = upgrading(p.key(), Log::default());
        p.handler(handler)
    });
    peer.send(input);
    peer.receive()
}

#[test]
fn a_frame_that_shares_a_read_with_the_handshake_is_answered_after_the_101() {
    let output = handshake(&[wire(HANDSHAKE).as_bytes(), &masked(TEXT, "early")].concat());
    let head = output.strip_suffix(&unmasked(TEXT, "early")[..]).unwrap();
    let expected = "HTTP/1.1 101 Switching Protocols|connection: upgrade|upgrade: websocket|\
        sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=||";
    assert_eq!(shown(head), expected);
}

#[test]
fn a_request_that_is_no_handshake_is_told_why() {
    for (from, to, answer) in [
        (": 13", ": 8", "sec-websocket-version: 13"),
        ("Upgrade: WebSocket|", "", "426"),
        (", Upgrade", "", "426"),
        ("GET", "POST", "400"),
        ("HTTP/1.1", "HTTP/1.0", "400"),
        ("||", "|Content-Length: 1||", "no body"),
        ("ZQ==", "", "16 bytes"),
        ("||", "|Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==||", "16 bytes"),
    ] {
        let output = shown(&handshake(wire(&HANDSHAKE.replace(from, to)).as_bytes()));
        assert!(output.starts_with("HTTP/1.1 4") && output.contains(answer), "{output}");
    }
}

#[test]
fn messages_of_each_length_come_back() {
    for len in [0, 1, 125, 126, 65_535, 65_536, 100_000] {
        for (opcode, payload) in [(BINARY, pattern(len)), (TEXT, vec![b'a'; len])] {
            let expected = unmasked(opcode, &payload).repeat(2);
            assert!(answer_to(&[masked(opcode, &payload).repeat(2)]) == (expected.into(), false));
        }
    }
}

#[test]
fn a_character_can_span_fragments_and_control_frames() {
    let frames = [(0x01, &b"a\xe2"[..]), (PING, b"\xff"), (0, b""), (0, b"\x82"), (0x80, b"\xac")];
    let expected = [unmasked(PONG, b"\xff"), unmasked(TEXT, "a€")].concat();
    assert_eq!(answer_to(&frames.map(|(first, bytes)| masked(first, bytes))).0, expected);
}

#[test]
fn each_violation_closes_with_its_code_after_the_replies_before_it() {
    let close = |code: u16, reason: &[u8]| masked(CLOSE, [&code.to_be_bytes(), reason].concat());
    for (frames, code) in [
        (unmasked(TEXT, "a"), 1002u16),
        (masked(TEXT | 0x40, "a"), 1002),
        (masked(0x83, ""), 1002),
        (masked(0x8b, ""), 1002),
        (masked(PING, [0; 126]), 1002),
        (masked(PING & 0x7f, ""), 1002),
        (masked(0x80, "a"), 1002),
        ([masked(0x02, "a"), masked(BINARY, "b")].concat(), 1002),
        (vec![BINARY, 0xfe, 0, 125], 1002),
        (vec![BINARY, 0xff, 0x80, 0, 0, 0, 0, 0, 0, 0], 1002),
        (masked(CLOSE, [3]), 1002),
        (close(1005, b""), 1002),
        (close(999, b""), 1002),
        (close(5000, b""), 1002),
        (close(1000, b"\xff"), 1007),
        (masked(TEXT, b"\xe2\x82"), 1007),
        (masked(0x01, b"\xed\xa0"), 1007),
        (masked(TEXT, [0xff; 100])[..7].to_vec(), 1007),
        (masked(BINARY, [0; 100_001])[..14].to_vec(), 1009),
        ([masked(0x02, [0; 100_000]), masked(0, "a")].concat(), 1009),
    ] {
        let expected = [unmasked(TEXT, "ok"), unmasked(CLOSE, code.to_be_bytes())].concat();
        assert_eq!(answer_to(&[masked(TEXT, "ok"), frames]), (expected.into(), true));
    }
}

#[test]
fn the_peers_close_is_passed_up_and_answered_and_is_the_last_thing_read() {
    let (_, peer, log) = server(WebSocket::server());
    peer.send([masked(CLOSE, b"\x0f\xa0bye"), masked(TEXT, "late")].concat());
    assert_eq!(peer.receive(), unmasked(CLOSE, b"\x0f\xa0"));
    assert_eq!(log.input(), [r#"read Close(Some(Close { code: 4000, reason: "bye" }))"#]);
    peer.half_close();
    peer.outcome().unwrap().unwrap();
    assert_eq!(answer_to(&[masked(CLOSE, "")]), (unmasked(CLOSE, "").into(), true));

    let (_, peer, _) = server(WebSocket::server());
    peer.half_close();
    assert_fails(peer.outcome().unwrap(), "without a WebSocket close frame");
}

#[test]
fn a_close_message_waits_for_the_peers_for_a_limited_time() {
    for answers in [true, false] {
        let (test, peer, log) = server(WebSocket::server());
        peer.channel()
            .write(Message::Close(Some(Close { code: 1000, reason: "a".into() })))
            .unwrap();
        test.advance(secs(29));
        peer.send(masked(PONG, "in flight"));
        assert!(log.count("read Pong") == 1 && !peer.output_ended() && !peer.channel().is_open());
        answers.then(|| peer.send(masked(CLOSE, "")));
        test.advance(secs(2));
        peer.half_close();
        assert_eq!(peer.receive(), unmasked(CLOSE, b"\x03\xe8a"));
        assert_eq!(peer.outcome().unwrap().is_ok(), answers);
    }
}

#[test]
fn closing_the_channel_sends_the_code_for_its_cause() {
    type End = fn(&TestLoop, &TestPeer<Message>);
    let ends: [(End, u16); 3] = [
        (|_, peer| _ = peer.channel().close(), 1000),
        (|test, _| _ = test.handle().shutdown_gracefully(secs(0), secs(9)), 1001),
        (|_, peer| peer.channel().write(Message::Ping(pattern(126).into())).unwrap(), 1011),
    ];
    for (end, code) in ends {
        let (test, peer, _) = server(WebSocket::server());
        end(&test, &peer);
        test.run();
        assert_eq!(peer.receive(), unmasked(CLOSE, code.to_be_bytes()));
    }
}

#[test]
fn pings_from_a_peer_that_never_reads_pile_up_no_pongs() {
    let (test, options) = (TestLoop::new(), ChannelOptions::new().back_pressure(false));
    let handler = Log::default().probe::<Message, Message>();
    let peer = test.open_with(options, |p| p.stage(WebSocket::server()).handler(handler));
    peer.set_window(0);
    peer.send([masked(PING, [0; 125]).repeat(40_000), masked(PING, "newest")].concat());
    peer.set_window(usize::MAX);
    let pongs = peer.receive();
    assert!(pongs.len() < 2 * MIB + 1000 && pongs.ends_with(&unmasked(PONG, "newest")));
}

/// A client that has written a message, and the answer that a server would give its handshake.
fn client() -> (TestLoop, TestPeer<Message>, Log, String) {
    let request = Request::new(Method::GET, "a", "/ws").unwrap();
    let request = request.header("Sec-WebSocket-Protocol", "x, y").unwrap();
    let (test, log) = (TestLoop::new(), Log::default());
    let probe = log.probe().on("active", |cx| {
        let protocol = cx.attribute::<Response>().ok_or(Error::other("no response"))?;
        cx.write(format!("{:?}", protocol.status()).into())
    });
    let peer =
        test.open(|p| p.stage(WebSocket::client(request)).handler::<Probe<_, Message>>(probe));
    peer.channel().write("first".into()).unwrap();
    test.run();
    let sent = peer.receive();
    assert!(sent.ends_with(b"\r\n\r\n") && log.count("active") == 0);
    (test, peer, log, shown(&handshake(&sent)))
}

#[test]
fn a_client_keeps_its_messages_until_the_server_agrees_and_then_masks_them() {
    let (_, peer, log, answer) = client();
    let answer = format!("HTTP/1.1 103||{}", answer.replace("||", "|Sec-WebSocket-Protocol: y||"));
    peer.send([wire(&answer).as_bytes(), &unmasked(PING, "early")].concat());
    let (sent, expected) = (peer.receive(), [(TEXT, "first"), (TEXT, "101"), (PONG, "early")]);
    assert_eq!(unmask(&sent), expected.map(|(first, text)| (first, text.into())));
    assert_ne!(sent[2..6], sent[13..17], "each frame has a key of its own");
    assert_eq!(log.only(&["active", "read"]), ["active", "read Ping(b\"early\")"]);
    peer.send(masked(TEXT, "a"));
    assert_eq!(unmask(&peer.receive()), [(CLOSE, 1002u16.to_be_bytes().into())]);
}

#[test]
fn a_client_that_closes_at_once_still_sends_its_messages() {
    let (test, peer, _, answer) = client();
    _ = peer.channel().close();
    test.run();
    peer.send(wire(&answer));
    let expected = [(TEXT, b"first".to_vec()), (CLOSE, 1000u16.to_be_bytes().into())];
    assert!(unmask(&peer.receive()) == expected && peer.output_ended());
}

#[test]
fn a_client_sends_no_frame_after_a_wrong_answer() {
    for (from, to, why) in [
        ("101 Switching Protocols", "403 Forbidden", "403 Forbidden"),
        ("upgrade: websocket", "upgrade: h2c", "another protocol"),
        ("accept: ", "accept: A", "does not match"),
        ("||", "|Sec-WebSocket-Extensions: permessage-deflate||", "extension"),
        ("||", "|Sec-WebSocket-Protocol: z||", "subprotocol"),
        ("||", "|", "waiting for the WebSocket handshake"),
    ] {
        let (test, peer, log, answer) = client();
        peer.send(wire(&answer.replace(from, to)));
        test.advance(secs(31));
        peer.half_close();
        assert_fails(peer.outcome().unwrap(), why);
        assert!(peer.receive().is_empty() && log.count("active") == 0);
    }
}

#[test]
fn what_a_client_keeps_counts_as_its_output() {
    for is_accepted in [true, false] {
        let (test, peer, log, answer) = client();
        peer.channel().write(Message::Binary(pattern(100_000).into())).unwrap();
        let flushed = peer.channel().flush();
        test.run();
        assert!(!peer.channel().is_writable() && !flushed.is_complete());
        peer.send(wire(if is_accepted { &answer } else { "HTTP/1.1 403||" }));
        assert_eq!(test.result(flushed).is_ok(), is_accepted);
        assert_eq!(peer.channel().is_writable(), is_accepted);
        assert_eq!(log.count("opened") == 1, is_accepted);
        peer.half_close();
        assert_eq!(log.closed().unsent > 100_000, !is_accepted);
    }
}

#[test]
fn an_error_from_below_ends_the_opening_at_once() {
    let (test, request) = (TestLoop::new(), Request::new(Method::GET, "a", "/").unwrap());
    let peer = test.open(|p| {
        let p = p.stage(eddyline::stage::Timeouts::new().read_timeout(secs(2)));
        p.stage(WebSocket::client(request)).handler(echoing(&Log::default()))
    });
    peer.channel().write("kept".into()).unwrap();
    test.advance(secs(3));
    assert_fails(peer.outcome().unwrap(), "waiting for input");
}

#[test]
fn the_closing_handshake_has_time_for_a_slow_reader() {
    let (test, peer, log) = server(WebSocket::server());
    peer.set_window(1000);
    peer.channel().write(Message::Binary(pattern(60_000).into())).unwrap();
    peer.channel().write(Message::Close(None)).unwrap();
    for _ in 0..62 {
        test.advance(secs(1));
        peer.receive();
    }
    peer.send(masked(CLOSE, ""));
    assert_eq!(log.input(), ["read Close(None)"]);
}
