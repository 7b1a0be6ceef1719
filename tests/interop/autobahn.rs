//! The Autobahn suite, without its cases for compression. Only `.ci/run autobahn` runs it.

use std::collections::BTreeMap;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};

use eddyline::http::{Method, Request};
use eddyline::websocket::{Message, WebSocket};
use eddyline::{Bootstrap, Context, Handler, Result};

use crate::program::Program;
use crate::support::example::start;
use crate::support::*;

const CASES: usize = 301;

fn wstest(scratch: &Scratch, mode: &str, setting: &str) -> Command {
    let cases = r#""outdir": ".", "cases": ["*"], "exclude-cases": ["12.*", "13.*"]"#;
    scratch.file("spec.json", format!("{{{setting}, {cases}}}"));
    let mut command = Command::new("wstest");
    command.current_dir(&scratch.0).args(["--mode", mode, "--spec=spec.json", "--webport=0"]);
    command
}

/// Each case has a verdict for its behaviour and one for its close.
fn assert_passed(scratch: &Scratch, side: &str) {
    let report = fs::read_to_string(scratch.0.join("index.json")).unwrap();
    let mut verdicts = BTreeMap::new();
    for line in report.lines().filter(|line| line.contains("\"behavior")) {
        *verdicts.entry(line.split('"').nth(3).unwrap()).or_insert(0) += 1;
    }
    println!("{side}: {verdicts:?}");
    assert_eq!(verdicts.values().sum::<usize>(), 2 * CASES);
    assert!(verdicts.keys().all(|verdict| ["OK", "INFORMATIONAL"].contains(verdict)), "{report}");
}

#[test]
fn server() {
    let scratch = Scratch::new();
    let server = start("http", &[scratch.0.to_str().unwrap()]);
    let servers = format!(r#""servers": [{{"agent": "it", "url": "ws://{}/ws"}}]"#, server.address);
    let status = wstest(&scratch, "fuzzingclient", &servers).stdout(Stdio::null()).status();
    assert!(status.unwrap().success());
    assert_passed(&scratch, "server");
}

struct Echo;

impl Handler for Echo {
    type In = Message;
    type Out = Message;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: Message) -> Result<()> {
        match message {
            Message::Text(_) | Message::Binary(_) => cx.write(message),
            _ => Ok(()),
        }
    }
}

fn visit(rig: &Rig, address: SocketAddr, target: &str) {
    let request = Request::new(Method::GET, &address.to_string(), target).unwrap();
    let bootstrap = Bootstrap::new(&rig.group);
    let channel = bootstrap.connect(address, |p| p.stage(WebSocket::client(request)).handler(Echo));
    // Many cases end in an error, and the report says whether it was the right one.
    _ = done(channel).closed().wait();
}

#[test]
fn client() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = wstest(&scratch, "fuzzingserver", &format!(r#""url": "ws://{address}""#));
    let _server = Program::start(&mut server);
    eventually(|| TcpStream::connect(address).is_ok());
    (1..=CASES).for_each(|case| visit(&rig, address, &format!("/runCase?case={case}&agent=it")));
    visit(&rig, address, "/updateReports?agent=it");
    assert_passed(&scratch, "client");
}
