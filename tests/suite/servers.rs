//! Listening and accepting.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::Read;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use eddyline::{ChannelOptions, EventLoopGroup, Frame, Server, ServerBootstrap};

use crate::support::*;

fn group(name: &str, loops: usize) -> EventLoopGroup {
    EventLoopGroup::builder().thread_name(name).loops(loops).build().unwrap()
}

fn echoing(bootstrap: ServerBootstrap) -> ServerBootstrap {
    bootstrap.pipeline(|p| p.handler(echo(Log::default().probe())))
}

fn bind(bootstrap: ServerBootstrap) -> Server {
    echoing(bootstrap).bind("127.0.0.1:0").unwrap()
}

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

fn is_refused(address: SocketAddr) -> bool {
    TcpStream::connect(address).and_then(|stream| patient(stream).read(&mut [0])).is_err()
}

/// Which thread accepted and which served, over many connections.
fn threads_used(bootstrap: ServerBootstrap) -> Vec<String> {
    let server = bootstrap
        .on_accept(|incoming| {
            incoming.set_attribute(thread_name());
            true
        })
        .pipeline(|p| {
            p.handler::<Probe<Frame, String>>(Log::default().probe().on("active", |cx| {
                let both = format!("{} {}", cx.attribute::<String>().unwrap(), thread_name());
                cx.write(both).map(|()| cx.close())
            }))
        });
    let server = server.bind("127.0.0.1:0").unwrap();
    done(server.started());
    let answers =
        (0..64).map(|_| String::from_utf8(read_to_end(connect(server.local_addr()))).unwrap());
    let mut used = Vec::from_iter(HashSet::<_>::from_iter(answers));
    used.sort();
    used
}

#[test]
fn each_reactor_model_uses_the_threads_that_it_should() {
    let workers = || group("w", 2);
    let both = workers();
    assert_eq!(threads_used(ServerBootstrap::new(&both.loops()[1])), ["w-1 w-1"]);
    assert_eq!(threads_used(ServerBootstrap::new(workers())), ["w-0 w-0", "w-0 w-1"]);
    assert_eq!(
        threads_used(ServerBootstrap::new(workers()).boss(group("b", 1))),
        ["b-0 w-0", "b-0 w-1"]
    );
    let per_loop =
        if cfg!(balanced_port = "none") { ["w-0 w-0", "w-0 w-1"] } else { ["w-0 w-0", "w-1 w-1"] };
    assert_eq!(threads_used(ServerBootstrap::new(workers()).listener_per_loop()), per_loop);
}

#[test]
fn a_failed_bind_says_why() {
    let (group, taken) = (group("w", 1), TcpListener::bind("127.0.0.1:0").unwrap());
    let (server, address) = (|| echoing(ServerBootstrap::new(&group)), taken.local_addr().unwrap());
    assert_fails(
        server().bind(address),
        &format!("cannot listen on {address}: Address already in use"),
    );
    for bad in ["7000", ":7000", "localhost", "127.0.0.1:70000", ""] {
        assert_fails(
            server().bind(bad),
            &format!("{bad:?} is not an address of the form HOST:PORT"),
        );
    }
    assert_fails(server().bind(Vec::new()), "the list of addresses is empty");
    assert_fails(ServerBootstrap::new(&group).bind("127.0.0.1:0"), "needs a `pipeline`");
    for (options, complaint) in [
        (ChannelOptions::new().watermarks(2, 1), "the low watermark (2), the high watermark (1)"),
        (ChannelOptions::new().read_budget(0), "must be at least 1"),
        (ChannelOptions::new().keep_alive(ms(500), secs(1), 1), "keep-alive takes times from 1"),
    ] {
        assert_fails(server().child_options(options).bind("127.0.0.1:0"), complaint);
    }
    assert!(
        server().bind(" localhost:0\r\n").unwrap().local_addr().as_ip().unwrap().ip().is_loopback()
    );
}

#[test]
fn closing_a_server_leaves_its_channels_open_and_its_port_free_to_restart_on() {
    let group = group("w", 1);
    let server = bind(ServerBootstrap::new(&group));
    let (address, client) = (ip_of(&server), connect(server.local_addr()));
    assert_echoes(&client, b"before");
    done(server.close());
    assert_echoes(&client, b"after");
    assert_fails(
        echoing(ServerBootstrap::new(&group).reuse_address(false)).bind(address),
        "in use",
    );
    // A child process that another test is starting may hold the old listener for a moment.
    eventually(|| echoing(ServerBootstrap::new(&group)).bind(address).is_ok());
    assert_echoes(&connect(address), b"restarted");
}

#[test]
#[cfg(all(target_os = "linux", dual_stack))] // With SO_REUSEADDR, the BSDs allow both.
fn v6_only_decides_whether_ipv4_can_share_the_port() {
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("this machine has no IPv6");
    }
    let group = group("w", 1);
    let v4 = echoing(ServerBootstrap::new(&group)).bind("0.0.0.0:0").unwrap();
    let v6 = |only| {
        echoing(ServerBootstrap::new(&group).v6_only(only))
            .bind(("::", v4.local_addr().as_ip().unwrap().port()))
    };
    assert_fails(v6(false), "in use");
    assert_echoes(
        &connect((
            std::net::Ipv6Addr::LOCALHOST,
            v6(true).unwrap().local_addr().as_ip().unwrap().port(),
        )),
        b"six",
    );
}

#[test]
#[cfg(not(target_os = "macos"))] // It closes the connection that it cannot accept.
fn at_the_descriptor_limit_it_rests_serves_and_recovers() {
    use nix::sys::resource::{Resource, setrlimit};

    in_own_process(|| {
        let rig = Rig::new();
        let address = rig.serve(|p, probe| p.handler(echo(probe)));
        let established = connect(address);
        assert_echoes(&established, b"before");
        setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let (resume, paused) = std::sync::mpsc::channel::<()>();
        rig.event_loop().execute(move |_| _ = paused.recv()).unwrap();
        rig.assert_idle();
        let waiting: Vec<_> = (0..20).map(|_| connect(address)).collect();
        let hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        drop(resume);

        assert_echoes(&established, b"during");
        rig.assert_idle();
        assert_eq!(rig.log.count("active"), 1);
        drop(hoard);
        waiting.iter().for_each(|client| assert_echoes(client, b"after"));
    });
}

#[test]
fn connections_that_reset_at_once_cost_only_themselves() {
    let rig = Rig::new();
    let address = rig.serve(|p, probe| p.handler(echo(probe)));
    (0..500).for_each(|_| reset(connect(address)));
    assert_echoes(&connect(address), b"still serving");
    eventually(|| rig.log.count("inactive") == rig.log.count("registered"));
    rig.assert_idle();
}

#[test]
fn the_listeners_handler_can_refuse_and_a_panic_in_it_or_the_pipeline_costs_one_connection() {
    let (log, group) = (Log::default(), group("w", 1));
    let (seen, built) = (log.clone(), log.clone());
    let server = ServerBootstrap::new(&group)
        .on_accept(move |incoming| {
            seen.push(incoming.peer_addr());
            assert_ne!(seen.all().len(), 2);
            seen.all().len() != 1
        })
        .pipeline(move |p| {
            assert_ne!(built.all().len(), 3);
            p.handler(echo(Log::default().probe()))
        });
    let address = ip_of(&server.bind("127.0.0.1:0").unwrap());
    assert_eq!([address; 3].map(is_refused), [true; 3]);
    let welcome = connect(address);
    assert_echoes(&welcome, b"welcome");
    assert_eq!(log.all()[3], welcome.local_addr().unwrap().to_string());
}

#[test]
fn connections_over_the_limit_are_reset_until_one_closes() {
    let (log, group) = (Log::default(), group("w", 2));
    let entries = log.clone();
    let server = ServerBootstrap::new(&group)
        .max_connections(2)
        .pipeline(move |p| p.handler(echo(entries.probe())));
    let address = ip_of(&server.bind("127.0.0.1:0").unwrap());
    let admitted = [connect(address), connect(address)];
    admitted.iter().for_each(|client| assert_echoes(client, b"admitted"));
    assert!(is_refused(address));
    drop(admitted);
    done(log.channel::<Frame>(0).closed());
    assert_echoes(&connect(address), b"admitted again");
}

#[test]
fn an_adopted_listener_serves_its_backlog_too() {
    let (group, listener) = (group("w", 1), TcpListener::bind("127.0.0.1:0").unwrap());
    let early = connect(listener.local_addr().unwrap());
    let server = echoing(ServerBootstrap::new(&group)).adopt(listener).unwrap();
    assert_echoes(&early, b"early");
    assert_echoes(&connect(server.local_addr()), b"late");
}

#[test]
fn a_per_loop_factory_is_made_once_on_each_loop_and_dropped_with_its_server() {
    let (group, token) = (group("w", 2), Arc::new(()));
    let captured = Arc::clone(&token);
    let server = ServerBootstrap::new(&group).pipeline_per_loop(move |_| {
        let state = Rc::new((Cell::new(0), Arc::clone(&captured)));
        move |p| {
            let count = state.0.replace(state.0.get() + 1);
            p.handler::<Probe>(
                Log::default()
                    .probe()
                    .on("active", move |cx| cx.write(vec![count].into()).map(|()| cx.close())),
            )
        }
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    assert_eq!(
        Vec::from_iter((0..6).flat_map(|_| read_to_end(connect(server.local_addr())))),
        [0, 0, 1, 1, 2, 2]
    );
    done(server.close());
    eventually(|| Arc::strong_count(&token) == 1);
}

#[test]
#[cfg(all(target_os = "linux", keep_alive_idle = "keepidle"))]
fn accepted_sockets_have_their_options() {
    use std::os::fd::BorrowedFd;

    use nix::sys::socket::{SockaddrIn, getpeername, getsockopt, sockopt};

    in_own_process(|| {
        let options = ChannelOptions::new()
            .keep_alive(secs(70), secs(7), 3)
            .send_buffer(40_000)
            .receive_buffer(50_000);
        let rig = Rig::new();
        let client = connect(rig.serve_with(options, |p, probe| p.handler(echo(probe))));
        assert_echoes(&client, b"accepted");
        let port = client.local_addr().unwrap().port();
        let fd =
            (0..64).find(|&fd| getpeername::<SockaddrIn>(fd).is_ok_and(|peer| peer.port() == port));
        // SAFETY: the channel stays open for as long as its client does.
        let fd = &unsafe { BorrowedFd::borrow_raw(fd.unwrap()) };
        assert_eq!(
            (getsockopt(fd, sockopt::TcpNoDelay), getsockopt(fd, sockopt::KeepAlive)),
            (Ok(true), Ok(true))
        );
        assert_eq!(
            (getsockopt(fd, sockopt::TcpKeepIdle), getsockopt(fd, sockopt::TcpKeepInterval)),
            (Ok(70), Ok(7))
        );
        assert_eq!(getsockopt(fd, sockopt::TcpKeepCount), Ok(3));
        // Linux doubles these, to leave room for its own bookkeeping.
        assert_eq!(
            (getsockopt(fd, sockopt::SndBuf), getsockopt(fd, sockopt::RcvBuf)),
            (Ok(80_000), Ok(100_000))
        );
    });
}
