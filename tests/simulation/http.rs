//! The pipelined requests again, as HTTP bodies that are framed in either way.

use eddyline::http::{
    Aggregator, ClientCodec, Head, Headers, Method, Outbound, Request, Response, ServerCodec,
    StatusCode, Whole,
};
use eddyline::testing::{Simulation, simulate};
use eddyline::{Bootstrap, Frame, Result, ServerBootstrap, Stage, StageContext, WriteContext};

use crate::random::Random;
use crate::requests::{Client, Recorder, Server};
use crate::{SEEDS, Shared, dice, some_tuning};

/// Reads `R` and writes copies of `head`, with a frame as each body.
struct Bodies<R, W> {
    head: W,
    random: Random,
    is_refusal: fn(&R) -> bool,
}

fn bodies<R, W>(head: W, seed: u64, is_refusal: fn(&R) -> bool) -> Bodies<R, W> {
    Bodies { head, random: Random::new(seed), is_refusal }
}

impl<R: Head, W: Head + Clone> Stage for Bodies<R, W> {
    type ReadIn = Whole<R>;
    type ReadOut = Frame;
    type WriteIn = Frame;
    type WriteOut = Outbound<W>;

    fn read(&mut self, cx: &mut impl StageContext<Self>, message: Whole<R>) -> Result<()> {
        if !(self.is_refusal)(&message.head) {
            cx.fire_read(self, message.body);
        }
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, mut body: Frame) -> Result<()> {
        if self.random.below(2) == 0 {
            return cx.write(Outbound::Whole(self.head.clone(), body.into()));
        }
        cx.write(Outbound::Head(self.head.clone()))?;
        while !body.is_empty() {
            cx.write(Outbound::Body(body.split_to(self.random.below(body.len() + 1)).into()))?;
        }
        cx.write(Outbound::End(Headers::new()))
    }
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let seed = random.bits();
    let server = ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random))
        .pipeline(move |p| {
            let p = p.stage(ServerCodec::new()).stage(Aggregator::new());
            p.stage(bodies(Response::new(StatusCode::OK), seed, |_| false))
                .handler(Server(Random::new(seed)))
        })
        .bind("127.0.0.1:0")?;

    let (seen, request) = (Shared::default(), Request::new(Method::POST, "a", "/")?);
    let request =
        if seed.is_multiple_of(2) { request } else { request.header("expect", "100-continue")? };
    let recorder = Recorder(Shared::clone(&seen));
    let bootstrap = Bootstrap::new(sim.loops()).options(some_tuning(&mut random));
    let channel = sim.wait(bootstrap.connect(server.local_addr(), move |p| {
        let p = p.stage(ClientCodec::new()).stage(Aggregator::new());
        // The answer to a request that a fault has cut short or stalled.
        let is_refusal = |response: &Response| matches!(response.status().as_u16(), 400 | 408);
        p.stage(bodies(request, seed, is_refusal)).handler(recorder)
    }))?;
    Client::ask(sim, &mut random, channel, seen)?.check(sim)
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
