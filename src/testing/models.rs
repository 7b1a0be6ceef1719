//! A whole channel under loom, against a handle on another thread.

use loom::thread;

use super::TestLoop;
use crate::sync::large_model;
use crate::{Context, Frame, Handler, Result};

struct Mute;

impl Handler for Mute {
    type In = Frame;
    type Out = Frame;

    fn read(&mut self, _: &mut Context<'_, Self>, _: Frame) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_write_that_races_a_close_is_sent_or_handed_back() {
    large_model(|| {
        let peer = TestLoop::new().open(|p| p.handler(Mute));
        let channel = peer.channel().clone();
        let writer = thread::spawn(move || channel.write("last words".into()).is_ok());
        peer.half_close();
        let expected = if writer.join().unwrap() { "last words" } else { "" };
        assert_eq!(peer.receive(), expected);
        peer.outcome().unwrap().unwrap();
    });
}

#[test]
fn a_write_that_races_a_reset_is_sent_reported_or_handed_back() {
    large_model(|| {
        let peer = TestLoop::new().open(|p| p.handler(Mute));
        let channel = peer.channel().clone();
        let writer = thread::spawn(move || {
            channel.write("last words".into()).ok().map(|()| channel.flush())
        });
        peer.reset();
        let flushed = writer.join().unwrap();
        let received = peer.receive();
        assert_eq!(flushed.is_some_and(|flushed| flushed.wait().is_ok()), received == "last words");
    });
}
