//! System calls that fail.

use std::io::Write;
use std::thread;

use eddyline::{ChannelOptions, EventLoopGroup, FileRegion, Frame, ServerBootstrap};
use nix::errno::Errno;

use crate::Bench;
use crate::interposed::Call::*;
use crate::interposed::{count, follow};
use crate::support::*;

#[test]
fn interrupted_and_spuriously_ready_calls_lose_nothing() {
    let mut bench = Bench::frames();
    follow(|call, earlier| match (call, earlier % 3) {
        (Recv | Send | Sendmsg | Accept | EpollWait, 0) => Some(Err(Errno::EINTR)),
        (Recv | Send | Sendmsg | Accept, 1) => Some(Err(Errno::EAGAIN)),
        _ => None,
    });
    let (address, frames) = (bench.address, [framed("small"), framed(pattern(MIB))]);
    bench.serve_during(|| {
        let client = connect(address);
        frames.iter().cycle().take(20).for_each(|frame| assert_echoes(&client, frame));
    });
    assert!([Recv, Send, Sendmsg, Accept].map(count).iter().all(|&calls| calls >= 3));
}

#[test]
fn an_accept_that_fails_for_one_connection_does_not_rest_the_listener() {
    let mut bench = Bench::frames();
    bench.settle();
    follow(|call, earlier| {
        (call == Accept).then_some(Err(*[Errno::ECONNABORTED, Errno::EPROTO].get(earlier)?))
    });
    let client = bench.connect();
    assert_eq!([Accept, EpollCtl].map(count), [4, 1]);
    bench.serve_during(|| assert_echoes(&client, &framed("served")));
}

#[test]
fn a_file_system_without_sendfile_is_read_in_chunks() {
    let region = FileRegion::new(temporary_file(&pattern(3 * MIB))).unwrap();
    let mut bench = Bench::new(move |p| {
        let (region, probe) = (region.clone(), Log::default().probe::<Frame, _>());
        p.handler(probe.on("active", move |cx| cx.write(region.clone())))
    });
    follow(|call, _| (call == Sendfile).then_some(Err(Errno::EINVAL)));
    let client = bench.connect();
    assert!(bench.serve_during(|| read_exactly(&client, 3 * MIB)) == pattern(3 * MIB));
}

#[test]
fn a_failed_write_ends_its_channel_even_if_the_input_never_does() {
    let rig = Rig::new();
    let options = ChannelOptions::new().linger(ms(20));
    let mut client = connect(rig.serve_with(options, |p, probe| p.handler(echo(probe))));
    rig.on_loop(|_| follow(|call, _| (call == Send).then_some(Err(Errno::EPROTOTYPE))));
    client.write_all(b"ping").unwrap();
    assert_fails(rig.log.closed().to_result(), "cannot write: Connection reset");
    assert_eq!(rig.on_loop(|_| count(Send)), 1);
}

#[test]
fn a_registration_that_fails_closes_its_socket_and_says_why() {
    let log = Log::default();
    let entries = log.clone();
    let mut bench = Bench::new(move |p| p.handler(echo(entries.probe())));
    bench.settle();
    follow(|call, earlier| (call == EpollCtl && earlier == 0).then_some(Err(Errno::ENOSPC)));
    let unlucky = bench.connect();
    assert_fails(log.closed().to_result(), "cannot watch a descriptor: No space left");
    assert_fails(std::io::Read::read(&mut &unlucky, &mut [0]), "reset");
    let lucky = bench.connect();
    bench.serve_during(|| assert_echoes(&lucky, b"served"));
}

#[test]
fn a_poller_that_spins_is_rebuilt_under_traffic_and_nothing_is_lost() {
    let group = EventLoopGroup::builder().loops(1).spin_threshold(20).build().unwrap();
    let server = ServerBootstrap::new(&group).pipeline(|p| p.handler(echo(Log::default().probe())));
    let (address, sent) = (ip_of(&server.bind("127.0.0.1:0").unwrap()), pattern(8 * MIB));
    let client = connect(address);
    thread::scope(|scope| {
        scope.spawn(|| (&client).write_all(&sent).unwrap());
        for expected in sent.chunks(MIB) {
            // From here on every wait returns at once with nothing, until there is a new epoll.
            let spin = |_: &_| {
                follow(|call, _| (call == EpollWait && count(EpollCreate) == 0).then_some(Ok(0)))
            };
            done(group.next().submit(spin).unwrap());
            assert!(read_exactly(&client, expected.len()) == expected);
            assert_echoes(&connect(address), b"only a new poller can have seen this");
            assert_eq!(done(group.next().submit(|_| count(EpollCreate)).unwrap()), 1);
        }
    });
}

#[test]
fn a_poller_that_fails_terminates_its_loop_and_reports_it_everywhere() {
    let rig = Rig::new();
    let _client = rig.client(|p, probe| p.handler(echo(probe)));
    let channel = rig.log.channel::<Frame>(0);
    rig.on_loop(|_| follow(|call, _| (call == EpollWait).then_some(Err(Errno::EBADF))));
    assert_fails(outcome(rig.group.terminated()), "cannot wait for events");
    assert_fails(outcome(channel.closed()), "cannot wait for events");
}
