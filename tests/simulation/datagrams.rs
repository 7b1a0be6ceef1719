//! Clients that ask a UDP server, directly or by multicast, until a signal stops them all.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use eddyline::testing::{Simulation, simulate};
use eddyline::udp::{Bootstrap, Context, Datagram, Handler, Interface};
use eddyline::{Closed, Frame, Result, Signal};

use crate::random::Random;
use crate::{SEEDS, Seen, Shared, dice, some_bytes};

const GROUP: Ipv4Addr = Ipv4Addr::new(239, 0, 0, 1);
const PORT: u16 = 7000;
const LONGEST: usize = 4000;

struct Echo(Random);

impl Handler for Echo {
    fn receive(&mut self, cx: &mut Context<'_, Self>, datagram: Datagram) -> Result<()> {
        if self.0.below(4) == 0 {
            cx.pause_reading();
            cx.schedule(Duration::from_nanos(self.0.magnitude(20)), |_, cx| {
                cx.resume_reading();
                Ok(())
            });
        }
        cx.send(datagram).inspect_err(|error| panic!("back-pressure has left no room: {error}"))
    }
}

struct Recorder(Shared<Seen>);

impl Handler for Recorder {
    fn receive(&mut self, _: &mut Context<'_, Self>, datagram: Datagram) -> Result<()> {
        self.0.lock().unwrap().messages.push(datagram.bytes);
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<'_, Self>, closed: &Closed) {
        assert!(self.0.lock().unwrap().closed.replace(closed.clone()).is_none());
    }
}

/// Returns the requests, and what becomes of them.
fn ask(sim: &Simulation, random: &mut Random) -> Result<(Vec<Frame>, Shared<Seen>)> {
    let peer = SocketAddr::from((*random.pick(&[Ipv4Addr::LOCALHOST, GROUP]), PORT));
    let bootstrap = Bootstrap::new(sim.loops()).max_pending(*random.pick(&[2 * LONGEST, 1 << 20]));
    let connects = peer.ip() != GROUP && random.below(2) == 0;
    let bootstrap = if connects { bootstrap.connect(peer) } else { bootstrap };
    let seen = Shared::default();
    let recorder = Recorder(Shared::clone(&seen));
    let socket = bootstrap.bind("0.0.0.0:0", || recorder)?;
    let mut requests = Vec::new();
    for _ in 0..random.below(100) {
        let mut bytes = some_bytes(random);
        bytes.truncate(LONGEST);
        if !socket.is_writable() {
            sim.wait(socket.writable())?;
        }
        socket.send(Datagram { bytes: bytes.clone(), peer }).map_err(|refused| refused.error)?;
        requests.push(bytes);
    }
    Ok((requests, seen))
}

fn scenario(sim: &Simulation) -> Result<()> {
    let mut random = dice(sim);
    let echo = Echo(dice(sim));
    sim.loops().shutdown_on_signal(Duration::from_secs(60))?;
    Bootstrap::new(sim.loops())
        .join(GROUP, Interface::Any)
        .max_pending(*random.pick(&[2 * LONGEST, 1 << 20]))
        .bind(("::", PORT), || echo)?;
    let clients = (0..=random.below(3)).map(|_| ask(sim, &mut random));
    let clients = clients.collect::<Result<Vec<_>>>()?;
    sim.advance(Duration::from_secs(1));
    sim.raise(Signal::Terminate);
    sim.wait(sim.loops().terminated())?;

    for (mut requests, seen) in clients {
        let Seen { messages: replies, closed, .. } = &mut *seen.lock().unwrap();
        requests.sort_by(|one, other| one[..].cmp(other));
        replies.sort_by(|one, other| one[..].cmp(other));
        assert!(replies.iter().all(|reply| requests.contains(reply)), "a reply is wrong");
        assert!(*replies == requests || sim.is_disrupted(), "a reply is missing, or came twice");
        closed.as_ref().expect("every channel ends").to_result()?;
    }
    Ok(())
}

#[test]
fn survives() {
    simulate(SEEDS, scenario);
}
