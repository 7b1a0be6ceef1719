//! A group over several loops, whose members all get its messages in one order.

use std::time::Duration;

use eddyline::codec::VarintLength;
use eddyline::testing::{Simulation, simulate};
use eddyline::{Bootstrap, ChannelGroup, Context, Frame, Handler, Result, ServerBootstrap};

use crate::requests::Recorder;
use crate::{SEEDS, Seen, Shared, dice, some_bytes, some_tuning};

const GOODBYE: &str = "that was all, so close everyone";

struct Member(ChannelGroup<Frame>);

impl Handler for Member {
    type In = Frame;
    type Out = Frame;

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.0.insert(cx.channel());
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, message: Frame) -> Result<()> {
        if message == GOODBYE {
            self.0.close();
        } else {
            self.0.write_from(cx, message);
        }
        Ok(())
    }
}

pub fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let group = match random.below(2) {
        0 => ChannelGroup::new(),
        _ => ChannelGroup::encoding_once(VarintLength::new()),
    };
    let room = group.clone();
    let server = ServerBootstrap::new(sim.loops())
        .child_options(some_tuning(&mut random))
        .pipeline(move |p| p.codec(VarintLength::new()).handler(Member(room.clone())))
        .bind("127.0.0.1:0")?;

    let seen: Vec<Shared<Seen>> = (0..2 + random.below(4)).map(|_| Shared::default()).collect();
    let join = |seen| {
        let recorder = Recorder(Shared::clone(seen));
        let bootstrap = Bootstrap::new(sim.loops());
        sim.wait(
            bootstrap
                .connect(server.local_addr(), |p| p.codec(VarintLength::new()).handler(recorder)),
        )
    };
    let members = seen.iter().map(join).collect::<Result<Vec<_>>>()?;
    sim.advance(Duration::from_secs(1));
    let all_joined = group.len() == members.len();
    assert!(all_joined || sim.is_disrupted());

    let messages: Vec<_> = (0..random.below(16)).map(|_| some_bytes(&mut random)).collect();
    for message in messages.iter().chain([&GOODBYE.into()]) {
        members[0].write(message.clone()).map_err(|refused| refused.error)?;
    }
    sim.advance(Duration::from_secs(60));
    assert_eq!(seen[0].lock().unwrap().messages.len(), 0, "the sender heard itself");
    for seen in seen[1..].iter().filter(|_| all_joined) {
        let seen = seen.lock().unwrap();
        assert!(messages.starts_with(&seen.messages), "a message is wrong, or out of order");
        let is_whole = seen.closed.is_some() && seen.messages.len() == messages.len();
        assert!(is_whole || sim.is_disrupted(), "the group's close overtook a message");
    }
    Ok(())
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
