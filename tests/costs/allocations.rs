//! Allocations on the hot paths, and memory under bad input.

use std::cell::RefCell;
use std::io::{Read, Write};

use eddyline::codec::LengthField;
use eddyline::testing::TestLoop;
use eddyline::{Context, Frame, Handler, Result};

use crate::Bench;
use crate::heap::{allocations, growth, live_bytes};
use crate::support::*;

/// More than the read buffers that a warm loop has not used yet.
const POOL_SLACK: usize = MIB;

#[test]
fn in_steady_state_frames_cost_no_allocation() {
    for (len, count, cut) in
        [(32, 1, 0), (32, 256, 0), (32, 256, 1000), (10_000, 3, 0), (10_000, 3, 15_000)]
    {
        let mut bench = Bench::frames();
        let (mut client, batch) = (bench.connect(), framed(pattern(len)).repeat(count));
        let mut reply = batch.clone();
        let mut round = || {
            for part in [&batch[..cut], &batch[cut..]] {
                client.write_all(part).unwrap();
                bench.settle();
            }
            client.read_exact(&mut reply).unwrap();
            assert!(reply == batch);
        };
        (0..10).for_each(|_| round());
        assert_eq!(
            allocations(|| (0..100).for_each(|_| round())),
            0,
            "{count} frames of {len}, cut at {cut}"
        );
    }
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let mut bench = Bench::frames();
    let mut clients = Vec::with_capacity(256);
    let mut open_and_use = |count| {
        for _ in 0..count {
            let (mut client, frame) = (bench.connect(), framed(pattern(20_000)));
            client.write_all(&frame).unwrap();
            bench.settle();
            assert!(read_exactly(&client, frame.len()) == frame);
            clients.push(client);
        }
    };
    open_and_use(120);
    let per_connection = growth(|| open_and_use(120)) / 120;
    assert!(per_connection < 500, "{per_connection} bytes");
}

#[test]
fn a_header_that_lies_reserves_nothing() {
    let mut bench = Bench::frames();
    let mut liars: Vec<_> = (0..100).map(|_| bench.connect()).collect();
    let mut lie = |liar: &mut std::net::TcpStream| {
        liar.write_all(&[&(16 * MIB as u32).to_be_bytes()[..], b"just this"].concat()).unwrap();
        bench.settle();
    };
    lie(&mut liars[0]);
    assert!(growth(|| liars[1..].iter_mut().for_each(&mut lie)) < 99 * 256);
}

#[test]
fn a_huge_frame_leaves_nothing_behind() {
    let mut bench = Bench::frames();
    let (client, huge) = (bench.connect(), [framed(pattern(16 * MIB)), framed("next")].concat());
    let mut exchange = |bytes: &[u8]| {
        bench.serve_during(|| {
            (&client).write_all(bytes).unwrap();
            assert!(read_exactly(&client, huge.len() - 8) == huge[..huge.len() - 8]);
        })
    };
    let before = live_bytes();
    exchange(&huge[..huge.len() - 1]);
    eventually(|| {
        bench.settle();
        live_bytes() - before < POOL_SLACK as isize
    });
}

#[test]
fn in_steady_state_huge_frames_reuse_their_memory() {
    let (test, huge) = (TestLoop::new(), framed(pattern(4 * MIB)));
    let peer =
        test.open(|p| p.codec(LengthField::u32_be()).handler::<Probe>(Log::default().probe()));
    peer.send(&huge);
    let kept = live_bytes();
    test.advance(ms(150));
    peer.send(&huge);
    test.advance(ms(100));
    assert!(live_bytes().abs_diff(kept) < POOL_SLACK);
    test.advance(ms(100));
    assert!(kept - live_bytes() > 4 * MIB as isize);
}

#[test]
fn a_frame_that_is_discarded_is_not_buffered() {
    let mut bench = Bench::new(|p| {
        let codec = LengthField::u32_be().max_len(8).discard_too_long();
        p.codec(codec).handler(echo(Log::default().probe()).tolerating_errors())
    });
    let (client, huge) = (bench.connect(), framed(pattern(16 * MIB)));
    assert!(
        growth(|| bench.serve_during(|| (&client).write_all(&huge[..15 * MIB]).unwrap()))
            < POOL_SLACK
    );
}

#[test]
fn small_frames_that_are_kept_pin_little() {
    thread_local! {
        static KEPT: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    }
    struct Keeper;
    impl Handler for Keeper {
        type In = Frame;
        type Out = Frame;
        fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
            if frame.len() != 10 {
                return Ok(());
            }
            KEPT.with_borrow_mut(|kept| kept.push(frame.clone()));
            cx.write(frame)
        }
    }
    // The kept frame is alone in its read, among 64 KiB, and just after the end of a huge frame.
    for (filler, most_each) in [(0, 256), (64 * 1024, 4 * 64 * 1024), (4 * MIB, 257 * 1024)] {
        let mut bench = Bench::new(|p| p.codec(LengthField::u32_be()).handler(Keeper));
        let (client, request) =
            (bench.connect(), [framed(pattern(filler)), framed([7; 10])].concat());
        let mut send = |times| {
            bench.serve_during(|| {
                (0..times)
                    .for_each(|_| _ = ((&client).write_all(&request), read_exactly(&client, 14)))
            });
        };
        send(20);
        assert!(growth(|| send(20)) < 20 * most_each, "beside {filler} bytes");
    }
}

#[test]
fn a_peer_that_never_reads_costs_little() {
    let mut bench = Bench::frames();
    let (client, batch) = (bench.connect(), framed(pattern(1024)).repeat(64));
    assert!(growth(|| _ = bench.serve_during(|| fill(&client, &batch))) < 2 * MIB);
}

#[test]
fn setting_and_cancelling_timers_keeps_memory_flat() {
    let mut bench = Bench::new(|p| {
        p.handler::<Probe>(Log::default().probe().on_read(|cx, _| {
            let timers = std::iter::repeat_with(|| {
                let timer = cx.schedule(secs(3600), |_, _| Ok(()));
                cx.cancel_timer(timer)
            });
            assert!(timers.take(1_000_000).all(|cancelled| cancelled));
            cx.write("done".into())
        }))
    });
    let mut client = bench.connect();
    client.write_all(b"go").unwrap();
    assert!(growth(|| bench.settle()) < POOL_SLACK);
    assert_eq!(read_exactly(client, 4), b"done");
}

#[test]
fn in_steady_state_tasks_from_the_loops_own_thread_cost_no_allocation() {
    let mut bench = Bench::frames();
    let mut round = || {
        (0..1000).for_each(|nth| bench.embedded.handle().execute(move |_| _ = nth).unwrap());
        bench.settle();
    };
    (0..2).for_each(|_| round());
    assert_eq!(allocations(round), 0);
}
