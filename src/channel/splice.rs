//! Lets the kernel move a stream from one channel to another.
//!
//! A loop has one pipe, which is empty between any two calls: what the other socket does not take
//! at once is copied out, and goes the ordinary way. So order, watermarks and closing need no more.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::{Channel, Connection};
use crate::buffer::{Frame, LARGEST_READ};
use crate::error::{Error, Result};
use crate::event_loop::LocalLoop;
use crate::pipeline::{Context, Handler};
use crate::state::{ChannelState, Shared, Splicing};
use crate::sys::splice::Pipe;

/// The pipe closes with the last channel that has used it.
fn pipe_of(local: &LocalLoop) -> Option<Rc<Pipe>> {
    let shared = local.get_or_init(RefCell::<Weak<Pipe>>::default);
    let pipe = shared.borrow().upgrade().or_else(|| Pipe::new(LARGEST_READ).ok().map(Rc::new))?;
    shared.replace(Rc::downgrade(&pipe));
    Some(pipe)
}

impl<H: Handler<In = Frame>> Context<'_, H> {
    /// Promises that this handler writes all that it reads to `other`, unchanged. An edit takes the
    /// promise back.
    ///
    /// On Linux the kernel may then move the bytes itself, and the handler gets an empty message in
    /// their place. It does if both channels are on one loop and all their stages are
    /// [transparent](crate::Stage::IS_TRANSPARENT).
    pub fn splice_to(&mut self, other: &Channel<Frame>) {
        self.set_splicing(Some(Splicing { target: Arc::clone(&other.shared), pipe: None }));
    }
}

impl Connection {
    /// Returns how many bytes it has read, and those of them that are not yet sent. `None` leaves
    /// this read to the ordinary way.
    pub(super) fn splice(&mut self) -> Option<(usize, Frame)> {
        let Splicing { target, pipe } = self.state.splicing()?.clone();
        let pipe = pipe.or_else(|| self.start_splicing(&target))?;
        let mut outcome = Ok(None);
        Channel::<()>::of(target).try_directly(|other| {
            if other.takes_spliced_bytes() {
                outcome = pump(&pipe, &self.state, &mut other.state);
            }
        });
        outcome.map_err(|error| self.state.abort_with(error)).ok()?
    }

    /// If it cannot, it does not try again.
    fn start_splicing(&mut self, target: &Arc<Shared>) -> Option<Rc<Pipe>> {
        let is_possible = self.pipeline.is_transparent() && target.event_loop.in_event_loop();
        let pipe = is_possible.then(|| pipe_of(self.state.local_loop())).flatten();
        let splicing = Splicing { target: Arc::clone(target), pipe: pipe.clone() };
        self.state.set_splicing(pipe.is_some().then_some(splicing));
        pipe
    }

    fn takes_spliced_bytes(&self) -> bool {
        self.has_caught_up()
            && self.state.could_send_at_once()
            && self.pipeline.is_transparent()
            && self.pipeline.top_type() == TypeId::of::<Frame>()
    }
}

fn pump(pipe: &Pipe, from: &ChannelState, to: &mut ChannelState) -> Result<Option<(usize, Frame)>> {
    let Some((source, target)) = from.socket().zip(to.socket()) else { return Ok(None) };
    let failed = |error| Error::io("read", error);
    let Some(count @ 1..) = pipe.fill(source, LARGEST_READ).map_err(failed)? else {
        return Ok(None);
    };
    from.local_loop().counters().bytes_read.add(count as u64);
    let result = pipe.send(target, count);
    let sent = if let Ok(Some(sent)) = result { sent } else { 0 };
    let rest = pipe.take(count - sent).map_err(failed)?;
    to.note_sent_directly(result.map(|_| sent));
    Ok(Some((count, rest.into())))
}
