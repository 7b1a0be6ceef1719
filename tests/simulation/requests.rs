//! Pipelined requests, answered in every way that a handler can, and then a half-close.

use std::time::Duration;

use eddyline::codec::LengthField;
use eddyline::testing::{Simulation, simulate};
use eddyline::{Bootstrap, Channel, Closed, Context, Frame, Handler, Result, ServerBootstrap};

use crate::random::Random;
use crate::{SEEDS, Seen, Shared, dice, some_bytes, some_tuning};

pub struct Server(pub Random);

impl Handler for Server {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, request: Frame) -> Result<()> {
        let delay = Duration::from_nanos(self.0.magnitude(24));
        match self.0.below(6) {
            0 => cx.offload(|| request, |_, cx, reply| cx.write(reply)),
            1 => {
                let token = cx.reply_later();
                cx.local_loop().schedule(delay, |_| token.complete(Ok(request)));
                Ok(())
            }
            2 => {
                cx.pause_reading();
                let channel = cx.channel();
                cx.local_loop().schedule(delay, move |_| channel.resume_reading());
                cx.reply(request)
            }
            _ => cx.reply(request),
        }
    }
}

pub struct Recorder(pub Shared<Seen>);

impl Handler for Recorder {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, message: Frame) -> Result<()> {
        self.0.lock().unwrap().messages.push(message);
        Ok(())
    }

    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.0.lock().unwrap().input_closed = true;
        cx.close();
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        assert!(self.0.lock().unwrap().closed.replace(closed.clone()).is_none());
    }
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let seed = random.bits();
    let server = ServerBootstrap::new(sim.loops()).child_options(some_tuning(&mut random));
    let server = if seed.is_multiple_of(2) { server.listener_per_loop() } else { server };
    let server =
        server.pipeline(move |p| p.codec(LengthField::u32_be()).handler(Server(Random::new(seed))));
    server.bind("[::]:7000")?;

    let bootstrap = Bootstrap::new(sim.loops()).options(some_tuning(&mut random));
    let mut clients = Vec::new();
    for _ in 0..=random.below(3) {
        let seen = Shared::default();
        let recorder = Recorder(Shared::clone(&seen));
        let target = *random.pick(&["127.0.0.1:7000", "server.test:7000"]);
        let connecting =
            bootstrap.connect(target, |p| p.codec(LengthField::u32_be()).handler(recorder));
        let channel = sim.wait(connecting)?;
        clients.push(Client::ask(sim, &mut random, channel, seen)?);
    }
    clients.into_iter().try_for_each(|client| client.check(sim))
}

/// One whose requests should come back as they are.
pub struct Client {
    channel: Channel<Frame>,
    requests: Vec<Frame>,
    seen: Shared<Seen>,
}

impl Client {
    pub fn ask(
        sim: &Simulation,
        random: &mut Random,
        channel: Channel<Frame>,
        seen: Shared<Seen>,
    ) -> Result<Self> {
        let requests: Vec<_> = (0..random.below(24)).map(|_| some_bytes(random)).collect();
        for request in &requests {
            channel.write(request.clone()).map_err(|refused| refused.error)?;
            sim.advance(Duration::from_nanos(random.magnitude(16)));
        }
        channel.close_output();
        Ok(Self { channel, requests, seen })
    }

    pub fn check(self, sim: &Simulation) -> Result<()> {
        let outcome = sim.wait(self.channel.closed());
        let replies = &self.seen.lock().unwrap().messages;
        assert!(self.requests.starts_with(replies), "a reply is wrong, or out of order");
        let is_complete = replies.len() == self.requests.len();
        assert!(is_complete || sim.is_disrupted(), "a reply is missing");
        outcome
    }
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
