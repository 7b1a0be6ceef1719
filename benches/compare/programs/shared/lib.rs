//! What the driver and the programs that it measures agree on.
//!
//! A program is started as `BINARY PROGRAM ARGUMENT...`, and prints one line when it is ready.

pub mod in_process;
pub mod turns;

use std::net::{SocketAddr, TcpListener};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BufMut;
use nix::sys::socket::{self, Backlog, sockopt};

/// The longest frame or line that a peer accepts: eddyline's default for frames.
pub const MAX_FRAME: usize = 16 << 20;
/// What ends a frame of the `delimited` program.
pub const DELIMITER: &[u8] = b"\r\n\r\n";
/// The length of a frame of the `fixed` program.
pub const FIXED_LEN: usize = 32;
/// How many connections the `client` program keeps open.
pub const CLIENT_CONNECTIONS: usize = 64;
/// How long the `timeouts` program lets a connection stay silent.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Where the `http` program answers with [`PLAINTEXT`].
pub const PLAINTEXT_PATH: &str = "/plaintext";
/// The body of that answer.
pub const PLAINTEXT: &[u8] = b"Hello, World!";

/// Parses the command-line argument at `position`.
pub fn argument<T: FromStr>(position: usize) -> Result<T> {
    let parsed = std::env::args().nth(position).and_then(|text| text.parse().ok());
    parsed.with_context(|| format!("argument {position} is missing or malformed"))
}

/// Which of a peer's configurations the driver has asked for.
pub fn tuning() -> String {
    std::env::var("TUNING").unwrap_or_default()
}

/// Binds `address` and announces it.
pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // Accepted sockets inherit the option, which saves a call for each.
    socket::setsockopt(&listener, sockopt::TcpNoDelay, &true)?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    announce(listener.local_addr()?);
    Ok(listener)
}

/// Tells the driver where to find this program, as the library's examples do.
pub fn announce(address: SocketAddr) {
    println!("listening on {address}");
}

/// The size, header included, of the length-prefixed frame that starts `input`, if it is all there.
#[inline]
pub fn whole_frame(input: &[u8]) -> Result<Option<usize>> {
    let Some((header, rest)) = input.split_first_chunk() else { return Ok(None) };
    let len = u32::from_be_bytes(*header) as usize;
    ensure!(len <= MAX_FRAME, "a frame is too long");
    Ok((len <= rest.len()).then_some(header.len() + len))
}

/// Writes `value` seven bits at a time, the lowest first.
#[inline]
pub fn put_varint(output: &mut impl BufMut, mut value: usize) {
    while value >= 0x80 {
        output.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    output.put_u8(value as u8);
}
