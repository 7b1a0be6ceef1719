//! The PROXY protocol.

use eddyline::codec::Lines;
use eddyline::stage::{ProxyHeader, ProxyProtocol};
use eddyline::testing::{TestLoop, TestPeer};
use eddyline::{ChannelOptions, Frame, ReadMode};

use crate::support::*;

fn v2(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let len = (body.len() as u16).to_be_bytes();
    [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &len, body].concat()
}

const V4: &[u8] = &[192, 0, 2, 1, 192, 0, 2, 2, 1, 0, 0, 80];

fn open(test: &TestLoop, log: &Log) -> TestPeer<Frame> {
    let seen = log.clone();
    let probe = log.probe().on("active", move |cx| {
        let header: ProxyHeader = cx.attribute().unwrap();
        let fields = Vec::from_iter(header.fields());
        Ok(seen.push(format!(
            "from {:?} to {:?} {fields:?}",
            header.source(),
            header.destination()
        )))
    });
    test.open(|p| p.stage(ProxyProtocol::new()).codec(Lines::new()).handler(echo(probe)))
}

#[test]
fn each_form_is_read_at_any_split_and_the_rest_is_passed_on() {
    let v6 = [&[0; 15][..], &[1], &[0; 15], &[2, 0, 1, 0, 2]].concat();
    let unix = [&b"/a"[..], &[0; 106], b"\0b", &[0; 106]].concat();
    let longest = format!("PROXY UNKNOWN{}\r\n", " ".repeat(92));
    let cases = [
        (
            b"PROXY TCP4 192.0.2.1 192.0.2.2 256 80\r\n".to_vec(),
            "Some(192.0.2.1:256) to Some(192.0.2.2:80) []",
        ),
        (b"PROXY TCP6 ::1 ::2 0 65535\r\n".to_vec(), "Some([::1]:0) to Some([::2]:65535) []"),
        (longest.into_bytes(), "None to None []"),
        (
            v2(0x21, 0x11, &[V4, &[2, 0, 1, 7, 4, 0, 0]].concat()),
            "Some(192.0.2.1:256) to Some(192.0.2.2:80) [(2, [7]), (4, [])]",
        ),
        (v2(0x21, 0x21, &v6), "Some([::1]:1) to Some([::2]:2) []"),
        (v2(0x21, 0x31, &unix), "Some(unix:/a) to Some(unix:@b) []"),
        (v2(0x20, 0x11, V4), "None to None []"),
        (v2(0x21, 0x00, b"skipped"), "None to None []"),
    ];
    for (header, expected) in cases {
        let input = [&header[..], b"PROXY again\nlast\n"].concat();
        for split in 0..input.len() {
            let (test, log) = (TestLoop::new(), Log::default());
            let peer = open(&test, &log);
            peer.send(&input[..split]);
            assert_eq!(log.count("active"), usize::from(split >= header.len()));
            peer.send(&input[split..]);
            test.advance(secs(60));
            assert_eq!(peer.receive(), "PROXY again\nlast\n");
            assert_eq!(log.only(&["from", "error"]), [format!("from {expected}")]);
        }
    }
}

#[test]
fn anything_else_closes_the_channel_before_the_handler_is_active() {
    let line = |text: &str| text.as_bytes().to_vec();
    let cases = [
        (line("G"), "does not start with a PROXY header"),
        (line("PROXY UNKNOWN\n"), "CRLF"),
        (line(&format!("PROXY UNKNOWN{}\r\n", " ".repeat(93))), "over 107 bytes"),
        (line("PROXY TCP4 ::1 ::2 1 2\r\n"), "bad address"),
        (line("PROXY TCP4 1.1.1.1 2.2.2.2 01 2\r\n"), "bad address"),
        (line("PROXY TCP4 1.1.1.1 2.2.2.2 +1 2\r\n"), "bad address"),
        (line("PROXY TCP4 1.1.1.1 2.2.2.2 1 65536\r\n"), "bad address"),
        (line("PROXY TCP4 1.1.1.1  2.2.2.2 1 2\r\n"), "four more words"),
        (v2(0x11, 0x11, V4), "unknown version"),
        (v2(0x21, 0x41, V4), "unknown family"),
        (v2(0x21, 0x21, V4), "too short"),
        (v2(0x21, 0x11, &[V4, &[2, 0, 2, 7]].concat()), "runs past the end"),
        (line("PROXY TCP"), "before the end of its PROXY header"),
    ];
    for (input, why) in cases {
        let log = Log::default();
        let peer = open(&TestLoop::new(), &log);
        peer.send(input);
        peer.half_close();
        assert_fails(log.closed().to_result(), why);
        assert_eq!(log.only(&["active", "read"]), [""; 0]);
    }
}

#[test]
fn a_header_that_drips_times_out() {
    let test = TestLoop::new();
    let peer = open(&test, &Log::default());
    for byte in *b"PROXY" {
        assert!(peer.outcome().is_none());
        peer.send([byte]);
        test.advance(secs(2));
    }
    assert_fails(peer.outcome().unwrap(), "waiting for a PROXY header");
}

#[test]
fn a_paused_channel_gets_its_header_and_no_more() {
    let (test, log) = (TestLoop::new(), Log::default());
    let options = ChannelOptions::new().read_mode(ReadMode::OnDemand);
    let peer =
        test.open_with(options, |p| p.stage(ProxyProtocol::new()).handler::<Probe>(log.probe()));
    peer.send([&v2(0x20, 0, &[0; 65535])[..], b"rest"].concat());
    assert_eq!(log.only(&["active", "read"]), ["active"]);
    peer.channel().resume_reading();
    test.run();
    assert_eq!(log.input(), ["read rest"]);
}
