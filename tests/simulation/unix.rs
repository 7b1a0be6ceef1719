//! Descriptors over a Unix socket: each has to be there when its message is.

use std::fs::File;
use std::path::Path;

use eddyline::codec::LengthField;
use eddyline::testing::{Simulation, simulate};
use eddyline::{Bootstrap, Context, Frame, Handler, Parcel, Payload, Result, ServerBootstrap};

use crate::{SEEDS, Shared, dice, some_tuning};

/// A message's first byte says how many come with it.
struct Counter(Shared<usize>);

impl Handler for Counter {
    type In = Frame;
    type Out = Payload;

    fn read(&mut self, cx: &mut Context<'_, Self>, message: Frame) -> Result<()> {
        assert!(cx.peer_credentials().is_some());
        assert!((0..message[0]).all(|_| cx.take_descriptor().is_some()), "a descriptor is late");
        *self.0.lock().unwrap() += 1;
        Ok(())
    }
}

fn scenario(sim: &Simulation) -> Result<()> {
    let (mut random, path, received) = (dice(sim), Path::new("/nowhere/socket"), Shared::default());
    let counted = Shared::clone(&received);
    ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random).max_descriptors(3))
        .pipeline(move |p| p.codec(LengthField::u32_be()).handler(Counter(Shared::clone(&counted))))
        .bind(path)?;
    let build = |p: eddyline::PipelineBuilder| {
        p.codec(LengthField::u32_be()).handler(Counter(Shared::default()))
    };
    let channel = sim.wait(Bootstrap::new(sim.loops()).connect(path, build))?;
    let count = random.below(20);
    for _ in 0..count {
        let descriptors = random.below(2) as u8;
        let bytes = vec![descriptors; 1 + random.magnitude(14) as usize];
        let message = match descriptors {
            0 => bytes.into(),
            _ => Parcel::new(bytes, [File::open("/dev/null")?])?.into(),
        };
        channel.write(message).map_err(|refused| refused.error)?;
    }
    sim.wait(channel.close())?;
    assert!(*received.lock().unwrap() == count || sim.is_disrupted());
    Ok(())
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
