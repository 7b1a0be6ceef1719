//! A stream each way through a proxy, which lets no cut stream look complete.

use std::mem;

use eddyline::stage::Relay;
use eddyline::testing::{Simulation, simulate};
use eddyline::{Bootstrap, Channel, Context, Frame, Handler, Promise, Result, ServerBootstrap};

use crate::requests::Recorder;
use crate::{SEEDS, Seen, Shared, dice, some_bytes, some_tuning};

/// Hands its channel to the scenario, and leaves the rest to a recorder.
struct Upstream(Option<(Promise<Channel<Frame>>, Recorder)>);

impl Handler for Upstream {
    type In = Frame;
    type Out = Frame;

    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        let (accepted, recorder) = self.0.take().expect("the proxy connects once");
        accepted.complete(Ok(cx.channel()));
        cx.replace_handler(|p| p.handler(recorder));
        Ok(())
    }

    fn read(&mut self, _: &mut Context<'_, Self>, _: Frame) -> Result<()> {
        unreachable!("it has been replaced")
    }
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let [at_client, at_upstream]: [Shared<Seen>; 2] = Default::default();
    let (promise, accepted) = Promise::new();
    let first = Shared::new(Some((promise, Recorder(Shared::clone(&at_upstream)))).into());
    let upstream = ServerBootstrap::new(sim.loops())
        .pipeline(move |p| p.handler(Upstream(mem::take(&mut first.lock().unwrap()))))
        .bind("10.0.0.2:80")?;
    let proxy = ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random))
        .pipeline(|p| p.handler(Relay::to("10.0.0.2:80")))
        .bind("10.0.0.1:80")?;

    let recorder = Recorder(Shared::clone(&at_client));
    let client =
        sim.wait(Bootstrap::new(sim.loops()).connect(proxy.local_addr(), |p| p.handler(recorder)))?;
    let mut write_some = |channel: &Channel<Frame>| {
        let pieces = (0..random.below(40)).map(|_| some_bytes(&mut random));
        pieces.take_while(|piece| channel.write(piece.clone()).is_ok()).collect::<Vec<_>>().concat()
    };
    let request = write_some(&client);
    // Closing the listener drops the promise, if the proxy has not got through by then.
    client.closed().on_complete(move |_| _ = upstream.close());
    let upstream = sim.wait(accepted)?;
    let reply = write_some(&upstream);
    client.close_output();

    let outcomes = [&client, &upstream].map(|channel| sim.wait(channel.closed()));
    for (sent, seen) in [(request, at_upstream), (reply, at_client)] {
        let seen = seen.lock().unwrap();
        let received = seen.messages.concat();
        assert!(sent.starts_with(&received), "the proxy changed the stream");
        let is_whole = seen.input_closed && received.len() == sent.len();
        assert!(is_whole || sim.is_disrupted(), "the proxy lost the end of the stream");
        let got_false_fin = format!("{sim:?}").contains("HalfClose");
        assert!(is_whole || !seen.input_closed || got_false_fin, "a cut stream looks complete");
    }
    outcomes.into_iter().collect()
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
