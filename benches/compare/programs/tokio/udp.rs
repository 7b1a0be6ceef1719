//! Echoes on tokio's `UdpSocket`, which makes a system call for each datagram.

use std::io::ErrorKind::WouldBlock;
use std::net::SocketAddr;

use anyhow::Result;
use compare::{announce, argument};
use tokio::net::UdpSocket;

/// Holds any datagram.
const BUFFER: usize = 64 << 10;

pub fn serve<F>(echo: impl FnOnce(UdpSocket) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let runtime = crate::runtime()?;
    let socket = runtime.block_on(UdpSocket::bind(argument::<SocketAddr>(2)?))?;
    announce(socket.local_addr()?);
    runtime.block_on(runtime.spawn(echo(socket)))?
}

pub async fn echo(socket: UdpSocket) -> Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let (len, peer) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..len], peer).await?;
    }
}

/// Awaits only after a call would have blocked, and so never yields in the middle of a burst.
pub async fn echo_by_trying(socket: UdpSocket) -> Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let (len, peer) = match socket.try_recv_from(&mut buffer) {
            Err(error) if error.kind() == WouldBlock => socket.recv_from(&mut buffer).await?,
            received => received?,
        };
        match socket.try_send_to(&buffer[..len], peer) {
            Err(error) if error.kind() == WouldBlock => {
                socket.send_to(&buffer[..len], peer).await?
            }
            sent => sent?,
        };
    }
}
