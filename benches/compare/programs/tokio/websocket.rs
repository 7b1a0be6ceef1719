//! A WebSocket echo on tokio-tungstenite.

use std::future::poll_fn;
use std::task::{Poll, ready};

use anyhow::Result;
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::accept_async_with_config;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// Queues the messages that are ready, and flushes once. `forward` would do the same, but on the
/// halves of a split stream, which take a lock for each message.
pub async fn echo(stream: TcpStream, buffer: usize) -> Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(buffer).write_buffer_size(buffer);
    let mut socket = accept_async_with_config(stream, Some(config)).await?;
    poll_fn(|cx| {
        loop {
            ready!(socket.poll_ready_unpin(cx))?;
            let Poll::Ready(next) = socket.poll_next_unpin(cx)? else {
                ready!(socket.poll_flush_unpin(cx))?;
                return Poll::Pending;
            };
            let Some(message) = next else { return Poll::Ready(Ok(())) };
            if message.is_binary() || message.is_text() {
                socket.start_send_unpin(message)?;
            }
        }
    })
    .await
}
