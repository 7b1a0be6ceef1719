//! Connecting.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;

use eddyline::{
    Bootstrap, Channel, ChannelOptions, CloseReason, Completion, EmbeddedLoop, Frame, Target,
};

use crate::support::*;

fn dial(rig: &Rig, bootstrap: Bootstrap, target: impl Into<Target>) -> Completion<Channel<Frame>> {
    let log = rig.log.clone();
    bootstrap.connect(target, move |p| p.handler::<Probe>(log.probe()))
}

fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[test]
fn a_refusal_is_one_outcome_and_the_channel_is_never_active() {
    let (rig, (_port, address)) = (Rig::new(), closed_port());
    assert_fails(
        outcome(dial(&rig, Bootstrap::new(&rig.group), address)),
        &format!("cannot connect to {address}: Connection refused"),
    );
    assert_eq!(rig.log.closed().reason, CloseReason::Failed);
    assert_eq!(rig.log.all(), ["registered", "inactive"]);
    rig.assert_idle();
}

#[test]
fn a_socket_that_reaches_itself_counts_as_refused() {
    in_own_process(|| {
        let (rig, (_, address)) = (Rig::new(), closed_port());
        assert_fails(
            outcome(dial(&rig, Bootstrap::new(&rig.group).local_addr(address), address)),
            "Connection refused",
        );
    });
}

#[test]
fn a_greeting_and_a_close_before_the_first_poll_arrive_in_order() {
    let (mut embedded, log, (listener, address)) =
        (EmbeddedLoop::new().unwrap(), Log::default(), listener());
    let (bootstrap, not_send) = (Bootstrap::new(embedded.handle()), Rc::new(log.clone()));
    let channel = embedded.enter(|local| {
        bootstrap.connect_on(local, address, move |p| p.handler::<Probe>(not_send.probe()))
    });
    listener.accept().unwrap().0.write_all(b"hello").unwrap();
    embedded.run_until(channel.unwrap().unwrap().closed()).unwrap();
    assert_eq!(
        log.all(),
        ["registered", "active", "read hello", "complete", "input closed", "inactive"]
    );
}

#[test]
fn a_name_is_looked_up_and_a_local_address_is_used() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let bootstrap = Bootstrap::new(&rig.group).local_addr("127.0.0.1:0".parse().unwrap());
    let channel = done(dial(&rig, bootstrap.clone(), ("localhost", address.port())));
    let (_peer, seen_by_server) = listener.accept().unwrap();
    assert_eq!(
        done(channel.call(|_: &mut Probe, cx| Ok(cx.local_addr()))),
        Some(seen_by_server.into())
    );
    assert_fails(
        outcome(dial(&rig, bootstrap.clone(), "[::1]:1")),
        "no address of the local address's family",
    );
    assert_fails(outcome(dial(&rig, bootstrap.clone(), "localhost")), "HOST:PORT");
    let invalid = bootstrap.options(ChannelOptions::new().write_budget(0));
    assert_fails(outcome(dial(&rig, invalid, address)), "must be at least 1");
}

#[test]
fn a_lookup_leaves_the_loop_free() {
    let group = eddyline::EventLoopGroup::builder().loops(1).blocking_pool(1, 1).build().unwrap();
    let ((release, held), (_listener, address)) = (std::sync::mpsc::channel::<()>(), listener());
    group.next().offload(move || held.recv()).unwrap();
    let connecting = Bootstrap::new(&group)
        .connect(("localhost", address.port()), |p| p.handler(echo(Log::default().probe())));
    done(group.next().submit(|_| ()).unwrap());
    assert!(!connecting.is_complete());
    drop(release);
    done(connecting);
}

#[test]
fn a_handler_connects_on_its_own_loop_and_can_write_and_close_before_that_is_done() {
    let (rig, (listener, upstream)) = (Rig::new(), listener());
    let _client = rig.client(move |p, probe: Probe| {
        p.handler(probe.on("active", move |cx| {
            let outgoing = cx.connect(upstream, |p| p.handler::<Probe>(Log::default().probe()))?;
            assert_eq!(outgoing.event_loop(), cx.local_loop().handle());
            outgoing.write("early".into()).unwrap();
            Ok(drop(outgoing.close()))
        }))
    });
    assert_eq!(read_to_end(patient(listener.accept().unwrap().0)), b"early");
}

#[test]
fn connecting_on_a_group_that_has_shut_down_fails() {
    let rig = Rig::new();
    done(rig.group.shutdown_gracefully(ms(0), PATIENCE));
    assert_fails(outcome(dial(&rig, Bootstrap::new(&rig.group), "127.0.0.1:1")), "has shut down");
}

/// Linux ignores a SYN when the backlog is full. The BSDs answer it, and reset later.
#[cfg(target_os = "linux")]
mod stalling {
    use std::net::TcpStream;

    use eddyline::{Server, ServerBootstrap};

    use super::*;

    /// A server whose loop never turns and whose backlog is full, so that it answers no SYN.
    struct Stalled {
        _backlog: Vec<TcpStream>,
        server: Server,
        _stop: std::sync::mpsc::Sender<()>,
    }

    fn stalled() -> Stalled {
        let ((stop, stopped), (made, server)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let embedded = EmbeddedLoop::new().unwrap();
            let bootstrap = ServerBootstrap::new(embedded.handle()).backlog(1);
            made.send(
                bootstrap.pipeline(|p| p.handler(echo(Log::default().probe()))).bind("127.0.0.1:0"),
            )
            .unwrap();
            _ = stopped.recv();
        });
        let server = server.recv().unwrap().unwrap();
        let backlog: Vec<_> = (0..16)
            .map_while(|_| TcpStream::connect_timeout(&ip_of(&server), ms(200)).ok())
            .collect();
        assert!(backlog.len() < 16, "the backlog setting has no effect");
        Stalled { _backlog: backlog, server, _stop: stop }
    }

    #[test]
    fn a_full_backlog_times_out_and_leaves_no_socket() {
        in_own_process(|| {
            let (rig, stalled) = (Rig::new(), stalled());
            let before = open_descriptors();
            let connecting = dial(
                &rig,
                Bootstrap::new(&rig.group).connect_timeout(ms(50)),
                stalled.server.local_addr(),
            );
            assert_fails(outcome(connecting), "timed out after 50ms waiting for a connection");
            rig.assert_idle();
            assert_eq!(
                (rig.log.all(), open_descriptors()),
                (vec!["registered".into(), "inactive".into()], before)
            );
        });
    }

    #[test]
    fn later_addresses_are_tried_when_earlier_ones_fail_or_stall_and_the_losers_close() {
        in_own_process(|| {
            let (rig, stalled, (_port, refusing), (listener, good)) =
                (Rig::new(), stalled(), closed_port(), listener());
            let before = open_descriptors();
            let channel = done(dial(
                &rig,
                Bootstrap::new(&rig.group),
                vec![refusing, ip_of(&stalled.server), good],
            ));
            assert_eq!(
                done(channel.call(|_: &mut Probe, cx| Ok(cx.peer_addr()))),
                Some(good.into())
            );
            rig.assert_idle();
            assert_eq!(
                (rig.log.all(), open_descriptors()),
                (vec!["registered".into(), "active".into()], before + 1)
            );
            drop(listener);
        });
    }

    #[test]
    fn closing_an_unused_channel_ends_its_connect() {
        let (rig, stalled) = (Rig::new(), stalled());
        let connecting = dial(&rig, Bootstrap::new(&rig.group), stalled.server.local_addr());
        done(rig.log.channel::<Frame>(0).close());
        assert_fails(outcome(connecting), "the channel is closed");
    }
}

#[test]
fn no_delay_is_on_unless_it_is_turned_off() {
    let rig = Rig::new();
    let address = rig.serve::<Frame, _>(|p, probe| p.handler(probe));
    for (options, expected) in
        [(ChannelOptions::new(), true), (ChannelOptions::new().no_delay(false), false)]
    {
        let (stream, log) = (connect(address), rig.log.clone());
        stream.set_nodelay(!expected).unwrap();
        let bootstrap = Bootstrap::new(&rig.group).options(options);
        done(
            bootstrap.adopt(stream.try_clone().unwrap(), move |p| p.handler::<Probe>(log.probe())),
        );
        assert_eq!(stream.nodelay().unwrap(), expected);
    }
}

#[test]
fn a_target_can_be_given_in_each_usual_form() {
    let rig = Rig::new();
    let address = rig.serve::<Frame, _>(|p, probe| p.handler(probe));
    let targets: [eddyline::Target; 3] = [
        (address.ip(), address.port()).into(),
        (address.ip().to_string(), address.port()).into(),
        (&eddyline::Address::from(address)).into(),
    ];
    for target in targets {
        let log = rig.log.clone();
        done(Bootstrap::new(&rig.group).connect(target, move |p| p.handler::<Probe>(log.probe())));
    }
}
