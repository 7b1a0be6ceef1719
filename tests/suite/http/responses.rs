//! What the server sends, and when it closes.

use std::time::{Duration, SystemTime};

use eddyline::{Error, FileRegion, Frame};

use super::*;

const HEAD: &str = "HEAD / HTTP/1.1|Host: a||";
const EXPECTING: &str = "PUT / HTTP/1.1|Host: a|Expect: 100-Continue|Content-Length: 2||";
const CONTINUE: &str = "HTTP/1.1 100 Continue||";
const STREAMED: &str = "HTTP/1.1 200 OK|transfer-encoding: chunked||";

/// Streams a response whose status is the request's path, after a 103.
fn streaming() -> Served {
    Served::at_head(|cx, request| {
        let code = request.path()[1..].parse().unwrap_or(200);
        cx.write(status(103).into())?;
        cx.write(Outbound::Head(status(code)))?;
        if code == 200 {
            ["hello", "", "!"]
                .into_iter()
                .try_for_each(|it| cx.write(Outbound::Body(it.into())))?;
        }
        cx.write(Outbound::End(if code == 200 { trailer() } else { Headers::new() }))
    })
}

#[test]
fn pipelined_responses_keep_their_order_and_bodiless_ones_have_no_terminator() {
    let hints = "HTTP/1.1 103 Early Hints||";
    let full = format!("{hints}{STREAMED}5|hello|1|!|0|Sum: 7||");
    let exchanges = [
        ("POST / HTTP/1.1|Host: a|Content-Length: 5||GET /", full.clone()),
        (HEAD, format!("{hints}HTTP/1.1 200 OK||")),
        (&format!("{EXPECTING}hi"), full.replace(hints, &format!("{hints}{CONTINUE}"))),
        ("GET /304 HTTP/1.1|Host: a||", format!("{hints}HTTP/1.1 304 Not Modified||")),
        ("GET /204 HTTP/1.1|Host: a||", format!("{hints}HTTP/1.1 204 No Content||")),
        (GET, full.clone()),
    ];
    let (requests, responses): (String, String) = exchanges.into_iter().unzip();
    assert_eq!(streaming().ask(&requests), responses);
}

#[test]
fn a_request_waits_until_the_one_before_has_been_answered() {
    let served = Served::by_hand();
    served.ask(&GET.repeat(3));
    for answered in 1..=3 {
        assert_eq!(served.log.count("read Head"), answered);
        assert_eq!(served.write(Outbound::Head(status(200))), STREAMED);
        assert_eq!(served.log.count("read Head"), answered);
        assert_eq!(served.write(Outbound::End(Headers::new())), "0||");
    }
}

#[test]
fn head_gets_the_length_and_not_the_body() {
    let served = Served::by_hand();
    served.ask(&HEAD.repeat(4));
    assert_eq!(served.write(status(200)), "HTTP/1.1 200 OK||");
    let described = status(200).header("Content-Length", "5").unwrap();
    let expected = "HTTP/1.1 200 OK|content-length: 5||";
    assert_eq!(served.write(status(200).body("hello")), expected);
    assert_eq!(served.write(described.clone()), expected);
    assert_eq!(served.write(Outbound::Head(described)), expected);
    assert_eq!(served.write(Outbound::End(Headers::new())), "");
}

#[test]
fn a_client_is_told_to_continue_only_when_its_body_is_wanted() {
    let served = Served::repeating(ServerCodec::new());
    assert_eq!(served.ask(EXPECTING), CONTINUE);
    assert_eq!(served.ask("hi"), ok("/hi"));

    let refusing = || Served::at_head(|cx, _| cx.write(status(403).into()));
    let refusal = "HTTP/1.1 403 Forbidden|connection: close|content-length: 0||";
    assert_eq!(refusing().ask(EXPECTING), refusal);
    assert_eq!(refusing().ask(&format!("{EXPECTING}hi{GET}")).matches("403").count(), 2);

    let deciding = Served::at_head(|cx, _| Ok(cx.pause_reading()));
    assert_eq!(deciding.ask(EXPECTING), "");
    deciding.peer.channel().resume_reading();
    assert_eq!(deciding.output(), CONTINUE);
}

#[test]
fn either_side_can_ask_for_a_close() {
    let closing = "HTTP/1.1 200 OK|connection: close|content-length: 0||";
    let early = Served::at_head(|cx, _| cx.write(status(200).into()));
    assert_eq!(
        early.ask("PUT / HTTP/1.1|Host: a|Connection: a, Close|Content-Length: 1||"),
        closing
    );
    assert!(!early.peer.output_ended(), "the handler is still owed the body");
    assert_eq!(early.ask(&format!("x{GET}")), "");
    assert!(early.peer.output_ended() && early.log.count("read") == 3);

    let served = Served::by_hand();
    served.ask(&GET.repeat(2));
    assert_eq!(served.write(status(200).header("connection", "close").unwrap()), closing);
    assert!(served.peer.output_ended() && served.log.count("read Head") == 1);
}

#[test]
fn http_10_gets_no_chunks_and_persists_only_on_request() {
    let served = Served::repeating(ServerCodec::new());
    let kept = "HTTP/1.1 200 OK|connection: keep-alive|content-length: 1||/";
    assert_eq!(served.ask("GET / HTTP/1.0|Connection: Keep-Alive||"), kept);
    assert_eq!(served.ask("GET / HTTP/1.0||"), kept.replace("keep-alive", "close"));
    assert!(served.peer.output_ended());

    let served = streaming();
    let answer = served.ask("GET / HTTP/1.0|Connection: keep-alive||");
    assert_eq!(answer, "HTTP/1.1 200 OK|connection: close||hello!");
    assert!(served.peer.output_ended());
}

#[test]
fn a_failed_handler_leaves_no_answer_that_looks_whole() {
    let failing = Served::at_head(|_, _| Err(Error::other("secret")));
    let answer = failing.ask(&GET.repeat(2));
    assert!(answer.starts_with("HTTP/1.1 500") && !answer.contains("secret"), "{answer}");

    let rig = Rig::new();
    let mut client = rig.client::<Outbound<Response>, _>(|p, probe| {
        let halfway = probe.log.probe().on_read(|cx, _| {
            cx.write(Outbound::Head(status(200))).and(Err(Error::other("failed")))
        });
        p.stage(ServerCodec::new()).handler::<Serving>(halfway)
    });
    std::io::Write::write_all(&mut client, b"GET / HTTP/1.0\r\n\r\n").unwrap();
    assert_fails(std::io::read_to_string(client), "reset");
}

#[test]
fn a_response_that_would_break_the_framing_is_refused_and_leaves_nothing() {
    let sized = || status(200).header("Content-Length", "2").unwrap();
    let body = |text: &'static str| Outbound::Body(text.into());
    let served = Served::new(ServerCodec::new(), Probe::tolerating_errors);
    let refuse = |part: Outbound<Response>, why| {
        assert_eq!(served.write(part), "");
        assert_fails(Err::<(), _>(served.log.only(&["error"]).pop().unwrap()), why);
    };
    refuse(status(200).into(), "no request waits");
    served.ask(GET);
    refuse(body("a"), "no head");
    refuse(sized().body("abc"), "Content-Length of 2");
    refuse(sized().header("Transfer-Encoding", "chunked").unwrap().into(), "both");
    refuse(status(204).body("a"), "room for 0");
    refuse(status(100).body("a"), "1xx");
    refuse(status(101).into(), "offers none");
    served.write(Outbound::Head(sized()));
    refuse(status(200).into(), "before the last has ended");
    refuse(body("abc"), "room for 2");
    refuse(Outbound::End(Headers::new()), "lacks 2");
    assert_eq!(served.write(body("ab")), "ab");
    refuse(Outbound::End(trailer()), "trailers");
}

#[test]
fn a_file_is_a_body_whole_or_in_chunks() {
    let (served, file) = (Served::by_hand(), FileRegion::new(temporary_file(b"stored")).unwrap());
    served.ask(&GET.repeat(2));
    assert_eq!(served.write(status(200).body(file.clone())), ok("stored"));
    served.write(Outbound::Head(status(200)));
    assert_eq!(served.write(Outbound::Body(file.into())), "6|stored|");
}

#[test]
fn a_shutdown_or_a_half_close_waits_for_the_exchange() {
    let shut_down = |it: &Served| _ = it.test.handle().shutdown_gracefully(Duration::ZERO, secs(9));
    let half_close = |served: &Served| served.peer.half_close();
    for end in [shut_down, half_close] {
        let (idle, busy) = (Served::by_hand(), Served::by_hand());
        busy.ask(GET);
        end(&idle);
        end(&busy);
        assert!(idle.output().is_empty() && idle.peer.output_ended());
        assert!(busy.output().is_empty() && !busy.peer.output_ended());
        assert_eq!(busy.log.count("draining"), 1);
        assert!(busy.write(status(200)).contains("connection: close") && busy.peer.output_ended());
    }
}

#[test]
fn what_follows_a_connect_goes_to_the_next_pipeline() {
    let peer = TestLoop::new().open(|p| {
        let p = p.stage(ServerCodec::new());
        let (codec, log) = (p.key(), Log::default());
        p.handler::<Serving>(log.probe().on_read(move |cx, _| {
            cx.replace_from(codec, |p| p.handler(echo::<Frame>(log.probe())));
            cx.write(status(200).into())
        }))
    });
    peer.send(wire("CONNECT a:443 HTTP/1.1|Host: a:443||\nearly"));
    assert_eq!(shown(&peer.receive()), "HTTP/1.1 200 OK||\nearly");
}

#[test]
fn a_response_has_one_date() {
    let served = Served::by_hand();
    served.ask(&GET.repeat(2));
    let dates = |response: Response| {
        served.peer.channel().write(response.into()).unwrap();
        served.test.run();
        let text = String::from_utf8(served.peer.receive().to_vec()).unwrap();
        Vec::from_iter(text.lines().filter_map(|it| Some(it.strip_prefix("date: ")?.to_owned())))
    };
    let before = SystemTime::now() - secs(1);
    let [date] = &dates(status(200))[..] else { panic!("not one date") };
    assert!((before..=SystemTime::now()).contains(&httpdate::parse_http_date(date).unwrap()));
    assert_eq!(dates(status(200).header("date", "own").unwrap()), ["own"]);
}

#[test]
fn a_failure_after_a_half_close_gets_500_too() {
    let failing = |probe: Serving| probe.on("draining", |_| Err(Error::other("failed")));
    let served = Served::new(ServerCodec::new(), failing);
    served.ask(&format!("{GET}|"));
    served.peer.half_close();
    assert!(served.output().starts_with("HTTP/1.1 500"));
}

#[test]
fn a_half_close_behind_a_connect_is_left_for_the_tunnel() {
    let served = Served::by_hand();
    served.ask("CONNECT a:443 HTTP/1.1|Host: a:443||");
    served.peer.half_close();
    assert_eq!(served.write(status(200)), "HTTP/1.1 200 OK||");
    assert!(!served.peer.output_ended());
}
