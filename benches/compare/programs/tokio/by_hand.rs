//! tokio with no codec layer: the messages are parsed in place in the read buffer.

use std::os::fd::{AsRawFd, RawFd};

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use compare::{MAX_FRAME, whole_frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::broadcast;

use crate::BUFFER;

/// Returns whether the stream is still open.
async fn read_more(stream: &mut TcpStream, input: &mut BytesMut) -> Result<bool> {
    input.reserve(BUFFER);
    Ok(stream.read_buf(input).await? != 0)
}

pub async fn frames(mut stream: TcpStream) -> Result<()> {
    let (mut input, mut replies) = (BytesMut::new(), Vec::new());
    while read_more(&mut stream, &mut input).await? {
        let mut parsed = 0;
        while let Some(size) = whole_frame(&input[parsed..])? {
            let payload = &input[parsed + 4..parsed + size];
            replies.put_u32(payload.len() as u32);
            replies.put_slice(payload);
            parsed += size;
        }
        input.advance(parsed);
        stream.write_all(&replies).await?;
        replies.clear();
    }
    Ok(())
}

/// All the whole lines of one read travel as one message.
pub async fn chat(
    mut stream: TcpStream,
    room: broadcast::Sender<(RawFd, Bytes)>,
    mut inbox: broadcast::Receiver<(RawFd, Bytes)>,
) -> Result<()> {
    let (own, mut input) = (stream.as_raw_fd(), BytesMut::new());
    loop {
        tokio::select! {
            biased;
            message = inbox.recv() => match message? {
                (sender, _) if sender == own => {}
                (_, lines) => stream.write_all(&lines).await?,
            },
            open = read_more(&mut stream, &mut input) => {
                ensure!(open? && input.len() <= MAX_FRAME, "closed, or a line is too long");
                if let Some(last) = memchr::memrchr(b'\n', &input) {
                    room.send((own, input.split_to(last + 1).freeze()))?;
                }
            }
        }
    }
}
