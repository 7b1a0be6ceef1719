//! Safe code at its worst, against the modules that use `unsafe`. The sanitizers run these too.

use std::any::Any;
use std::cell::Cell;
use std::panic::{catch_unwind, panic_any};
use std::sync::{Arc, mpsc};
use std::thread;

use bytes::Bytes;
use eddyline::codec::Lines;
use eddyline::testing::TestLoop;
use eddyline::{Decoder, EmbeddedLoop, Encoder, Frame, Input, LoopState, Result, Sink};

use crate::support::*;

/// Runs a closure when it is dropped.
struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

/// Counts as a holder of `witness` until it has gone off.
fn bomb(witness: &Arc<()>) -> impl Send + use<> {
    let witness = Arc::clone(witness);
    OnDrop(Some(move || {
        drop(witness);
        panic!("a bomb went off")
    }))
}

fn frame_that_owns(other: impl Send + 'static) -> Frame {
    struct Owner<T>(Vec<u8>, T);
    impl<T> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(pattern(10_000), other)).into()
}

struct Decode<F>(F);

impl<F: FnMut(&mut Input) -> Option<Frame> + 'static> Decoder for Decode<F> {
    type Item = Frame;

    fn decode(&mut self, input: &mut Input) -> Result<Option<Frame>> {
        Ok(self.0(input))
    }
}

impl<F: 'static> Encoder for Decode<F> {
    type Item = Frame;

    fn encode(&mut self, frame: Frame, sink: &mut Sink<'_>) -> Result<()> {
        Ok(sink.put(frame))
    }
}

#[test]
fn a_panic_in_the_drop_of_a_task_or_of_a_panic_costs_no_other_task() {
    let (rig, witness) = (Rig::new(), Arc::new(()));
    let (captured, thrown) = (bomb(&witness), bomb(&witness));
    rig.event_loop().execute(move |_| _ = &captured).unwrap();
    rig.event_loop().execute(move |_| panic_any(thrown)).unwrap();
    assert_eq!(rig.on_loop(|local| local.handle().state()), LoopState::Running);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn a_buffer_whose_owner_panics_when_dropped_is_freed_once_and_closes_one_channel() {
    let (test, witness) = (TestLoop::new(), Arc::new(()));
    let frame = frame_that_owns(bomb(&witness));
    assert!(catch_unwind(std::panic::AssertUnwindSafe(|| drop(frame))).is_err());

    let [unlucky, lucky] = [(); 2].map(|()| test.open(|p| p.handler(echo(Log::default().probe()))));
    unlucky.channel().write(frame_that_owns(bomb(&witness))).unwrap();
    assert_fails(unlucky.outcome().unwrap(), "a bomb went off");
    lucky.send("unharmed");
    assert_eq!((lucky.receive(), Arc::strong_count(&witness)), ("unharmed".into(), 1));
}

#[test]
fn a_buffers_owner_may_use_the_pool_as_it_is_dropped() {
    let (sender, copies) = mpsc::channel();
    let copy = move || sender.send(Frame::copy_from_slice(b"from the pool")).unwrap();
    drop(frame_that_owns(OnDrop(Some(copy))));
    assert_eq!(copies.recv().unwrap(), "from the pool");
}

#[test]
fn frames_outlive_a_decoder_that_panics_and_cross_threads_while_it_runs() {
    let (sender, frames) = mpsc::channel();
    let decoder = Decode(move |input: &mut Input| {
        let byte = input.split_to(1);
        thread::scope(|scope| _ = scope.spawn(|| sender.send(byte.clone())));
        assert!(byte != "!", "on purpose");
        Some(byte)
    });
    let peer = TestLoop::new().open(|p| p.codec(decoder).handler(echo(Log::default().probe())));
    peer.send("ab!c");
    peer.half_close();
    assert_fails(peer.outcome().unwrap(), "on purpose");
    drop(peer);
    let _reuses_the_pool = [(); 8].map(|()| Frame::copy_from_slice(b"xxxx"));
    assert_eq!(frames.try_iter().collect::<Vec<_>>().concat(), b"ab!");
}

#[test]
fn a_decoder_may_run_another_loop_inside_its_own() {
    let decoder = Decode(|input: &mut Input| {
        let inner =
            TestLoop::new().open(|p| p.codec(Lines::new()).handler(echo(Log::default().probe())));
        inner.send("inner\n");
        inner.channel().write(input.split_to(2)).unwrap();
        Some(inner.receive())
    });
    let peer = TestLoop::new().open(|p| p.codec(decoder).handler(echo(Log::default().probe())));
    peer.send("abcd");
    assert_eq!(peer.receive(), "inner\nab\ninner\ncd\n");
}

#[test]
fn a_decoder_that_swaps_its_input_for_a_longer_one_fails_only_its_channel() {
    let decoder = Decode(|input: &mut Input| {
        if input.len() > 1 {
            *input = Frame::from(pattern(100_000)).into();
        }
        None
    });
    let peer = TestLoop::new().open(|p| p.codec(decoder).handler(echo(Log::default().probe())));
    ["a", "b"].into_iter().for_each(|part| peer.send(part));
    peer.half_close();
    assert_fails(peer.outcome().unwrap(), "panicked");
}

#[test]
fn handles_that_outlive_their_loop_refuse_everything() {
    let rig = Rig::new();
    let client = rig.client(|p, probe| p.handler(echo(probe)));
    let (channel, handle) = (rig.log.channel::<Frame>(0), rig.event_loop().clone());
    let timer = handle.schedule(secs(3600), |_| ()).unwrap();
    drop((client, rig));
    timer.reset(ms(0));
    channel.abort();
    assert_fails(handle.execute(|_| ()), "shut down");
    assert_fails(channel.write("late".into()), "closed");
    assert_fails(channel.flush().wait(), "closed");
}

#[test]
fn frames_handles_and_loops_work_from_a_thread_locals_destructor() {
    thread_local! {
        static LAST_WORDS: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
    }
    let rig = Rig::new();
    let client = rig.client(|p, probe: Probe| p.handler(probe));
    // Which of two thread-locals is dropped first depends on which was used first.
    for is_used_first in [true, false] {
        let channel = rig.log.channel::<Frame>(0);
        let exit = move || {
            is_used_first.then(|| LAST_WORDS.take());
            let (kept, mut embedded) =
                (Frame::copy_from_slice(b"kept "), EmbeddedLoop::new().unwrap());
            embedded.turn(Some(ms(0))).unwrap();
            let last_words = move || {
                channel.write(kept).unwrap();
                let made = embedded.handle().submit(|_| Frame::copy_from_slice(b"made ")).unwrap();
                channel.write(embedded.run_until(made).unwrap()).unwrap();
            };
            LAST_WORDS.set(Some(Box::new(OnDrop(Some(last_words)))));
        };
        thread::spawn(exit).join().unwrap();
        assert_eq!(read_exactly(&client, 10), b"kept made ");
    }
}
