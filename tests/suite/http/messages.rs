//! Heads and fields as values.

use eddyline::Frame;
use eddyline::http::{Aggregator, ClientCodec, Method, Whole};

use super::*;

#[test]
fn text_cannot_become_a_field_or_a_line() {
    for value in ["a\r\nSet-Cookie: b", "a\n", "a\r", "a\0", "\x7f"] {
        assert_fails(status(200).header("A", value), "\"A\" has a control character");
        assert_fails(Request::new(Method::GET, value, "/"), "control character");
    }
    for name in ["", "A: b", "A b", "A\r\nB", "é"] {
        assert_fails(status(200).header(name, "a"), "not a valid name");
    }
    for target in ["", "a", "/a b", "/a\r\nB: c", "/é"] {
        assert_fails(Request::new(Method::GET, "a", target), "not a valid target");
    }
}

#[test]
fn a_path_has_no_scheme_host_or_query() {
    for (target, host, path, query) in [
        ("/a/b?c?d", "h", "/a/b", Some("c?d")),
        ("//a://b", "h", "//a://b", None),
        ("http://u@a:80/b?c", "a:80", "/b", Some("c")),
        ("http://a?b/c", "a", "/", Some("b/c")),
        ("*", "h", "*", None),
    ] {
        let request = Request::new(Method::OPTIONS, "h", target).unwrap();
        assert_eq!((request.host(), request.path(), request.query()), (Some(host), path, query));
    }
}

#[test]
fn received_fields_can_be_read_changed_and_sent_on() {
    let served = Served::at_head(|cx, mut request| {
        let headers = request.headers_mut();
        assert_eq!(Vec::from_iter(headers.get_all("LIST")), [&b"a, B"[..], b""]);
        assert!(headers.has_token("list", "b") && !headers.has_token("list", "a, B"));
        assert_eq!(headers.get("lis"), None);
        headers.append("New", "a:b")?;
        headers.remove("host");
        let mut response = status(200);
        *response.headers_mut() = headers.clone();
        cx.write(response.into())
    });
    let answer = served.ask("GET / HTTP/1.1\nList:\t a, B \nHost: a|list:\n|");
    assert_eq!(answer, "HTTP/1.1 200 OK|List: a, B|list: |New: a:b|content-length: 0||");
}

#[test]
fn a_handler_can_use_the_http_crates_types() {
    let test = TestLoop::new();
    let describe = Log::default().probe().on_read(|cx, request: Whole<Request>| {
        let (head, body) = ::http::Request::<Frame>::try_from(request)?.into_parts();
        let text = format!("{} {} {:?} {body:?}", head.method, head.uri, head.headers["host"]);
        cx.write(::http::Response::builder().status(201).header("a", "b").body(text).unwrap())
    });
    let server =
        test.open(|p| p.stage(ServerCodec::new()).stage(Aggregator::new()).handler(describe));

    let log = Log::default();
    let check = log.probe().on_read(|_, response: Whole<Response>| {
        let response = ::http::Response::<Frame>::try_from(response)?;
        assert!(response.status() == 201 && response.headers()["a"] == "b");
        Ok(assert_eq!(response.body(), r#"PUT /b?c "a:81" b"hi""#))
    });
    let client = test.open(|p| p.stage(ClientCodec::new()).stage(Aggregator::new()).handler(check));
    let request = ::http::Request::put("http://user@a:81/b?c").body("hi").unwrap();
    client.channel().write(Outbound::<Request>::try_from(request).unwrap()).unwrap();
    test.run();
    server.send(client.receive());
    client.send(server.receive());
    assert!(log.count("read") == 1 && !client.output_ended());
}
