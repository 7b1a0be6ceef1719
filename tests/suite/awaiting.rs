//! Async callers, on a runtime that the library knows nothing of.

use eddyline::{Bootstrap, ChannelOptions, Frame, Promise, ServerBootstrap};

use crate::support::*;

fn block_on(future: impl Future<Output = eddyline::Result<()>> + Send) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future).unwrap();
}

#[test]
fn a_bind_a_connect_room_a_reply_and_a_close_can_be_awaited() {
    let rig = Rig::new();
    let echoing = || {
        ServerBootstrap::new(&rig.group)
            .pipeline(|p| p.handler::<Probe>(echo(Log::default().probe())))
    };
    block_on(async {
        let server = echoing().bind_async("localhost:0").await?;
        assert_fails(echoing().bind_async(server.local_addr()).await, "in use");

        let (promise, echoed) = Promise::new();
        let client = Bootstrap::new(&rig.group).options(ChannelOptions::new().max_pending(MIB));
        let connecting = client.connect(server.local_addr(), |p| {
            let (mut promise, mut left) = (Some(promise), 32 * MIB);
            p.handler::<Probe>(Log::default().probe().on_read(move |_, bytes: Frame| {
                left -= bytes.len();
                Ok(promise
                    .take_if(|_| left == 0)
                    .into_iter()
                    .for_each(|promise| promise.complete(Ok(()))))
            }))
        });
        let (channel, piece) = (connecting.await?, Frame::from(pattern(MIB / 4)));
        // Far more than the cap, which only a writer that waits for room stays under.
        for _ in 0..128 {
            channel.write_async(piece.clone()).await.unwrap();
        }
        echoed.await?;
        channel.close().await?;
        assert_eq!(channel.write_async("late".into()).await.unwrap_err().message, "late");
        server.close().await
    });
}
