//! Lets the kernel move a stream from one linked channel to the other.
//!
//! A loop has one pipe, which is empty between any two calls: what the other socket does not take
//! at once is copied out, and goes the ordinary way. So order, watermarks and closing need no more.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::{Channel, Connection};
use crate::buffer::{Frame, LARGEST_READ};
use crate::error::{Error, Result};
use crate::event_loop::LocalLoop;
use crate::state::{ChannelState, Splicing};
use crate::sys::splice::Pipe;

/// The pipe closes with the last channel that has used it.
fn pipe_of(local: &LocalLoop) -> Option<Rc<Pipe>> {
    let shared = local.get_or_init(RefCell::<Weak<Pipe>>::default);
    let pipe = shared.borrow().upgrade().or_else(|| Pipe::new(LARGEST_READ).ok().map(Rc::new))?;
    shared.replace(Rc::downgrade(&pipe));
    Some(pipe)
}

impl Connection {
    /// Returns how many bytes it has read, and those of them that are not yet sent. `None` leaves
    /// this read to the ordinary way.
    pub(super) fn splice(&mut self) -> Option<(usize, Frame)> {
        let pipe = self.pipe()?;
        let other = Channel::<()>::of(self.state.linked()?.clone());
        let mut outcome = Ok(None);
        other.try_directly(|other| {
            if other.takes_spliced_bytes() {
                outcome = pump(&pipe, &self.state, &mut other.state);
            }
        });
        outcome.map_err(|error| self.state.abort_with(error)).ok()?
    }

    fn pipe(&mut self) -> Option<Rc<Pipe>> {
        if matches!(self.state.splicing()?, Splicing::Allowed) {
            let pipe = self.pipeline.is_transparent().then(|| pipe_of(self.state.local_loop()));
            self.state.set_splicing(pipe.flatten().map(Splicing::Through));
        }
        match self.state.splicing()? {
            Splicing::Through(pipe) => Some(Rc::clone(pipe)),
            Splicing::Allowed => None,
        }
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
    let result = pipe.send(target, count);
    let sent = if let Ok(Some(sent)) = result { sent } else { 0 };
    let rest = pipe.take(count - sent).map_err(failed)?;
    to.note_sent_directly(result.map(|_| sent));
    Ok(Some((count, rest.into())))
}
