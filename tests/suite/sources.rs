//! Registrations and descriptors.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use eddyline::{
    Bootstrap, EmbeddedLoop, Error, Interest, LocalLoop, Result, Source, SourceContext,
};

use crate::support::*;

type Cx<'a> = SourceContext<'a, UnixStream>;

/// Logs its events and what it reads, and then runs `then`.
struct Watcher<F> {
    name: &'static str,
    log: Log,
    then: F,
}

fn watcher<F: FnMut(&Cx<'_>) -> Result<()>>(name: &'static str, log: &Log, then: F) -> Watcher<F> {
    Watcher { name, log: log.clone(), then }
}

impl<F: FnMut(&Cx<'_>) -> Result<()> + 'static> Source for Watcher<F> {
    type Io = UnixStream;

    fn writable(&mut self, cx: &Cx<'_>) -> Result<()> {
        self.log.push(format!("{} writable", self.name));
        (self.then)(cx)
    }

    fn readable(&mut self, cx: &Cx<'_>) -> Result<()> {
        let mut bytes = [0; 64];
        let count = cx.io().read(&mut bytes)?;
        self.log.push(format!("{} read '{}'", self.name, bytes[..count].escape_ascii()));
        if count == 0 {
            cx.local_loop().deregister(cx.id());
        }
        (self.then)(cx)
    }

    fn removed(self, _: &LocalLoop, _: UnixStream, cause: Option<Error>) {
        self.log.push(format!("{} removed {cause:?}", self.name));
    }
}

/// A socket with `bytes` to read, and its peer.
fn pair(bytes: &[u8]) -> (UnixStream, UnixStream) {
    let (socket, mut peer) = UnixStream::pair().unwrap();
    socket.set_nonblocking(true).unwrap();
    peer.write_all(bytes).unwrap();
    (socket, peer)
}

fn turn(embedded: &mut EmbeddedLoop) -> bool {
    embedded.turn(Some(ms(0))).unwrap()
}

#[test]
fn an_event_for_a_removed_source_never_reaches_the_one_in_its_slot() {
    let (mut embedded, log) = (EmbeddedLoop::new().unwrap(), Log::default());
    let (ids, peers) = (Rc::new(Cell::new(Vec::new())), Rc::new(Cell::new(None)));
    let _ready = [(); 2].map(|()| {
        let (socket, peer) = pair(b"x");
        let (all, peers, entries) = (Rc::clone(&ids), Rc::clone(&peers), log.clone());
        let replace_the_other = move |cx: &Cx<'_>| {
            let other = all.take().into_iter().find(|&id| id != cx.id()).unwrap();
            cx.local_loop().deregister(other);
            let (socket, peer) = pair(b"");
            peers.set(Some(peer));
            cx.local_loop().register(
                socket,
                Interest::READ,
                watcher("new", &entries, |_| Ok(())),
            )?;
            cx.local_loop().deregister(other);
            cx.local_loop().set_interest(other, Interest::WRITE)
        };
        let id = embedded.enter(|local| {
            local.register(socket, Interest::READ, watcher("old", &log, replace_the_other))
        });
        ids.set([ids.take(), vec![id.unwrap().unwrap()]].concat());
        peer
    });
    assert!(turn(&mut embedded) && !turn(&mut embedded));
    assert_eq!(log.all(), ["old read 'x'", "old removed None"]);
}

#[test]
fn a_stale_handle_never_reaches_the_channel_in_its_slot() {
    let rig = Rig::new();
    let address = rig.serve(|p, probe| p.handler(echo(probe)));
    drop(connect(address));
    let stale = rig.log.channel::<eddyline::Frame>(0);
    done(stale.closed());
    let successor = connect(address);
    assert_ne!(rig.log.channel::<eddyline::Frame>(1).id(), stale.id());
    stale.pause_reading();
    stale.abort();
    assert_fails(stale.write("stale".into()), "closed");
    assert_fails(outcome(stale.flush()), "closed");
    assert_echoes(&successor, b"untouched");
}

#[test]
fn writes_come_before_reads_and_a_change_of_interest_counts_at_once() {
    for (after_write, expected) in
        [(Interest::READ, &["a writable", "a read 'x'"][..]), (Interest::NONE, &["a writable"])]
    {
        let (mut embedded, log, (socket, _peer)) =
            (EmbeddedLoop::new().unwrap(), Log::default(), pair(b"x"));
        let source =
            watcher("a", &log, move |cx| cx.local_loop().set_interest(cx.id(), after_write));
        embedded
            .enter(|local| local.register(socket, Interest::READ | Interest::WRITE, source))
            .unwrap()
            .unwrap();
        assert!(turn(&mut embedded) && !turn(&mut embedded));
        assert_eq!(log.all(), expected);
    }
}

#[test]
fn a_source_hears_why_it_was_removed() {
    let (mut embedded, log) = (EmbeddedLoop::new().unwrap(), Log::default());
    let ((failing, _a), (panicking, _b), (quiet, _c)) = (pair(b"x"), pair(b"x"), pair(b""));
    let register = |local: &LocalLoop| {
        local.register(
            failing,
            Interest::READ,
            watcher("!1", &log, |_| Err(Error::other("enough"))),
        )?;
        local.register(panicking, Interest::READ, watcher("!2", &log, |_| panic!("boom")))?;
        local.register(quiet, Interest::READ, watcher("!3", &log, |_| Ok(())))
    };
    embedded.enter(register).unwrap().unwrap();
    drop(embedded);
    let mut removals = log.only(&["!1 removed", "!2 removed", "!3 removed"]);
    removals.sort();
    assert_eq!(
        removals,
        [
            "!1 removed Some(enough)",
            "!2 removed Some(a callback panicked: boom)",
            "!3 removed Some(the event loop has shut down)"
        ]
    );
}

#[test]
fn a_closed_channel_whose_socket_lives_on_in_a_duplicate_stays_silent() {
    let (rig, listener) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let socket = connect(listener.local_addr().unwrap());
    let (_duplicate, (mut peer, _)) = (socket.try_clone().unwrap(), listener.accept().unwrap());
    let log = rig.log.clone();
    let channel =
        done(Bootstrap::new(&rig.group).adopt(socket, move |p| p.handler(echo(log.probe()))));
    channel.abort();
    done(channel.closed());
    peer.write_all(b"anyone there?").unwrap();
    rig.assert_idle();
    assert_eq!(rig.log.count("read"), 0);
}

#[test]
fn a_reset_while_paused_costs_nothing_and_is_reported_on_resume() {
    let rig = Rig::new();
    let client =
        rig.client(|p, probe: Probe| p.handler(probe.on("active", |cx| Ok(cx.pause_reading()))));
    rig.log.wait_for("active");
    reset(client);
    rig.assert_idle();
    rig.log.channel::<eddyline::Frame>(0).resume_reading();
    assert_fails(rig.log.closed().to_result(), "reset");
    assert_eq!(rig.log.count("input closed"), 0);
}

#[test]
fn a_hang_up_while_paused_keeps_its_data_for_the_resume() {
    let rig = Rig::new();
    let mut client = rig.client(|p, probe: Probe| {
        p.handler(probe.on("active", |cx| {
            cx.pause_reading();
            Ok(cx.close_output())
        }))
    });
    assert_eq!(read_to_end(&client), b"");
    client.write_all(b"abc").unwrap();
    drop(client);
    rig.assert_idle();
    assert!(rig.log.input().is_empty());
    rig.log.channel::<eddyline::Frame>(0).resume_reading();
    rig.log.closed().to_result().unwrap();
    assert_eq!(rig.log.input(), ["read abc", "input closed"]);
}

#[test]
fn a_unix_peers_hang_up_waits_for_a_source_that_is_not_reading() {
    let (mut embedded, log, (socket, peer)) =
        (EmbeddedLoop::new().unwrap(), Log::default(), pair(b"abc"));
    let id = embedded
        .enter(|local| local.register(socket, Interest::NONE, watcher("a", &log, |_| Ok(()))))
        .unwrap()
        .unwrap();
    drop(peer);
    assert!(!turn(&mut embedded));
    embedded.enter(|local| local.set_interest(id, Interest::READ)).unwrap().unwrap();
    eventually(|| !turn(&mut embedded) && log.count("a removed") == 1);
    assert_eq!(log.all(), ["a read 'abc'", "a read ''", "a removed None"]);
}

#[test]
#[cfg(target_os = "linux")] // For /proc.
fn a_child_process_inherits_no_descriptor() {
    in_own_process(|| {
        let childs_descriptors =
            || std::process::Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout;
        let before = childs_descriptors();
        let (rig, log) = (Rig::new(), Log::default());
        let address = rig.serve(|p, probe| p.handler(echo(probe)));
        done(Bootstrap::new(&rig.group).connect(address, move |p| p.handler(echo(log.probe()))));
        rig.log.wait_for("active");
        let _embedded = EmbeddedLoop::new().unwrap();
        assert_eq!(childs_descriptors(), before);
    });
}

#[test]
#[cfg(modelled)]
fn a_descriptor_that_kqueue_refuses_is_removed_in_the_next_turn() {
    let (mut embedded, log) = (EmbeddedLoop::new().unwrap(), Log::default());
    let not_a_socket = UnixStream::from(std::os::fd::OwnedFd::from(temporary_file(b"")));
    let source = watcher("file", &log, |_| Ok(()));
    embedded.enter(|local| local.register(not_a_socket, Interest::WRITE, source)).unwrap().unwrap();
    embedded.turn(None).unwrap();
    assert_eq!(
        log.all(),
        ["file removed Some(cannot watch a descriptor: Invalid argument (os error 22))"]
    );
}

#[test]
#[cfg(epoll)]
fn a_descriptor_that_epoll_refuses_is_closed() {
    struct Never;
    impl Source for Never {
        type Io = std::fs::File;
    }
    in_own_process(|| {
        let mut embedded = EmbeddedLoop::new().unwrap();
        let before = open_descriptors();
        let registered =
            embedded.enter(|local| local.register(temporary_file(b""), Interest::READ, Never));
        assert_fails(registered.unwrap(), "cannot watch a descriptor");
        assert_eq!(open_descriptors(), before);
    });
}
