//! `tls_echo ADDR CERT_PEM KEY_PEM`: returns every byte, over TLS.

use eddyline::tls::Acceptor;
use eddyline::{Context, Error, EventLoopGroup, Frame, Handler, Result, ServerBootstrap};

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        cx.write(bytes)
    }
}

fn main() -> Result<()> {
    let [address, certificate, key] = &Vec::from_iter(std::env::args_os().skip(1))[..] else {
        return Err(Error::other("usage: tls_echo ADDR CERT_PEM KEY_PEM"));
    };
    let tls = Acceptor::from_pem(certificate, key)?;
    let server = ServerBootstrap::new(EventLoopGroup::new()?)
        .pipeline(move |p| p.stage(tls.stage()).handler(Echo))
        .bind(&*address.to_string_lossy())?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
