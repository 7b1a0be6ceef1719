//! System calls on the hot paths.

use std::io::Write;

use eddyline::{FileRegion, Frame, Payload};

use crate::Bench;
use crate::interposed::Call::*;
use crate::interposed::{count, counted, follow};
use crate::support::*;

#[test]
fn a_batch_of_frames_costs_one_wait_one_read_and_one_write() {
    let mut bench = Bench::frames();
    let (mut client, batch) = (bench.connect(), framed([7; 32]).repeat(256));
    let calls = counted([EpollWait, Recv, Send, Writev, Sendmsg, EpollCtl, SetTimer], || {
        for _ in 0..100 {
            client.write_all(&batch).unwrap();
            bench.embedded.turn(None).unwrap();
            assert_eq!(read_exactly(&client, batch.len()), batch);
        }
    });
    assert_eq!(calls, [100, 100, 100, 0, 0, 0, 0]);
}

#[test]
fn large_buffers_go_by_one_writev_and_a_file_by_sendfile() {
    let (rig, file) = (Rig::new(), FileRegion::new(temporary_file(b"file")).unwrap());
    let client = rig.client(|p, probe: Probe<Frame, Payload>| p.handler(probe));
    let channel = rig.log.channel::<Payload>(0);
    rig.on_loop(|_| follow(|_, _| None));
    channel
        .write(Payload::Parts(vec![
            "a".into(),
            pattern(9000).into(),
            "b".into(),
            file.into(),
            "c".into(),
        ]))
        .unwrap();
    assert!(read_exactly(client, 9007) == [b"a", &pattern(9000)[..], b"bfilec"].concat());
    assert_eq!(rig.on_loop(|_| [Writev, Sendfile, Send].map(count)), [1, 1, 1]);
}

#[test]
fn empty_writes_complete_without_a_system_call() {
    let (log, empty_file) = (Log::default(), FileRegion::new(temporary_file(b"")).unwrap());
    let entries = log.clone();
    let mut bench = Bench::new(move |p| p.handler::<Probe<Frame, Payload>>(entries.probe()));
    let _client = bench.connect();
    let calls = counted([Send, Writev, Sendmsg, Sendfile, EpollCtl], || {
        for empty in ["".into(), empty_file.into(), Payload::Parts(vec!["".into(), "".into()])] {
            log.channel::<Payload>(0).write(empty).unwrap();
            bench.embedded.run_until(log.channel::<Payload>(0).flush()).unwrap();
        }
        bench.settle();
    });
    assert_eq!(calls, [0; 5]);
}

#[test]
fn a_turn_is_bounded_in_accepts_reads_and_writes() {
    let file = temporary_file(b"");
    file.set_len(1 << 30).unwrap();
    let tiny = FileRegion::new(file).unwrap().slice(0..1).unwrap();
    let mut bench = Bench::new(move |p| {
        let regions: Payload = std::iter::repeat_n(tiny.clone(), 100).collect();
        p.handler::<Probe<Frame, Payload>>(
            Log::default().probe().on_read(move |cx, _| cx.write(regions.clone())),
        )
    });
    bench.settle();
    let mut clients: Vec<_> = (0..100).map(|_| connect(bench.address)).collect();
    assert_eq!(counted([Accept], || _ = bench.embedded.turn(None)), [64]);
    bench.settle();
    clients[0].write_all(b"go").unwrap();
    assert_eq!(counted([Sendfile], || _ = bench.embedded.turn(None)), [16]);
    bench.settle();
    assert_eq!(read_exactly(&clients[0], 100), [0; 100]);

    let mut bench = Bench::new(|p| p.handler::<Probe>(Log::default().probe()));
    let mut flood = bench.connect();
    flood.write_all(b"x").unwrap();
    // Every read claims to have filled its buffer, as under a flood that never lets up.
    follow(|call, _| (call == Recv).then_some(Ok(256 * 1024)));
    bench.embedded.turn(None).unwrap();
    assert_eq!(count(Recv), 4);
}

#[test]
fn postponing_a_timer_costs_no_system_call() {
    let mut bench = Bench::frames();
    let timer = bench.embedded.enter(|local| local.schedule(secs(60), |_| ())).unwrap();
    bench.settle();
    let postpone = || {
        (0..1000).for_each(|_| {
            assert!(bench.embedded.enter(|local| local.reset_timer(timer, secs(60))).unwrap())
        })
    };
    assert_eq!(counted([SetTimer], postpone), [0]);
}
