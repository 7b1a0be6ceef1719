//! `ProxyProtocol` on any split of any input, and on headers that are made to be valid.

#![no_main]

use std::net::{IpAddr, SocketAddr};

use eddyline::stage::{ProxyHeader, ProxyProtocol};
use eddyline::testing::TestLoop;
use eddyline::{Address, Context, Frame, Handler, Result};
use libfuzzer_sys::fuzz_target;

const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

struct Echo;

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
        cx.write(bytes)
    }
}

/// The header, and the input behind it.
fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> (Option<ProxyHeader>, Frame) {
    let peer = TestLoop::new().open(|p| p.stage(ProxyProtocol::new()).handler(Echo));
    reads.into_iter().for_each(|bytes| peer.send(bytes));
    peer.half_close();
    let (header, outcome) = (peer.channel().attribute(), peer.outcome().expect("it has closed"));
    assert_eq!(header.is_some(), outcome.is_ok());
    (header, peer.receive())
}

fn check_valid(ips: [IpAddr; 2], ports: [u16; 2], fields: &[(u8, &[u8])], rest: &[u8]) {
    let octets = |ip| match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let mut body = [ips.map(octets).concat(), ports.map(u16::to_be_bytes).concat()].concat();
    for (kind, value) in fields {
        body.extend([&[*kind][..], &(value.len() as u16).to_be_bytes(), value].concat());
    }
    let Ok(len) = u16::try_from(body.len()) else { return };
    let (family, name) = if ips[0].is_ipv4() { (0x11, "TCP4") } else { (0x21, "TCP6") };
    let v2 = [V2, &[0x21, family], &len.to_be_bytes(), &body].concat();
    let v1 = format!("PROXY {name} {} {} {} {}\r\n", ips[0], ips[1], ports[0], ports[1]);
    let ends = [0, 1].map(|end| Address::from(SocketAddr::new(ips[end], ports[end])));
    for (bytes, fields) in [(v1.as_bytes(), &[][..]), (&v2, fields)] {
        let (header, passed) = decode([&[bytes, rest].concat()[..]]);
        let header = header.expect("it is valid");
        assert_eq!([header.source(), header.destination()], ends.each_ref().map(Some));
        assert!(header.fields().eq(fields.iter().copied()) && passed == rest);
    }
}

type Case<'a> = ([IpAddr; 2], [u16; 2], Vec<(u8, &'a [u8])>, u8, Vec<&'a [u8]>);

fuzz_target!(|case: Case<'_>| {
    let (ips, ports, fields, start, mut reads) = case;
    if ips[0].is_ipv4() == ips[1].is_ipv4() {
        check_valid(ips, ports, &fields, reads.first().unwrap_or(&V2));
    }
    let starts = [&b""[..], V2, b"PROXY ", b"PROXY TCP4 1.2.3.4 ", b"PROXY TCP6 ::1 ::2 "];
    reads.insert(0, starts[usize::from(start) % starts.len()]);
    let whole = reads.concat();
    let decoded = decode(reads);
    assert!(whole.ends_with(&decoded.1));
    assert_eq!(decoded, decode([&whole[..]]));
});
