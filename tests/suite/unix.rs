//! Unix stream sockets.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use eddyline::codec::LengthField;
use eddyline::{
    Address, Bootstrap, Channel, ChannelOptions, Completion, FileRegion, Frame, Parcel, Payload,
    ServerBootstrap, Target,
};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::support::*;

type Sender = Probe<Frame, Payload>;

fn echoing(rig: &Rig) -> ServerBootstrap {
    let log = rig.log.clone();
    ServerBootstrap::new(&rig.group).pipeline(move |p| p.handler::<Probe>(echo(log.probe())))
}

fn dial(rig: &Rig, target: impl Into<Target>) -> Completion<Channel<Payload>> {
    Bootstrap::new(&rig.group).connect(target, |p| {
        p.codec(LengthField::u32_be()).handler::<Sender>(Log::default().probe())
    })
}

#[track_caller]
fn assert_serves(mut stream: UnixStream) {
    stream.write_all(b"ping").and(stream.shutdown(Shutdown::Write)).unwrap();
    assert_eq!(read_to_end(stream), b"ping");
}

#[test]
fn a_server_has_its_file_from_bind_to_close_and_knows_its_peers() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let (path, log) = (scratch.0.join("s"), rig.log.clone());
    let server = echoing(&rig).listener_per_loop().file_mode(0o600).on_accept(move |incoming| {
        let peer = incoming.peer_credentials().unwrap();
        log.push(format!("peer {} {} {:?}", incoming.peer_addr(), peer.uid, peer.pid));
        true
    });
    let server = server.bind(&path).unwrap();
    assert_eq!(server.local_addr(), Address::Path(path.as_path().into()));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_serves(UnixStream::connect(&path).unwrap());
    let pid = cfg!(peercred).then(std::process::id);
    assert_eq!(rig.log.only(&["peer"]), [format!("peer unix: {} {pid:?}", nix::unistd::geteuid())]);
    rig.log.closed().to_result().unwrap();
    done(server.close());
    assert!(!path.exists());
    assert_fails(outcome(dial(&rig, &path)), "No such file");
}

#[test]
fn only_a_stale_socket_file_is_replaced() {
    // A fork would keep the dropped listener alive for a moment.
    in_own_process(|| {
        let (rig, scratch) = (Rig::new(), Scratch::new());
        let [stale, datagram, link] =
            ["stale", "datagram", "link"].map(|name| scratch.0.join(name));
        drop(UnixListener::bind(&stale).unwrap());
        symlink(&stale, &link).unwrap();
        for path in [scratch.file("data", "precious"), scratch.0.clone(), link] {
            assert_fails(echoing(&rig).bind(&path), "a file that is no socket is there");
        }
        assert_eq!(fs::read(scratch.0.join("data")).unwrap(), b"precious");

        let server = echoing(&rig).bind(&stale).unwrap();
        let _bound = UnixDatagram::bind(&datagram).unwrap();
        for live in [&stale, &datagram] {
            assert_fails(echoing(&rig).bind(live), "in use");
        }
        assert_serves(UnixStream::connect(&stale).unwrap());
        assert_eq!(rig.log.count("active"), 1, "asking whether it is live made a connection");

        let successor = scratch.file("successor", "");
        fs::rename(successor, &stale).unwrap();
        done(server.close());
        assert!(stale.exists(), "it removed a file that was not its own");
    });
}

#[test]
fn bad_names_are_explained() {
    let rig = Rig::new();
    assert_fails(
        echoing(&rig).bind(std::env::temp_dir().join("x".repeat(200))),
        "at most 103 to 107 bytes",
    );
    assert_fails(echoing(&rig).bind(Address::Unnamed), "has no name");
    for text in ["unix:/run/service", "/run/service"] {
        assert_fails(outcome(dial(&rig, text)), "give a Unix socket as a `Path`");
    }
}

#[test]
fn addresses_parse_and_print() {
    for text in ["unix:/run/a b", "unix:relative", "unix:@name", "127.0.0.1:80", "[::1]:80"] {
        assert_eq!(format!(" {text}\r\n").parse::<Address>().unwrap().to_string(), text);
    }
    assert_eq!("UNIX:@a\nb".parse::<Address>().unwrap().to_string(), "unix:@a\\nb");
    assert_fails("unix:".parse::<Address>(), "is not IP:PORT, unix:PATH or unix:@NAME");
}

#[test]
fn abstract_names_are_for_linux() {
    let rig = Rig::new();
    let name: Address = format!("unix:@eddyline-test-{}", std::process::id()).parse().unwrap();
    let server = echoing(&rig).bind(name.clone());
    if !cfg!(abstract_names) {
        return assert_fails(server, "only Linux");
    }
    assert_eq!(server.unwrap().local_addr(), name);
    done(dial(&rig, name)).write("hi".into()).unwrap();
    rig.log.wait_for("read \\x00\\x00\\x00\\x02hi");
}

#[test]
fn sockets_can_be_adopted() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let path = scratch.0.join("s");
    let server = echoing(&rig).adopt(UnixListener::bind(&path).unwrap()).unwrap();
    assert_serves(UnixStream::connect(&path).unwrap());
    done(server.close());
    assert!(path.exists(), "the file is its maker's");

    let bootstrap = Bootstrap::new(&rig.group);
    let build = |p: eddyline::PipelineBuilder| p.handler::<Sender>(Log::default().probe());
    let (ours, theirs) = UnixStream::pair().unwrap();
    let channel = done(bootstrap.adopt(ours, build));
    channel.write(FileRegion::new(temporary_file(&pattern(MIB))).unwrap().into()).unwrap();
    channel.close_output();
    assert!(read_to_end(theirs) == pattern(MIB));
    assert_fails(outcome(bootstrap.adopt(UnixDatagram::unbound().unwrap(), build)), "not a stream");
}

#[test]
fn descriptors_arrive_with_their_messages_in_order() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let (path, log) = (scratch.0.join("s"), rig.log.clone());
    let server =
        ServerBootstrap::new(&rig.group).child_options(ChannelOptions::new().max_descriptors(506));
    let server = server.pipeline(move |p| {
        let log = log.clone();
        p.codec(LengthField::u32_be()).handler::<Probe>(log.probe().on_read(
            move |cx, message: Frame| {
                for _ in 0..message[0] {
                    let (mut file, mut text) =
                        (File::from(cx.take_descriptor().unwrap()), String::new());
                    assert_eq!(
                        fcntl(file.as_fd(), FcntlArg::F_GETFD),
                        Ok(FdFlag::FD_CLOEXEC.bits())
                    );
                    file.rewind().and(file.read_to_string(&mut text))?;
                    log.push(format!("file {text}"));
                }
                Ok(())
            },
        ))
    });
    server.bind(&path).unwrap();
    let (channel, mut expected) = (done(dial(&rig, &path)), Vec::new());
    for (text, count, len) in [("a", 1, 1), ("b", 253, MIB), ("c", 2, 10)] {
        let file = temporary_file(text.as_bytes());
        let copies = (0..count).map(|_| file.try_clone().unwrap());
        channel.write(vec![0; 20_000].into()).unwrap();
        channel.write(Parcel::new(vec![count; len], copies).unwrap().into()).unwrap();
        expected.extend((0..count).map(|_| format!("file {text}")));
    }
    done(channel.close());
    assert_eq!(rig.log.only(&["file", "error"]), expected);
}

#[test]
fn descriptors_that_nobody_asked_for_are_closed_with_the_channel() {
    in_own_process(|| {
        let (rig, scratch) = (Rig::new(), Scratch::new());
        let path = scratch.0.join("s");
        echoing(&rig).bind(&path).unwrap();
        let (kept, sent) = UnixStream::pair().unwrap();
        done(dial(&rig, &path)).write(Parcel::new("x", [sent]).unwrap().into()).unwrap();
        assert_fails(rig.log.closed().to_result(), "more descriptors than max_descriptors (0)");
        assert_eq!(read_to_end(kept), b"");
    });
}

#[test]
fn a_parcel_needs_bytes_and_a_unix_socket() {
    let (rig, null) = (Rig::new(), || File::open("/dev/null").unwrap());
    assert_fails(Parcel::new("", [null()]), "needs a byte");
    assert_fails(Parcel::new("x", (0..254).map(|_| null())), "from 1 to 253");
    let channel = done(dial(&rig, echoing(&rig).bind("127.0.0.1:0").unwrap().local_addr()));
    channel.write(Parcel::new("x", [null()]).unwrap().into()).unwrap();
    assert_fails(outcome(channel.closed()), "only a plain Unix socket");
}

#[test]
fn r4_a_paused_channel_whose_peer_has_gone_is_idle_and_loses_nothing() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let (path, log) = (scratch.0.join("s"), rig.log.clone());
    let pause = move |p: eddyline::PipelineBuilder| {
        p.handler::<Probe>(log.probe().on("active", |cx| Ok(cx.pause_reading())))
    };
    ServerBootstrap::new(&rig.group).pipeline(pause).bind(&path).unwrap();
    let mut client = UnixStream::connect(&path).unwrap();
    rig.log.wait_for("active");
    client.write_all(b"abc").unwrap();
    drop(client);
    rig.assert_idle();
    rig.log.channel::<Frame>(0).resume_reading();
    rig.log.closed().to_result().unwrap();
    assert_eq!(rig.log.input(), ["read abc", "input closed"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a6_a_full_backlog_is_tried_again_until_the_timeout() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let path = scratch.0.join("s");
    let listener = UnixListener::bind(&path).unwrap();
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::new(0).unwrap()).unwrap();
    let _first = UnixStream::connect(&path).unwrap();
    let hasty = Bootstrap::new(&rig.group).connect_timeout(ms(50));
    let connecting = dial(&rig, &path);
    assert_fails(
        outcome(hasty.connect(&path, |p| p.handler::<Probe>(Log::default().probe()))),
        "timed out",
    );
    assert!(!connecting.is_complete());
    listener.accept().unwrap();
    done(connecting).write("hi".into()).unwrap();
    assert_eq!(read_exactly(listener.accept().unwrap().0, 6), framed("hi"));
}

#[test]
fn descriptors_weigh_on_their_sender_and_do_not_spoil_a_close() {
    let (rig, (ours, theirs)) = (Rig::new(), UnixStream::pair().unwrap());
    let parcel = |count| Parcel::new("x", (0..count).map(|_| File::open("/dev/null").unwrap()));
    let (bootstrap, log) = (Bootstrap::new(&rig.group), rig.log.clone());
    let sender = done(bootstrap.adopt(ours, |p| p.handler::<Sender>(Log::default().probe())));
    done(sender.call(move |_: &mut Sender, cx| {
        cx.pause_reading();
        cx.write(parcel(20)?.into())?;
        Ok(assert!(!cx.is_writable()))
    }));
    done(bootstrap.adopt(theirs, move |p| {
        p.handler::<Probe>(
            log.probe().on("active", |cx| cx.write(pattern(4 * MIB).into()).map(|()| cx.close())),
        )
    }));
    rig.log.wait_for("active");
    sender.write(parcel(1).unwrap().into()).unwrap();
    done(sender.flush());
    sender.resume_reading();
    rig.log.closed().to_result().unwrap();
}
