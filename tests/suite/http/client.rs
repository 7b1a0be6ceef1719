//! The client's side.

use eddyline::http::{Aggregator, ClientCodec, Method, Whole};

use super::*;

struct Asking {
    test: TestLoop,
    peer: TestPeer<Outbound<Request>>,
    log: Log,
}

fn request(method: Method) -> Request {
    Request::new(method, "a", "/").unwrap()
}

impl Asking {
    fn new(methods: &[Method]) -> Self {
        let (test, log) = (TestLoop::new(), Log::default());
        let answers = log.clone();
        let probe =
            log.probe().on_read(move |_, Whole::<Response> { head, body, trailers, .. }| {
                let body = String::from_utf8_lossy(&body);
                Ok(answers.push(format!("answer {} {body}{trailers:?}", head.status().as_u16())))
            });
        let peer = test.open(|p| {
            p.stage(ClientCodec::new()).stage(Aggregator::new().max_len(8)).handler(probe)
        });
        let asking = Self { test, peer, log };
        methods.iter().for_each(|method| _ = asking.write(request(method.clone())));
        asking
    }

    fn write(&self, part: impl Into<Outbound<Request>>) -> String {
        self.peer.channel().write(part.into()).unwrap();
        self.test.run();
        shown(&self.peer.receive())
    }

    fn hear(&self, text: &str) -> Vec<String> {
        wire(text).bytes().for_each(|byte| self.peer.send([byte]));
        self.log.only(&["answer", "interim", "error"])
    }
}

#[test]
fn requests_are_framed_by_the_codec() {
    let asking = Asking::new(&[]);
    let post = "POST / HTTP/1.1|host: a|";
    assert_eq!(asking.write(request(Method::GET)), "GET / HTTP/1.1|host: a||");
    assert_eq!(asking.write(request(Method::POST)), format!("{post}content-length: 0||"));
    assert_eq!(
        asking.write(request(Method::POST).body("hi")),
        format!("{post}content-length: 2||hi")
    );
    let streamed = [Outbound::Head(request(Method::POST)), Outbound::Body("hi".into())];
    let streamed = streamed.into_iter().chain([Outbound::End(trailer())]);
    let expected = format!("{post}transfer-encoding: chunked||2|hi|0|Sum: 7||");
    assert_eq!(String::from_iter(streamed.map(|part| asking.write(part))), expected);

    let mut hostless = request(Method::GET);
    hostless.headers_mut().remove("Host");
    assert_eq!(asking.write(hostless), "");
    assert_fails(Err::<(), _>(asking.hear("").concat()), "Host is missing");
}

#[test]
fn pipelined_responses_are_framed_by_their_requests_and_statuses() {
    let asking = Asking::new(&[Method::HEAD, Method::GET, Method::GET, Method::PUT, Method::GET]);
    let answers = asking.hear(
        "HTTP/1.1 200 OK|Content-Length: 99||HTTP/1.1 304|Transfer-Encoding: chunked||\
         HTTP/1.1 204 No Content||HTTP/1.1 100 Continue||HTTP/1.1 201 |Content-Length: 2||hi\
         HTTP/1.1 200 OK|Transfer-Encoding: chunked||1|a|1|b|0|A: b||",
    );
    let expected = ["200 {}", "304 {}", "204 {}", "", "201 hi{}", "200 ab{\"A\": \"b\"}"];
    let expected =
        expected.map(|it| if it.is_empty() { "interim".into() } else { format!("answer {it}") });
    assert_eq!(answers, expected);
    assert!(!asking.peer.output_ended());
}

#[test]
fn a_body_with_no_length_ends_with_the_connection() {
    let asking = Asking::new(&[Method::GET]);
    assert!(asking.hear("HTTP/1.0 200 OK||all").is_empty());
    asking.peer.half_close();
    assert_eq!(asking.hear(""), ["answer 200 all{}"]);
    asking.peer.outcome().unwrap().unwrap();
}

#[test]
fn whatever_leaves_a_request_without_its_whole_answer_is_an_error() {
    let done = "HTTP/1.1 200 OK|Content-Length: 0|";
    for (text, why) in [
        ("", "2 requests unanswered"),
        (&format!("{done}|"), "1 requests unanswered"),
        (&format!("{done}Connection: close||{done}|"), "1 requests unanswered"),
        ("HTTP/1.1 200 OK|Content-Length: 2||a", "middle"),
        ("HTTP/1.1 200 OK|Transfer-Encoding: chunked||1|a|", "middle"),
        ("HTTP/1.1 200 OK|", "middle"),
        (&format!("{done}Transfer-Encoding: chunked||"), "both"),
        ("HTTP/1.1 101 Switching Protocols||", "without being asked"),
        ("HTTP/1.1 099 Odd||", "below 100"),
        ("HTTP/1.1 200 OK||123456789", "over the limit of 8"),
        (&format!("{done}|").repeat(3), "no request"),
    ] {
        let asking = Asking::new(&[Method::GET, Method::GET]);
        asking.hear(text);
        asking.peer.half_close();
        assert_fails(asking.peer.outcome().unwrap(), why);
        assert_eq!(asking.log.count("error"), 1, "{text}");
    }
}

#[test]
fn what_shares_a_read_with_a_101_goes_to_the_next_pipeline() {
    let (test, log) = (TestLoop::new(), Log::default());
    let peer =
        test.open(|p| {
            let (p, log) = (p.stage(ClientCodec::new()), log.clone());
            let codec = p.key();
            p.stage(Aggregator::new()).handler(log.probe().on_read(move |cx, _| {
                Ok(cx.replace_from(codec, |p| p.handler::<Probe>(log.probe())))
            }))
        });
    let upgrade: Outbound<Request> = request(Method::GET).header("Upgrade", "x").unwrap().into();
    peer.channel().write(upgrade).unwrap();
    test.run();
    peer.send(wire("HTTP/1.1 101 Switching Protocols||early"));
    assert_eq!(log.input().last().unwrap(), "read early");
}

#[test]
fn a_surplus_response_is_never_the_answer_to_a_later_request() {
    let (test, log) = (TestLoop::new(), Log::default());
    let again = log.probe().on_read(|cx, _| cx.write(Outbound::from(request(Method::GET))));
    let peer = test.open(|p| p.stage(ClientCodec::new()).stage(Aggregator::new()).handler(again));
    peer.channel().write(request(Method::GET).into()).unwrap();
    test.run();
    peer.send(wire("HTTP/1.1 204||HTTP/1.1 204||"));
    peer.half_close();
    assert_fails(peer.outcome().unwrap(), "no request");
    assert_eq!((log.count("read"), shown(&peer.receive()).matches("GET").count()), (1, 1));
}

#[test]
fn a_shutdown_waits_for_the_answers_that_are_due() {
    let asking = Asking::new(&[Method::GET, Method::GET]);
    asking.test.handle().shutdown_gracefully(secs(0), secs(9));
    assert_eq!(asking.hear("HTTP/1.1 204||").len(), 1);
    assert!(asking.log.count("draining") == 1 && !asking.peer.output_ended());
    assert_eq!(asking.hear("HTTP/1.1 204||").len(), 2);
    assert!(asking.peer.output_ended());
}

#[test]
fn no_request_follows_one_that_asks_for_a_close() {
    let asking = Asking::new(&[]);
    asking.write(request(Method::GET).header("Connection", "close").unwrap());
    assert_eq!(asking.write(request(Method::GET)), "");
    assert_fails(Err::<(), _>(asking.hear("").concat()), "no more requests");
}
