//! What the server takes, and what it refuses.

use eddyline::http::{Aggregator, Whole};

use super::*;

const CHUNKED: &str = "POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||";

/// The output is the same for the whole of `text` and for one byte at a time.
#[track_caller]
fn answer_to(text: &str) -> (String, Served) {
    let [whole, dripped] = [(); 2].map(|()| Served::repeating(ServerCodec::new()));
    for piece in wire(text).as_bytes().chunks(1 + text.len() / 2000) {
        dripped.peer.send(piece);
    }
    let answer = whole.ask(text);
    assert_eq!(dripped.output(), answer);
    (answer, whole)
}

#[track_caller]
fn assert_refused(text: &str, code: u16, why: &str) {
    let (answer, served) = answer_to(&format!("{GET}{text}{GET}"));
    let refusal = answer.strip_prefix(&ok("/")).unwrap();
    assert!(refusal.starts_with(&format!("HTTP/1.1 {code} ")), "{text}: {refusal}");
    assert!(refusal.contains("connection: close") && refusal.contains(why), "{text}: {refusal}");
    assert_eq!(refusal.matches("HTTP/1.1 ").count(), 1, "{text}");
    assert!(served.peer.output_ended());
    assert_fails(Err::<(), _>(served.log.only(&["error"]).concat()), why);
}

#[test]
fn ambiguous_framing_is_refused_and_nothing_after_it_is_read() {
    for (fields, why) in [
        ("Content-Length: 5|Transfer-Encoding: chunked", "both"),
        ("Transfer-Encoding: chunked|Content-Length: 0", "both"),
        ("Content-Length: 5|Content-Length: 6", "differ"),
        ("Content-Length: +5", "no number"),
        ("Content-Length: -0", "no number"),
        ("Content-Length: 5, 5", "no number"),
        ("Content-Length: 0x5", "no number"),
        ("Content-Length:", "no number"),
        ("Content-Length: 18446744073709551616", "no number"),
        ("Content-Length : 5", "name"),
        ("A: b| c", "folded"),
        ("A: b\rc", "control"),
        ("A: b\0c", "control"),
        ("Transfer-Encoding: chunked, gzip", "last"),
        ("Transfer-Encoding: chunked|Transfer-Encoding: chunked", "last"),
        ("Transfer-Encoding: chunked,", "last"),
        ("Transfer-Encoding: identity", "last"),
        ("Transfer-Encoding:", "last"),
        ("Host: b", "repeated"),
    ] {
        assert_refused(&format!("POST / HTTP/1.1|Host: a|{fields}||"), 400, why);
    }
    assert_refused("GET / HTTP/1.1||", 400, "Host is missing");
    assert_refused("GET / HTTP/1.1|Host: a/b||", 400, "malformed");
    assert_refused("GET / HTTP/1.1| Host: a||", 400, "name");
    assert_refused("POST / HTTP/1.0|Transfer-Encoding: chunked||", 400, "HTTP/1.0");
    assert_refused("GET / HTTP/2.0|Host: a||", 400, "first line");
    assert_refused("GET a HTTP/1.1|Host: a||", 400, "target");
    assert_refused("GET * HTTP/1.1|Host: a||", 400, "target");
    assert_refused("POST / HTTP/1.1|Host: a|Transfer-Encoding: gzip, chunked||", 501, "coding");
    assert_refused("POST / HTTP/1.1|Host: a|Expect: more||", 417, "expectation");
}

#[test]
fn malformed_chunks_are_refused() {
    for (body, why) in [
        ("1\na|0||", "bare LF"),
        ("1;a\nb|a|0||", "bare LF"),
        ("1;a\rb|a|0||", "extension"),
        ("1;a=\"b|c\"|a|0||", "extension"),
        ("1 |a|0||", "extension"),
        ("0x1|a|0||", "extension"),
        ("+1|a|0||", "extension"),
        ("|a|0||", "missing"),
        ("10000000000000000|", "too large"),
        ("1|ab|0||", "does not end in CRLF"),
        ("1|a\n0||", "does not end in CRLF"),
        ("0|\n", "bare LF"),
        ("0|A : b||", "trailer"),
        (&format!("1;{}|a|0||", "a".repeat(8192)), "8 KiB"),
    ] {
        assert_refused(&format!("{CHUNKED}{body}"), 400, why);
    }
    assert_refused(&format!("{CHUNKED}0|{}|", "A: b|".repeat(11_000)), 431, "trailers");
}

#[test]
fn valid_requests_are_taken_as_people_send_them() {
    for (request, seen) in [
        ("||GET /a?b HTTP/1.1|hOsT:a||", "/a?b"),
        ("GET /typed HTTP/1.1\nHost: [::1]:80\n\n", "/typed"),
        ("GET http://a/b HTTP/1.1|Host: a||", "http://a/b"),
        ("OPTIONS * HTTP/1.1|Host:||", "*"),
        ("PURGE /é HTTP/1.1|Host: a||", "/é"),
        ("PUT / HTTP/1.1|Host: a|Content-Length: \t02 |content-length: 2||hi", "/hi"),
        ("PUT / HTTP/1.1|Host: a|Transfer-Encoding: Chunked||00A|0123456789|0||", "/0123456789"),
        (&format!("{CHUNKED}1 ;a=\"\\\"\"|x|2|yz|0;b|Sum:  7||"), "/xyz{\"Sum\": \"7\"}"),
    ] {
        assert_eq!(answer_to(&format!("{request}{GET}")).0, ok(seen) + &ok("/"));
    }
}

#[test]
fn the_limits_of_a_head_are_exact() {
    let of_len = |len: usize| format!("GET / HTTP/1.1|Host: a|A: {}||", "b".repeat(len - 32));
    assert_eq!(answer_to(&of_len(65_536)).0, ok("/"));
    assert_refused(&of_len(65_537), 431, "over the limit");

    let with_fields = |count: usize| format!("GET / HTTP/1.1|Host: a|{}|", "A:|".repeat(count - 1));
    assert_eq!(answer_to(&with_fields(256)).0, ok("/"));
    assert_refused(&with_fields(257), 431, "256 fields");

    let for_target = |len: usize| format!("GET {} HTTP/1.1|Host: a||", "/".repeat(len));
    assert_eq!(answer_to(&for_target(16_384)).0, ok(&"/".repeat(16_384)));
    for len in [16_385, 100_000] {
        assert_refused(&for_target(len), 414, "target");
    }
    let small = Served::repeating(ServerCodec::new().max_head(40));
    assert!(small.ask(&of_len(41)).starts_with("HTTP/1.1 431"));
}

#[test]
fn a_head_has_a_deadline_that_dripping_does_not_move() {
    let served = Served::repeating(ServerCodec::new());
    served.test.advance(secs(70));
    served.ask("GET / HTTP/1.1|");
    for _ in 0..29 {
        served.test.advance(secs(1));
        assert_eq!(served.ask("A: b|"), "");
    }
    served.test.advance(ms(1100));
    assert!(served.output().starts_with("HTTP/1.1 408") && served.peer.output_ended());
}

#[test]
fn a_body_may_take_any_time_as_long_as_it_moves() {
    let served = Served::repeating(ServerCodec::new().body_timeout(secs(5)));
    served.ask("PUT / HTTP/1.1|Host: a|Content-Length: 99||");
    for _ in 0..50 {
        served.test.advance(secs(4));
        assert_eq!(served.ask("x"), "");
    }
    served.test.advance(secs(6));
    assert!(served.output().starts_with("HTTP/1.1 408"));
}

#[test]
fn an_idle_connection_is_closed_in_silence_and_blank_lines_do_not_keep_it() {
    let served = Served::repeating(ServerCodec::new());
    served.test.advance(secs(74));
    assert_eq!(served.ask(GET), ok("/"));
    served.test.advance(secs(74));
    served.ask("|");
    assert!(!served.peer.output_ended());
    served.test.advance(secs(2));
    assert!(served.peer.output_ended() && served.output().is_empty());
}

#[test]
fn no_clock_runs_while_the_delay_is_the_servers() {
    let served = Served::by_hand();
    served.ask(&format!("{GET}GET / HT"));
    served.test.advance(secs(1000));
    assert_eq!(served.write(status(200)), ok(""));
    served.peer.channel().pause_reading();
    served.test.advance(secs(1000));
    served.peer.channel().resume_reading();
    served.test.advance(secs(29));
    assert_eq!(served.output(), "");
    served.test.advance(secs(2));
    assert!(served.output().starts_with("HTTP/1.1 408"));
}

#[test]
fn half_a_request_before_the_end_of_input_is_an_error() {
    for text in ["GET / HT", "PUT / HTTP/1.1|Host: a|Content-Length: 2||x", CHUNKED] {
        let served = Served::repeating(ServerCodec::new());
        served.ask(text);
        served.peer.half_close();
        assert!(served.output().starts_with("HTTP/1.1 400"));
        assert_fails(served.peer.outcome().unwrap(), "middle");
    }
}

#[test]
fn a_paused_handler_stops_the_body_in_the_clients_socket() {
    let rig = Rig::new();
    let mut client = rig.client::<Outbound<Response>, _>(|p, probe| {
        let pausing = probe.log.probe().on_read(|cx, _| Ok(cx.pause_reading()));
        p.stage(ServerCodec::new()).handler::<Serving>(pausing)
    });
    let head = wire("PUT / HTTP/1.1|Host: a|Content-Length: 9999999999||");
    std::io::Write::write_all(&mut client, head.as_bytes()).unwrap();
    fill(&client, &pattern(MIB));
    assert_eq!(rig.log.count("read"), 1);
    rig.log.channel::<Outbound<Response>>(0).abort();
}

#[test]
fn an_aggregator_joins_bodies_and_refuses_long_ones_before_they_are_sent() {
    let answer = |text: &str| {
        let repeat = Log::default().probe().on_read(|cx, request: Whole<Request>| {
            cx.write(status(200).body(format!("{:?}{:?}", request.body, request.trailers)))
        });
        let peer = TestLoop::new().open(|p| {
            p.stage(ServerCodec::new()).stage(Aggregator::new().max_len(4)).handler(repeat)
        });
        peer.send(wire(text));
        (shown(&peer.receive()), peer.output_ended())
    };
    let joined = ok("b\"abcd\"{\"A\": \"b\"}") + &ok("b\"\"{}");
    assert_eq!(answer(&format!("{CHUNKED}1|a|2|bc|1|d|0|A: b||{GET}")), (joined, false));
    for text in [
        &format!("{CHUNKED}4|abcd|1|e|0||"),
        "PUT / HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 5||",
    ] {
        assert!(matches!(answer(text), (text, true) if text.starts_with("HTTP/1.1 413")));
    }
}

#[test]
fn a_pause_from_outside_restarts_the_clock() {
    let served = Served::by_hand();
    served.ask(CHUNKED);
    served.peer.channel().pause_reading();
    served.test.advance(secs(59));
    served.peer.channel().resume_reading();
    served.test.advance(secs(59));
    assert_eq!(served.output(), "");
}

#[test]
fn an_end_that_takes_no_input_is_followed_by_read_complete() {
    let served = Served::at_head(|cx, _| Ok(cx.pause_reading()));
    served.ask(GET);
    served.peer.channel().resume_reading();
    served.test.run();
    assert_eq!(
        served.log.only(&["complete", "read End"]),
        ["complete", "read End({})", "complete"]
    );
}
