//! Echoes each frame by the route that its first byte names.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use eddyline::codec::LengthField;
use eddyline::stage::Timeouts;
use eddyline::{
    Channel, ChannelOptions, Context, EventLoopGroup, Frame, Handler, Result, ServerBootstrap,
};

pub const ROUTES: [u8; 3] = [DIRECT, OFFLOADED, FROM_A_THREAD];
const DIRECT: u8 = 0;
const OFFLOADED: u8 = 1;
const FROM_A_THREAD: u8 = 2;

/// A frame to write, or `None` to close after those before it.
type Errand = (Channel<Frame>, Option<Frame>);

struct Echo(Sender<Errand>);

impl Handler for Echo {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, cx: &mut Context<'_, Self>, frame: Frame) -> Result<()> {
        match frame[0] {
            DIRECT => cx.write(frame)?,
            OFFLOADED => cx.offload(|| frame, |_, cx, frame| cx.write(frame))?,
            _ => self.0.send((cx.channel(), Some(frame))).unwrap(),
        }
        Ok(())
    }

    fn input_closed(&mut self, cx: &mut Context<'_, Self>) -> Result<()> {
        self.0.send((cx.channel(), None)).unwrap();
        Ok(())
    }
}

pub fn serve() -> Result<()> {
    let (errands, inbox) = mpsc::channel::<Errand>();
    thread::spawn(|| {
        for (channel, frame) in inbox {
            match frame {
                // A peer that has reset wants no reply, and any other would miss this one.
                Some(frame) => _ = channel.write(frame),
                None => _ = channel.close(),
            }
        }
    });
    let timeouts = || Timeouts::new().all_idle(Duration::from_secs(5));
    let server = ServerBootstrap::new(EventLoopGroup::builder().loops(2).build()?)
        // Small, so that a slow reader's backlog is held by the library and not by the kernel.
        .child_options(ChannelOptions::new().send_buffer(8192))
        .pipeline(move |p| {
            p.stage(timeouts()).codec(LengthField::u32_be()).handler(Echo(errands.clone()))
        })
        .bind("127.0.0.1:0")?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}
