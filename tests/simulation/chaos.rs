//! Handlers that make any call at any moment. Only the simulator's own checks can judge them.

use std::any::Any;
use std::fmt::Debug;
use std::time::Duration;

use eddyline::stage::Timeouts;
use eddyline::testing::{Simulation, simulate};
use eddyline::{
    Bootstrap, Channel, ChannelGroup, ChannelOptions, Closed, Completion, Context, Error,
    ErrorKind, FileRegion, FlushMode, Frame, Handler, Payload, ReadMode, Result, ServerBootstrap,
};

use crate::random::Random;
use crate::{SEEDS, Shared, dice, some_bytes, some_tuning};

const ADDRESS: &str = "127.0.0.1:7000";

/// What all the handlers of a run share.
struct Stage {
    random: Random,
    /// Every deed uses one, so that a run comes to an end.
    fuel: usize,
    channels: Vec<Channel<Payload>>,
    group: ChannelGroup<Payload>,
    completions: Vec<Completion<()>>,
    living_handlers: usize,
    diary: Vec<String>,
}

struct Chaos {
    stage: Shared<Stage>,
    is_inactive: bool,
}

fn some_payload(random: &mut Random) -> Payload {
    match random.below(8) {
        0 => FileRegion::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock")).unwrap().into(),
        1 => (0..4).map(|_| some_bytes(random)).collect(),
        _ => some_bytes(random).into(),
    }
}

fn some_options(random: &mut Random) -> ChannelOptions {
    let options = match random.below(2) {
        0 => some_tuning(random),
        _ => ChannelOptions::new().watermarks(100, 1000).max_pending(40_000),
    };
    options
        .flush_mode(*random.pick(&[FlushMode::Automatic, FlushMode::Automatic, FlushMode::Manual]))
        .read_mode(*random.pick(&[ReadMode::Automatic, ReadMode::Automatic, ReadMode::OnDemand]))
        .back_pressure(random.below(2) == 0)
}

impl Chaos {
    fn new(stage: &Shared<Stage>) -> Self {
        Self { stage: Shared::clone(stage), is_inactive: false }
    }

    /// No lock is held during a deed, which may run listeners.
    fn act(&mut self, cx: &mut Context<'_, Self>, event: impl Debug) -> Result<()> {
        assert!(!self.is_inactive, "{event:?} came after `inactive`");
        let mut stage = self.stage.lock().unwrap();
        stage.diary.push(format!("{} {event:?}", cx.id()));
        let deeds = stage.random.below(4).min(stage.fuel);
        stage.fuel -= deeds;
        let mut random = Random::new(stage.random.bits());
        let (other, group) = (random.pick(&stage.channels).clone(), stage.group.clone());
        drop(stage);
        for _ in 0..deeds {
            match random.below(12) {
                0 => self.end(cx, &other, &mut random),
                1..=3 => self.reach_out(cx, &other, &group, &mut random),
                _ => self.carry_on(cx, &mut random)?,
            }
        }
        Ok(())
    }

    fn carry_on(&mut self, cx: &mut Context<'_, Self>, random: &mut Random) -> Result<()> {
        let delay = Duration::from_nanos(random.magnitude(36));
        match random.below(15) {
            0 => cx.flush()?,
            1 => self.expect(cx.flushed()),
            2 => cx.pause_reading(),
            3 | 4 => cx.resume_reading(),
            5 => _ = cx.schedule(delay, |this, cx| this.act(cx, "timer")),
            6 => cx.offload(|| (), |this, cx, ()| this.act(cx, "offloaded"))?,
            7 => {
                let (token, reply) = (cx.reply_later(), some_payload(random));
                cx.local_loop().schedule(delay, |_| token.complete(Ok(reply)));
            }
            8 => cx.set_back_pressure(random.below(2) == 0),
            9 => (0..32).try_for_each(|_| cx.write(some_payload(random)))?,
            _ => cx.write(some_payload(random))?,
        }
        Ok(())
    }

    fn reach_out(
        &mut self,
        cx: &mut Context<'_, Self>,
        other: &Channel<Payload>,
        group: &ChannelGroup<Payload>,
        random: &mut Random,
    ) {
        match random.below(13) {
            0 => self.expect(other.flush()),
            1 => self.expect(other.writable()),
            2 => other.pause_reading(),
            3 => other.resume_reading(),
            4 => other.fire_user_event(()),
            5 => self.expect(other.call(|this: &mut Self, cx| this.act(cx, "call"))),
            6 => other.link(&cx.channel()),
            7 => _ = group.insert(other.clone()),
            8 => group.write_from(cx, some_payload(random)),
            9 => _ = cx.connect(ADDRESS, |p| p.handler(Self::new(&self.stage))),
            _ => _ = other.write(some_payload(random)),
        }
    }

    fn end(&mut self, cx: &mut Context<'_, Self>, other: &Channel<Payload>, random: &mut Random) {
        match random.below(24) {
            0 => cx.close(),
            1 => cx.close_output(),
            2 => cx.close_and_reset(),
            3 => cx.abort(),
            4 => cx.close_with(Error::other("on purpose")),
            5 => self.expect(other.close()),
            6 => other.close_output(),
            7 => other.close_and_reset(),
            8 => other.abort(),
            _ => {}
        }
    }

    fn expect(&self, completion: Completion<()>) {
        self.stage.lock().unwrap().completions.push(completion);
    }
}

impl Handler for Chaos {
    type In = Frame;
    type Out = Payload;

    fn registered(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        let mut stage = self.stage.lock().unwrap();
        stage.living_handlers += 1;
        stage.channels.push(cx.channel());
        drop(stage);
        self.act(cx, "registered")
    }

    fn active(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.act(cx, "active")
    }

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        self.act(cx, bytes.len())
    }

    fn writability_changed(&mut self, cx: &mut Context<'_, Self>, writable: bool) -> Result<()> {
        self.act(cx, writable)
    }

    fn user_event(&mut self, cx: &mut Context<'_, Self>, _: Box<dyn Any>) -> Result<()> {
        self.act(cx, "event")
    }

    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.act(cx, "input closed")
    }

    fn inactive(&mut self, cx: &mut Context<'_, Self>, closed: &Closed) {
        _ = self.act(cx, closed);
        self.is_inactive = true;
        self.stage.lock().unwrap().living_handlers -= 1;
    }
}

/// Returns every callback that was made, in order.
pub fn scenario(sim: &Simulation) -> Result<Vec<String>> {
    let mut random = dice(sim);
    let (channels, group, completions, living_handlers, diary) = Default::default();
    let fuel = random.below(200);
    let stage =
        Stage { random: dice(sim), fuel, channels, group, completions, living_handlers, diary };
    let stage = Shared::new(stage.into());

    let (for_server, idle) = (Shared::clone(&stage), Duration::from_secs(1 + random.magnitude(8)));
    let timeouts = move || Timeouts::new().all_idle(idle).delivery_timeout(idle * 2);
    ServerBootstrap::new(sim.loops())
        .child_options(some_options(&mut random))
        .max_connections(1 + random.below(8))
        .pipeline(move |p| p.stage(timeouts()).handler(Chaos::new(&for_server)))
        .bind(ADDRESS)?;
    for _ in 0..=random.below(3) {
        let (bootstrap, handler) = (Bootstrap::new(sim.loops()), Chaos::new(&stage));
        bootstrap.options(some_options(&mut random)).connect(ADDRESS, |p| p.handler(handler));
    }
    sim.advance(Duration::from_nanos(random.magnitude(38)));
    let timeout = *random.pick(&[Duration::ZERO, Duration::from_secs(1), Duration::MAX]);
    sim.wait(sim.loops().shutdown_gracefully(Duration::ZERO, timeout))?;

    let mut stage = stage.lock().unwrap();
    assert_eq!(stage.living_handlers, 0);
    for completion in stage.completions.drain(..) {
        assert!(completion.is_complete(), "a completion never came");
        let is_abandoned = |error: Error| matches!(error.kind(), ErrorKind::Abandoned);
        assert!(!completion.wait().is_err_and(is_abandoned), "a promise was dropped");
    }
    Ok(std::mem::take(&mut stage.diary))
}

#[test]
fn survives() {
    simulate(SEEDS, |sim| scenario(sim).map(drop));
}
