//! `proxy ADDR UPSTREAM`: relays each connection both ways, half-closes included.

use eddyline::stage::Relay;
use eddyline::{Error, EventLoopGroup, Result, ServerBootstrap, Target};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (address, upstream) = arguments
        .next()
        .zip(arguments.next())
        .ok_or_else(|| Error::other("usage: proxy ADDR UPSTREAM"))?;
    let upstream: Target = upstream.parse()?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(move |p| p.handler(Relay::to(upstream.clone())))
        .bind(address)?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
