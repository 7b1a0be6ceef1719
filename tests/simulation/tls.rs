//! The pipelined requests again, through TLS.

use eddyline::codec::LengthField;
use eddyline::testing::{Simulation, simulate};
use eddyline::tls::{Acceptor, Connector};
use eddyline::{Bootstrap, Result, ServerBootstrap};

use crate::random::Random;
use crate::requests::{Client, Recorder, Server};
use crate::{SEEDS, Shared, dice, some_tuning};

fn certificate(name: &str) -> String {
    format!("{}/tests/certificates/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let seed = random.bits();
    let tls = Acceptor::from_pem(certificate("server.pem"), certificate("server.key")).unwrap();
    let server = ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random))
        .pipeline(move |p| {
            p.stage(tls.stage()).codec(LengthField::u32_be()).handler(Server(Random::new(seed)))
        })
        .bind("127.0.0.1:0")?;

    let tls = Connector::trusting(certificate("authority.pem")).unwrap().stage("localhost");
    let seen = Shared::default();
    let recorder = Recorder(Shared::clone(&seen));
    let bootstrap = Bootstrap::new(sim.loops()).options(some_tuning(&mut random));
    let channel = sim.wait(bootstrap.connect(server.local_addr(), |p| {
        p.stage(tls).codec(LengthField::u32_be()).handler(recorder)
    }))?;
    Client::ask(sim, &mut random, channel, seen)?.check(sim)
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
