//! What a `Relay` does beyond the example `proxy`.

use std::net::SocketAddr;

use eddyline::stage::Relay;
use eddyline::testing::TestLoop;
use eddyline::{Frame, Result};

use crate::support::*;

fn announcing_proxy(rig: &Rig, upstream: SocketAddr) -> SocketAddr {
    let announce = |outcome: Result<()>| if outcome.is_ok() { "ok " } else { "failed" };
    rig.serve::<Frame, _>(move |p, _| p.handler(Relay::to(upstream).announcing(announce)))
}

#[test]
fn the_announcement_comes_before_the_upstreams_first_byte() {
    let rig = Rig::new();
    let greeter = rig.serve::<Frame, _>(|p, probe| {
        p.handler(probe.on("active", |cx| cx.write("banner".into()).map(|()| cx.close())))
    });
    let proxy = announcing_proxy(&rig, greeter);
    (0..100).for_each(|_| assert_eq!(read_to_end(connect(proxy)), b"ok banner"));
}

#[test]
fn a_failure_that_is_announced_ends_cleanly() {
    let (rig, (_port, unreachable)) = (Rig::new(), closed_port());
    assert_eq!(read_to_end(connect(announcing_proxy(&rig, unreachable))), b"failed");
}

#[test]
fn a_relay_does_not_outlive_its_peer() {
    let test = TestLoop::new();
    let other = test.open(|p| p.handler::<Probe>(Log::default().probe()));
    let relayed = test.open(|p| p.handler(Relay::one_way(other.channel().clone())));
    other.half_close();
    assert!(relayed.output_ended());
}
