//! curl, wrk and Python against the example `http`, and the clients against Python's servers.

use std::fs;
use std::process::Command;

use eddyline::Bootstrap;
use eddyline::http::{Aggregator, ClientCodec, Method, Outbound, Request, Response, Whole};
use eddyline::websocket::{Close, Message, WebSocket};

use crate::program::{Program, python, python_command};
use crate::support::example::{Running, start};
use crate::support::*;

fn site() -> (Scratch, Running) {
    let scratch = Scratch::new();
    scratch.file("large", pattern(5 * MIB));
    let server = start("http", &[scratch.0.to_str().unwrap()]);
    (scratch, server)
}

#[test]
fn curl() {
    let (scratch, server) = site();
    let curl = |arguments: &str| {
        let arguments = arguments.replace("URL", &format!("http://{}", server.address));
        let mut command = Command::new("curl");
        command.current_dir(&scratch.0).args(["-sSf", "--noproxy", "*"]).args(arguments.split(' '));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", output.stderr.escape_ascii());
        output.stdout
    };
    for arguments in [
        "URL/large",
        "--http1.0 URL/large",
        "--http2 URL/large",
        "--data-binary @large --expect100-timeout 100 --max-time 60 URL/echo",
        "--data-binary @large -H Transfer-Encoding:chunked URL/echo",
    ] {
        assert!(curl(arguments) == pattern(5 * MIB), "{arguments}");
    }
    assert_eq!(
        curl("-w %{num_connects} URL/plaintext URL/plaintext"),
        b"Hello, World!1Hello, World!0"
    );
    assert!(curl("-I URL/large").ends_with(b"content-length: 5242880\r\n\r\n"));
}

#[test]
fn wrk() {
    let (_scratch, server) = site();
    for path in ["plaintext", "large"] {
        let url = format!("http://{}/{path}", server.address);
        let output =
            Command::new("wrk").args(["-t1", "-c16", "-d1s", "--timeout=60s", &url]).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains("requests in") && !report.contains(" 0 requests"), "{report}");
        assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    }
}

#[test]
fn pythons_clients() {
    let (scratch, server) = site();
    python("http_client.py", &[&server.address.to_string(), scratch.0.to_str().unwrap()]);
}

#[test]
fn pythons_http_server() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let content = fs::read(scratch.file("large", pattern(5 * MIB))).unwrap();
    let mut server = Program::start(python_command("http_server.py").current_dir(&scratch.0));
    let (address, log) = (server.find_line("http "), rig.log.clone());
    let channel = done(Bootstrap::new(&rig.group).connect(address, move |p| {
        let handler = Fetched(log, content);
        p.stage(ClientCodec::new()).stage(Aggregator::new()).handler(handler)
    }));
    for (method, path) in [(Method::HEAD, "/large"), (Method::GET, "/large"), (Method::GET, "/no")]
    {
        channel.write(Request::new(method, "localhost", path).unwrap().into()).unwrap();
    }
    done(channel.closed());
    assert_eq!(rig.log.all(), ["200 OK false", "200 OK true", "404 Not Found false"]);
}

/// Logs each status, and whether the body is the file's content.
struct Fetched(Log, Vec<u8>);

impl eddyline::Handler for Fetched {
    type In = Whole<Response>;
    type Out = Outbound<Request>;

    fn read(&mut self, _: &mut eddyline::Context<'_, Self>, it: Self::In) -> eddyline::Result<()> {
        self.0.push(format!("{} {}", it.head.status(), it.body == self.1));
        Ok(())
    }
}

#[test]
fn pythons_websocket_server() {
    let (rig, mut server) = (Rig::new(), Program::start(&mut python_command("http_server.py")));
    let (address, log) = (server.find_line("websocket "), rig.log.clone());
    let request = Request::new(Method::GET, &address, "/").unwrap();
    let channel = done(Bootstrap::new(&rig.group).connect(address, move |p| {
        p.stage(WebSocket::client(request)).handler::<Probe<_, Message>>(log.probe())
    }));
    let sent = ["grüße".into(), Message::Binary(pattern(70_000).into())];
    sent.iter().for_each(|message| channel.write(message.clone()).unwrap());
    eventually(|| rig.log.count("read") == 2);
    let close = Message::Close(Some(Close { code: Close::NORMAL, reason: String::new() }));
    channel.write(close.clone()).unwrap();
    done(channel.closed());
    let expected = sent.into_iter().chain([close]).map(|it| format!("read {it:?}"));
    assert!(rig.log.input().into_iter().eq(expected));
}
