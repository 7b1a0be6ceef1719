//! The pipelined requests again, as WebSocket messages behind an upgrade.

use eddyline::http::{Inbound, Method, Outbound, Request, Response, ServerCodec};
use eddyline::testing::{Simulation, simulate};
use eddyline::websocket::{self, Message, WebSocket};
use eddyline::{
    Bootstrap, Context, Frame, Handler, Result, ServerBootstrap, Stage, StageContext, StageKey,
    WriteContext,
};

use crate::random::Random;
use crate::requests::{Client, Recorder, Server};
use crate::{SEEDS, Shared, dice, some_tuning};

/// Puts a ping before each message, and passes up only data.
struct Binary;

impl Stage for Binary {
    type ReadIn = Message;
    type ReadOut = Frame;
    type WriteIn = Frame;
    type WriteOut = Message;

    fn read(&mut self, cx: &mut impl StageContext<Self>, message: Message) -> Result<()> {
        if let Message::Binary(bytes) = message {
            cx.fire_read(self, bytes);
        }
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, bytes: Frame) -> Result<()> {
        cx.write(Message::Ping("ping".into())).and(cx.write(bytes.into()))
    }
}

struct Upgrade(StageKey<ServerCodec>, u64);

impl Handler for Upgrade {
    type In = Inbound<Request>;
    type Out = Outbound<Response>;

    fn read(&mut self, cx: &mut Context<'_, Self>, part: Inbound<Request>) -> Result<()> {
        let Inbound::Head(request) = part else { panic!("the edit comes first") };
        let server = Server(Random::new(self.1));
        cx.replace_from(self.0, |p| p.stage(WebSocket::server()).stage(Binary).handler(server));
        cx.write(websocket::accept(&request).unwrap().into())
    }
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let seed = random.bits();
    let server = ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random))
        .pipeline(move |p| {
            let p = p.stage(ServerCodec::new());
            let upgrade = Upgrade(p.key(), seed);
            p.handler(upgrade)
        })
        .bind("127.0.0.1:0")?;

    let (seen, request) = (Shared::default(), Request::new(Method::GET, "a", "/")?);
    let recorder = Recorder(Shared::clone(&seen));
    let bootstrap = Bootstrap::new(sim.loops()).options(some_tuning(&mut random));
    let channel = sim.wait(bootstrap.connect(server.local_addr(), |p| {
        p.stage(WebSocket::client(request)).stage(Binary).handler(recorder)
    }))?;
    Client::ask(sim, &mut random, channel, seen)?.check(sim)
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
