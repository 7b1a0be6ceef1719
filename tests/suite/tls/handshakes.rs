//! Who gets in, what is agreed, and when the handshake starts.

use eddyline::codec::{LengthField, Lines};
use eddyline::stage::ProxyProtocol;
use eddyline::tls::{AfterHandshake, Session, Tls};
use eddyline::{Bootstrap, ReadMode, Result, ServerBootstrap};

use super::*;

/// Joins our client and our server. Returns what the client got, and the server's log and session.
fn meet(mut client: Tls, server: Acceptor) -> (Result<Session>, Log, Option<Session>) {
    let (test, log, established) = (TestLoop::new(), Log::default(), client.established());
    let probes = log.clone();
    let bootstrap = ServerBootstrap::new(test.handle());
    let bootstrap =
        bootstrap.pipeline(move |p| p.stage(server.stage()).handler::<Probe>(probes.probe()));
    let address = bootstrap.bind("127.0.0.1:0").unwrap().local_addr();
    let early = |p: PipelineBuilder| {
        p.stage(client).handler::<Probe>(
            Log::default().probe().on("registered", |cx| cx.write("secret".into())),
        )
    };
    Bootstrap::new(test.handle()).connect(address, early);
    let outcome = test.result(established);
    let session = (log.count("session") > 0).then(|| log.channel::<Frame>(0).attribute().unwrap());
    assert_eq!(log.count("read secret"), session.iter().count());
    (outcome, log, session)
}

#[test]
fn a_client_verifies_the_authority_and_the_name() {
    for host in ["localhost", "LOCALHOST", " 127.0.0.1\n"] {
        assert_eq!(
            meet(connector().stage(host), acceptor()).0.unwrap().peer_certificates().len(),
            1
        );
    }
    assert_fails(meet(connector().stage("elsewhere.test"), acceptor()).0, "not valid for name");
    assert_fails(meet(connector().stage("localhost:443"), acceptor()).0, "with no port");
    let stranger = Connector::trusting(certificate("stranger.pem")).unwrap();
    let (outcome, log, _) = meet(stranger.stage("localhost"), acceptor());
    assert_fails(outcome, "UnknownIssuer");
    // S4: the alert has come before the close.
    assert_fails(log.closed().to_result(), "UnknownCA");
    // A machine may have no roots, and none has ours.
    if let Ok(system) = Connector::new() {
        assert_fails(meet(system.stage("localhost"), acceptor()).0, "UnknownIssuer");
    }
}

#[test]
fn sni_chooses_the_certificate() {
    let [pem, key] = ["wildcard.pem", "wildcard.key"].map(certificate);
    let server = acceptor().for_name(" *.Example.Test. ", &pem, &key).unwrap();
    for host in ["localhost", "www.example.test"] {
        let (outcome, _, session) = meet(connector().stage(host), server.clone());
        assert!(outcome.is_ok());
        assert_eq!(session.unwrap().server_name(), Some(host));
    }
    assert_fails(meet(connector().stage("a.b.example.test"), server).0, "not valid for name");
    assert_fails(acceptor().for_name("other.test", &pem, &key), "is not for \"other.test\"");
    assert_fails(acceptor().for_name("127.0.0.1", &pem, &key), "not a host name");
}

#[test]
fn a_mutual_server_takes_only_clients_with_a_certificate() {
    let [pem, key, roots] = ["server.pem", "server.key", "authority.pem"].map(certificate);
    let server = Acceptor::mutual(&pem, &key, roots).unwrap();
    let known = connector().identity(certificate("client.pem"), certificate("client.key")).unwrap();
    let (_, _, session) = meet(known.stage("localhost"), server.clone());
    let expected = CertificateDer::from_pem_file(certificate("client.pem")).unwrap();
    assert_eq!(session.unwrap().peer_certificates(), [expected]);

    let picky = Acceptor::mutual(pem, key, certificate("stranger.pem")).unwrap();
    for (client, server, why) in
        [(connector(), server, "no certificates"), (known, picky, "UnknownIssuer")]
    {
        let (_, log, session) = meet(client.stage("localhost"), server);
        assert!(session.is_none());
        assert_fails(log.closed().to_result(), why);
    }
}

#[test]
fn alpn_chooses_the_rest_of_the_pipeline() {
    let server = acceptor().alpn(["frames", "lines"]);
    assert_fails(
        meet(connector().alpn(["h2"]).stage("localhost"), server.clone()).0,
        "NoApplicationProtocol",
    );
    for (offer, request) in [("lines", b"hi\n".to_vec()), ("frames", framed("hi"))] {
        let (log, mut config) = (Log::default(), client_config("authority.pem"));
        let probe = echo(log.probe::<Frame, Frame>());
        let choose = AfterHandshake::new(|cx, session| {
            match session.protocol() {
                Some(b"lines") => cx.replace_handler(|p| p.codec(Lines::new()).handler(probe)),
                _ => cx.replace_handler(|p| p.codec(LengthField::u32_be()).handler(probe)),
            }
            Ok(())
        });
        let mut client =
            Client::of(ChannelOptions::new(), |p| p.stage(server.stage()).handler(choose));
        config.alpn_protocols = vec![offer.into()];
        client.tls =
            ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let mut client = client.greet();
        client.write(&request);
        client.exchange();
        assert_eq!(client.plaintext, request);
        assert_eq!(
            log.only(&["registered", "active", "read"]),
            ["registered", "active", "read hi"]
        );
    }
}

#[test]
fn s4_a_stalled_handshake_times_out_and_its_output_is_reported() {
    let (test, log) = (TestLoop::new(), Log::default());
    let probe = log.probe().on("active", |cx| cx.write("banner".into()));
    let peer = test
        .open(|p| p.stage(acceptor().stage().handshake_timeout(secs(3))).handler::<Probe>(probe));
    peer.send([22, 3, 1]);
    test.advance(ms(2999));
    assert!(!peer.output_ended());
    test.advance(ms(1));
    assert!(peer.output_ended() && peer.receive().is_empty());
    peer.half_close();
    assert_fails(log.closed().to_result(), "waiting for the TLS handshake");
    assert_eq!(log.closed().unsent, 6);
}

#[test]
fn a_peer_that_does_not_speak_tls_is_named_as_such() {
    for (input, why) in [("GET / HTTP/1.1\r\n\r\n", "is not TLS"), ("", "during the TLS handshake")]
    {
        let peer = TestLoop::new()
            .open(|p| p.stage(acceptor().stage()).handler::<Probe>(Log::default().probe()));
        peer.send(input);
        peer.half_close();
        assert_fails(peer.outcome().unwrap(), why);
    }
}

#[test]
fn a_shutdown_does_not_wait_for_a_handshake_that_nothing_needs() {
    let test = TestLoop::new();
    test.open(|p| p.stage(acceptor().stage()).handler::<Probe>(Log::default().probe()));
    let terminated = test.handle().shutdown_gracefully(ms(0), secs(60));
    test.advance(secs(1));
    test.result(terminated).unwrap();
}

fn starttls(log: &Log) -> Client {
    Client::of(ChannelOptions::new(), |p| {
        let p = p.codec(Lines::new());
        let key = p.key();
        p.handler(
            log.probe()
                .on_read(move |cx, line: Frame| {
                    if line == "STARTTLS" {
                        cx.insert_below(key, acceptor().stage());
                    }
                    cx.write(line)
                })
                .tolerating_errors(),
        )
    })
}

#[test]
fn starttls_answers_in_the_clear_and_then_encrypts() {
    let client = starttls(&Log::default());
    client.peer.send("STARTTLS\n");
    assert_eq!(client.peer.receive(), "STARTTLS\n");
    let mut client = client.greet();
    client.write("private\n");
    client.exchange();
    assert_eq!(client.plaintext, b"private\n");
}

#[test]
fn starttls_refuses_injected_plain_text() {
    let log = Log::default();
    let client = starttls(&log);
    client.peer.send("STARTTLS\ninjected\n");
    assert!(client.peer.output_ended());
    assert_eq!(log.only(&["read "]), ["read STARTTLS"]);
    assert_eq!(log.count("error: the peer broke the protocol: input arrived too early"), 1);
}

#[test]
fn it_follows_a_proxy_header_in_the_same_segment_even_while_paused() {
    let log = Log::default();
    let mut client = Client::of(ChannelOptions::new().read_mode(ReadMode::OnDemand), |p| {
        p.stage(ProxyProtocol::new()).stage(acceptor().stage()).handler::<Probe>(log.probe())
    });
    let hello = client.records();
    client.peer.send([b"PROXY UNKNOWN\r\n", &hello[..]].concat());
    client.receive().unwrap();
    client.send();
    assert_eq!(log.only(&["active", "session"]), ["active", "session"]);
}

#[test]
fn a_hello_that_an_edit_has_carried_is_answered_while_paused() {
    let mut client = Client::of(ChannelOptions::new().read_mode(ReadMode::OnDemand), |p| {
        let p = p.stage(ProxyProtocol::new()).codec(Lines::new());
        let key = p.key();
        p.handler::<Probe>(
            Log::default()
                .probe()
                .on("active", move |cx| Ok(_ = cx.insert_below(key, acceptor().stage()))),
        )
    });
    let hello = client.records();
    client.peer.send([b"PROXY UNKNOWN\r\n", &hello[..]].concat());
    assert!(client.receive().unwrap() > 0);
}

#[test]
fn a_stage_above_that_requires_input_gets_it_while_paused() {
    let log = Log::default();
    let client = Client::of(ChannelOptions::new().read_mode(ReadMode::OnDemand), |p| {
        p.stage(acceptor().stage()).stage(ProxyProtocol::new()).handler::<Probe>(log.probe())
    });
    let mut client = client.greet();
    client.write("PROXY UNKNOWN\r\nrest");
    client.exchange();
    assert_eq!(log.only(&["active", "read"]), ["active"]);
}
