//! A relay whose bytes stay in the kernel.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread;

use eddyline::stage::{Logging, Relay, Timeouts};
use eddyline::{Pipeline, PipelineBuilder};
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};

use crate::Bench;
use crate::interposed::Call::*;
use crate::interposed::{Script, count, follow};
use crate::support::*;

type Build = fn(PipelineBuilder, Relay) -> Pipeline<eddyline::Frame>;

const PLAIN: Build = |p, relay| p.handler(relay);

/// The proxy, its client, and the far end of its upstream connection.
fn proxy(build: Build) -> (Bench, TcpStream, TcpStream) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = upstream.local_addr().unwrap();
    let mut bench = Bench::new(move |p| build(p, Relay::to(address)));
    let client = bench.connect();
    (bench, client, patient(upstream.accept().unwrap().0))
}

/// Returns how many splices it took.
fn relay(build: Build, script: Script, delay_before_reading: u64) -> usize {
    let ((mut bench, mut client, upstream), sent) = (proxy(build), pattern(32 * MIB));
    follow(script);
    let received = bench.serve_during(|| {
        thread::scope(|scope| {
            scope.spawn(|| (client.write_all(&sent).unwrap(), client.shutdown(Shutdown::Write)));
            thread::sleep(ms(delay_before_reading));
            read_to_end(&upstream)
        })
    });
    assert!(received == sent);
    count(Splice)
}

#[test]
fn a_stream_is_spliced_unless_a_stage_has_to_see_it() {
    assert!(relay(PLAIN, |_, _| None, 0) > 0);
    assert!(relay(|p, relay| p.stage(Timeouts::new()).handler(relay), |_, _| None, 0) > 0);
    assert_eq!(relay(|p, relay| p.stage(Logging::bytes()).handler(relay), |_, _| None, 0), 0);
}

#[test]
fn what_the_other_socket_does_not_take_at_once_keeps_its_place() {
    assert!(relay(PLAIN, |_, _| None, 300) > 0);
    let unreliable: Script = |call, earlier| match (call, earlier % 5) {
        (Splice, 0) => Some(Err(Errno::EINTR)),
        (Splice, 2) => Some(Err(Errno::EAGAIN)),
        _ => None,
    };
    assert!(relay(PLAIN, unreliable, 0) > 5);
}

#[test]
fn small_messages_are_copied_and_urgent_data_does_not_stop_a_stream() {
    let (mut bench, mut client, upstream) = proxy(PLAIN);
    let mut pass_on = |bytes: &[u8], is_urgent_first: bool| {
        if is_urgent_first {
            send(client.as_raw_fd(), b"!", MsgFlags::MSG_OOB).unwrap();
        }
        client.write_all(bytes).unwrap();
        assert!(bench.serve_during(|| read_exactly(&upstream, bytes.len())) == bytes);
    };
    follow(|_, _| None);
    (0..10).for_each(|_| pass_on(&pattern(1000), false));
    assert_eq!(count(Splice), 0);
    [false, true, true].into_iter().for_each(|is_urgent| pass_on(&pattern(30_000), is_urgent));
    assert!(count(Splice) > 0);
}

#[test]
fn the_pipe_closes_with_its_last_channel_and_a_dead_peer_raises_no_signal() {
    in_own_process(|| {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (mut bench, mut client, upstream) = proxy(PLAIN);
        let before = open_descriptors();
        client.write_all(&pattern(MIB / 16)).unwrap();
        bench.serve_during(|| read_exactly(&upstream, MIB / 16));
        // The first write after this close is answered by a reset, and the second gets EPIPE.
        drop(upstream);
        follow(|_, _| None);
        bench.serve_during(move || while client.write_all(&pattern(MIB / 16)).is_ok() {});
        assert!(count(Splice) > 0);
        eventually(|| {
            bench.settle();
            open_descriptors() == before - 4
        });
    });
}

#[test]
fn bytes_go_to_the_relays_own_peer_whoever_else_links_to_it() {
    let (log, sent) = (Log::default(), pattern(4 * MIB));
    let entries = log.clone();
    // Each connection but the first relays to the one before it.
    let mut bench = Bench::new(move |p| {
        let before = entries.count("registered").checked_sub(1).map(|nth| entries.channel(nth));
        p.handler::<Probe>(entries.probe().on("registered", move |cx| {
            before
                .iter()
                .for_each(|peer| cx.replace_handler(|p| p.handler(Relay::one_way(peer.clone()))));
            Ok(())
        }))
    });
    let [first, mut second, _third] = [(); 3].map(|()| bench.connect());
    follow(|_, _| None);
    let received = bench.serve_during(|| {
        thread::scope(|scope| {
            scope.spawn(|| second.write_all(&sent).unwrap());
            read_exactly(&first, sent.len())
        })
    });
    assert!(received == sent && count(Splice) > 0);
}
