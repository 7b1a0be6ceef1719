//! HTTP and WebSocket through TLS.

use eddyline::http::{ClientCodec, Inbound, Method, Outbound, Request, Response, ServerCodec};
use eddyline::websocket::{Message, WebSocket};
use eddyline::{Bootstrap, Payload};

use super::*;
use crate::http::{shown, wire};
use crate::websocket::upgrading;

#[test]
fn a_websocket_opens_echoes_and_closes_cleanly() {
    let (rig, tls) = (Rig::new(), acceptor());
    let address = rig.serve::<Frame, _>(move |p, probe| {
        let p = p.stage(tls.stage()).stage(ServerCodec::new());
        let handler = upgrading(p.key(), probe.log);
        p.handler(handler)
    });
    let (log, message) = (Log::default(), Message::Binary(pattern(MIB).into()));
    let (client_log, expected) = (log.clone(), message.clone());
    let channel = done(Bootstrap::new(&rig.group).connect(address, move |p| {
        let socket = WebSocket::client(Request::new(Method::GET, "localhost", "/").unwrap());
        let check = client_log.probe().on_read(move |cx, message| match message {
            Message::Close(_) => Ok(()),
            echo => Ok(assert!(echo == expected)).and(cx.write(Message::Close(None))),
        });
        p.stage(connector().stage("localhost")).stage(socket).handler(check)
    }));
    channel.write(message).unwrap();
    done(channel.closed());
    assert_eq!(log.count("read"), 2);
    rig.log.closed().to_result().unwrap();
}

#[test]
fn a_client_that_leaves_between_requests_needs_no_close_notify() {
    let log = Log::default();
    let mut client = Client::of(ChannelOptions::new(), |p| {
        let p = p.stage(acceptor().stage()).stage(ServerCodec::new());
        let handler = upgrading(p.key(), log.clone());
        p.handler(handler)
    })
    .greet();
    client.write(wire("GET / HTTP/1.1|Host: a||"));
    client.exchange();
    assert!(shown(&client.plaintext).starts_with("HTTP/1.1 426"));
    client.peer.half_close();
    client.peer.outcome().unwrap().unwrap();
}

#[test]
fn a_body_that_ends_with_the_connection_needs_close_notify() {
    for (response, is_whole) in [("HTTP/1.1 200||a", false), ("HTTP/1.1 204||", true)] {
        let (test, log) = (TestLoop::new(), Log::default());
        let answer = log.probe().on_read(move |cx, _| cx.write(Payload::from(wire(response))));
        let server = test.open(|p| p.stage(acceptor().stage()).handler(answer));
        let client = test.open(|p| {
            let probe = log.probe::<Inbound<Response>, Outbound<Request>>().tolerating_errors();
            p.stage(connector().stage("localhost")).stage(ClientCodec::new()).handler(probe)
        });
        client.channel().write(Request::new(Method::GET, "a", "/").unwrap().into()).unwrap();
        for _ in 0..3 {
            server.send(client.receive());
            client.send(server.receive());
        }
        client.half_close();
        assert_eq!(log.count("read Head"), 1);
        assert_eq!(log.count("read End") == 1, is_whole);
        assert_eq!(client.outcome().unwrap().is_ok(), is_whole);
    }
}
