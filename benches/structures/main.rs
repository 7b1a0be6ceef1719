//! The data structures under the loop, each alone.

use std::hint::black_box;
use std::thread;

use criterion::{BenchmarkId, Criterion, Throughput};
use eddyline::codec::{LengthField, Lines};
use eddyline::internals::{ChannelOutboundBuffer, Chunk, Queue, Slab, Timers};
use eddyline::testing::TestLoop;
use eddyline::{Context, Decoder, Encoder, Frame, Handler, Result};

const BATCH: u64 = 1024;
const SECOND: u64 = 1_000_000_000;
const POPULATIONS: [u64; 2] = [1_000, 1_000_000];

/// Visits `0..len` in an order that defeats the prefetcher.
fn scattered(len: u64) -> impl Iterator<Item = usize> {
    (0_u64..).map(move |step| (step.wrapping_mul(2_654_435_761) % len) as usize)
}

fn slab(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("slab");
    for live in POPULATIONS {
        let (mut slab, mut order) = (Slab::default(), scattered(live));
        let mut keys: Vec<_> = (0..live).map(|value| slab.insert(value)).collect();
        group.bench_function(BenchmarkId::new("get", live), |bencher| {
            bencher.iter(|| slab.get(keys[order.next().unwrap()]).copied());
        });
        group.bench_function(BenchmarkId::new("remove and insert", live), |bencher| {
            bencher.iter(|| {
                let key = &mut keys[order.next().unwrap()];
                let value = slab.remove(*key).unwrap();
                *key = slab.insert(value);
            });
        });
    }
}

fn queue(criterion: &mut Criterion) {
    const TASKS: u64 = 100_000;
    let queue = Queue::<()>::default();
    let push = |count| (0..count).for_each(|n| _ = queue.push(n, |n, ()| _ = black_box(n)));
    let run = |mut count: u64| {
        while count > 0 {
            let mut batch = queue.take();
            while batch.run_next(&()) {
                count -= 1;
            }
        }
    };
    let mut group = criterion.benchmark_group("queue");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("own thread", |bencher| bencher.iter(|| (push(BATCH), run(BATCH))));
    group.throughput(Throughput::Elements(TASKS));
    for producers in [1, 4] {
        group.bench_function(BenchmarkId::new("other threads", producers), |bencher| {
            bencher.iter(|| {
                thread::scope(|scope| {
                    (0..producers).for_each(|_| _ = scope.spawn(|| push(TASKS / producers)));
                    run(TASKS);
                });
            });
        });
    }
}

fn timers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("timers");
    for live in POPULATIONS {
        let (mut timers, mut order, mut now) = (Timers::default(), scattered(live), 0);
        let keys: Vec<_> =
            (0..live).map(|nth| timers.insert(SECOND + nth * 60 * SECOND / live, ())).collect();
        group.bench_function(BenchmarkId::new("set and cancel", live), |bencher| {
            bencher.iter(|| {
                let key = timers.insert(black_box(30 * SECOND), ());
                timers.remove(key)
            });
        });
        group.bench_function(BenchmarkId::new("expire and set again", live), |bencher| {
            bencher.iter(|| {
                let (key, deadline) = loop {
                    now = timers.next_deadline().unwrap().max(now);
                    if let Some(expired) = timers.expire(now) {
                        break expired;
                    }
                };
                timers.reset(key, deadline + 60 * SECOND)
            });
        });
        group.bench_function(BenchmarkId::new("postpone", live), |bencher| {
            bencher.iter(|| {
                now += 1;
                timers.reset(keys[order.next().unwrap()], now + 61 * SECOND)
            });
        });
    }
}

fn outbound_buffer(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("outbound buffer");
    group.throughput(Throughput::Elements(BATCH));
    for len in [32, 1024, 16 * 1024] {
        let (mut buffer, frame) = (ChannelOutboundBuffer::default(), Frame::from(vec![0; len]));
        group.bench_function(BenchmarkId::new("header, body and drain", len), |bencher| {
            bencher.iter(|| {
                for _ in 0..BATCH {
                    buffer.put_slice(&[0; 4]);
                    buffer.put(frame.clone().into());
                }
                buffer.flush();
                while buffer.has_flushed() {
                    let sent = buffer.with_next_chunk(|chunk| match chunk {
                        Chunk::Slices(slices) => slices.iter().map(|slice| slice.len()).sum(),
                        Chunk::File(..) | Chunk::Parcel(_) => unreachable!("only bytes are queued"),
                    });
                    buffer.consume(sent);
                }
            });
        });
    }
}

struct Discard;

impl Handler for Discard {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        black_box(&frame[..]);
        Ok(())
    }
}

/// Through a real pipeline, so the figure includes one copy from the peer in memory.
fn decode<C>(criterion: &mut Criterion, name: &str, codec: C, encode: fn(Vec<u8>) -> Vec<u8>)
where
    C: Decoder<Item = Frame> + Encoder<Item: From<Frame>> + Clone,
{
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(BATCH));
    for len in [32, 1024] {
        let peer = TestLoop::new().open(|p| p.codec(codec.clone()).handler(Discard));
        let input = encode(vec![b'x'; len]).repeat(BATCH as usize);
        group.bench_function(BenchmarkId::new("decode", len), |bencher| {
            bencher.iter(|| peer.send(&input))
        });
        assert!(peer.outcome().is_none() && peer.unread() == 0);
    }
}

fn decoders(criterion: &mut Criterion) {
    decode(criterion, "length field", LengthField::u32_be(), |body| {
        [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
    });
    decode(criterion, "lines", Lines::new(), |line| [&line[..], b"\n"].concat());
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for benchmarks in [slab, queue, timers, outbound_buffer, decoders] {
        benchmarks(&mut criterion);
    }
    criterion.final_summary();
}
