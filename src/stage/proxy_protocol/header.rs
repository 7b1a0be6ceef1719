//! The header's two formats.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memchr;

use crate::{Address, Frame};

const V1_SIGNATURE: &[u8] = b"PROXY ";
const V1_MAX_LEN: usize = 107;
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_FIXED_LEN: usize = 16;
pub(super) const MAX_LEN: usize = V2_FIXED_LEN + u16::MAX as usize;

/// A whole header and its length, or `None` until there is one.
type Parsed = Result<Option<(ProxyHeader, usize)>, &'static str>;

/// What a proxy has said about a connection. It is only as true as the peer is trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProxyHeader {
    ends: Option<(Address, Address)>,
    fields: Frame,
}

impl ProxyHeader {
    /// The client. `None` if the proxy does not say, or speaks for itself, as in a health check.
    pub fn source(&self) -> Option<&Address> {
        self.ends.as_ref().map(|(source, _)| source)
    }

    /// What the client connected to.
    pub fn destination(&self) -> Option<&Address> {
        self.ends.as_ref().map(|(_, destination)| destination)
    }

    /// Version 2's further fields, as type and value: 1 is ALPN, and 2 the host name.
    pub fn fields(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = &self.fields[..];
        std::iter::from_fn(move || take_field(&mut rest))
    }
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[kind, high, low], rest) = bytes.split_first_chunk()?;
    let (value, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
    *bytes = rest;
    Some((kind, value))
}

pub(super) fn parse(input: &[u8]) -> Parsed {
    let may_be = |signature: &[u8]| input.iter().zip(signature).all(|(got, wanted)| got == wanted);
    if may_be(V1_SIGNATURE) {
        parse_v1(&input[..input.len().min(V1_MAX_LEN)])
    } else if may_be(V2_SIGNATURE) {
        parse_v2(input)
    } else {
        Err("the connection does not start with a PROXY header")
    }
}

fn parse_v1(input: &[u8]) -> Parsed {
    let Some(end) = memchr(b'\n', input) else {
        let may_go_on = input.len() < V1_MAX_LEN;
        return if may_go_on { Ok(None) } else { Err("its PROXY line is over 107 bytes") };
    };
    let line = input[..end].strip_suffix(b"\r").ok_or("its PROXY line does not end in CRLF")?;
    let words: Vec<_> = line.split(|&byte| byte == b' ').skip(1).collect();
    let ends = match words[..] {
        [b"UNKNOWN", ..] => None,
        [family @ (b"TCP4" | b"TCP6"), source, destination, source_port, destination_port] => {
            let end = |ip, port| {
                let address =
                    v1_address(ip, port).filter(|end| end.is_ipv4() == (family == b"TCP4"));
                address.map(Address::Ip).ok_or("its PROXY line has a bad address or port")
            };
            Some((end(source, source_port)?, end(destination, destination_port)?))
        }
        _ => return Err("its PROXY line is not UNKNOWN, or TCP4 or TCP6 with four more words"),
    };
    Ok(Some((ProxyHeader { ends, fields: Frame::default() }, end + 1)))
}

fn v1_address(ip: &[u8], port: &[u8]) -> Option<SocketAddr> {
    // No sign and no leading zero, which some would read as octal.
    let port = matches!(port, b"0" | [b'1'..=b'9', ..]).then(|| str::from_utf8(port).ok())??;
    Some(SocketAddr::new(str::from_utf8(ip).ok()?.parse().ok()?, port.parse().ok()?))
}

fn parse_v2(input: &[u8]) -> Parsed {
    let Some((&[.., command, family, high, low], rest)) = input.split_first_chunk::<V2_FIXED_LEN>()
    else {
        return Ok(None);
    };
    let address_len = match (command, family >> 4, family & 0xf) {
        // LOCAL, and an unspecified protocol: whatever follows is to be skipped.
        (0x20, ..) | (0x21, 0, 0..=2) | (0x21, 1..=3, 0) => None,
        (0x21, 1, 1 | 2) => Some(12),
        (0x21, 2, 1 | 2) => Some(36),
        (0x21, 3, 1 | 2) => Some(216),
        (0x21, ..) => return Err("its PROXY header has an unknown family or transport"),
        _ => return Err("its PROXY header has an unknown version or command"),
    };
    let Some(body) = rest.get(..u16::from_be_bytes([high, low]).into()) else { return Ok(None) };
    let header = address_len.map(|len| v2_body(body, len)).transpose()?.unwrap_or_default();
    Ok(Some((header, V2_FIXED_LEN + body.len())))
}

fn v2_body(body: &[u8], address_len: usize) -> Result<ProxyHeader, &'static str> {
    let (addresses, fields) = body
        .split_at_checked(address_len)
        .ok_or("its PROXY header is too short for its addresses")?;
    let mut rest = fields;
    while take_field(&mut rest).is_some() {}
    if !rest.is_empty() {
        return Err("a field runs past the end of its PROXY header");
    }
    let ends = match address_len {
        12 => ip_ends::<4>(addresses),
        36 => ip_ends::<16>(addresses),
        _ => Some((unix_end(&addresses[..108]), unix_end(&addresses[108..]))),
    };
    Ok(ProxyHeader { ends, fields: Frame::copy_from_slice(fields) })
}

fn ip_ends<const N: usize>(bytes: &[u8]) -> Option<(Address, Address)>
where
    IpAddr: From<[u8; N]>,
{
    let (source, rest) = bytes.split_first_chunk()?;
    let (destination, ports) = rest.split_first_chunk()?;
    let end =
        |ip: &[u8; N], port: &[u8; 2]| SocketAddr::new((*ip).into(), u16::from_be_bytes(*port));
    Some((end(source, ports.first_chunk()?).into(), end(destination, ports.last_chunk()?).into()))
}

/// A `sun_path`, padded with NULs.
fn unix_end(name: &[u8]) -> Address {
    let len = name.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    match &name[..len] {
        [] => Address::Unnamed,
        [0, name @ ..] => Address::Abstract(name.into()),
        path => {
            let path = &path[..memchr(0, path).unwrap_or(len)];
            Address::Path(Path::new(OsStr::from_bytes(path)).into())
        }
    }
}
