//! Work that a callback leaves for later: edits, errors, timers and owed replies.
//!
//! It is stored with its type erased, and the link of the pipeline that it is for restores that.

use std::any::Any;
use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{ChannelState, Hold};
use crate::error::Error;
use crate::event_loop::TimerId;
use crate::promise::Completion;

/// Names one stage or handler, and no other on its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub(crate) u64);

impl LinkId {
    /// Ids rise, so two of them delimit the links that were made in between.
    pub(crate) fn next() -> Self {
        thread_local! {
            static LAST: Cell<u64> = const { Cell::new(0) };
        }
        LAST.set(LAST.get() + 1);
        Self(LAST.get())
    }
}

/// A joint of a pipeline, by a link next to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Below(LinkId),
    Above(LinkId),
}

/// Takes effect as soon as the current callback has returned, before any further message.
pub(crate) enum Deferred {
    Edit {
        place: Place,
        edit: Box<dyn Any>,
        new_links: RangeInclusive<LinkId>,
        /// The channel must not go on without it.
        is_vital: bool,
    },
    Error(Error),
}

pub(super) enum Owed {
    /// `ready` is set by whichever thread completes what the reply waits for.
    Waiting { target: LinkId, call: Box<dyn Any>, ready: Arc<AtomicBool> },
    /// Only at the front. What its callback owes in turn goes directly behind it.
    Running { follow_ups: usize },
}

impl ChannelState {
    /// Cancels one of this channel's timers. Returns false if it was over already.
    pub fn cancel_timer(&mut self, timer: TimerId) -> bool {
        self.local.cancel_timer(timer)
    }

    /// Moves one of this channel's timers to `delay` from now. Returns false if it was over
    /// already.
    pub fn reset_timer(&mut self, timer: TimerId, delay: Duration) -> bool {
        self.local.reset_timer(timer, delay)
    }

    pub(crate) fn defer(&mut self, deferred: Deferred) {
        self.rare().deferred.push_back(deferred);
        self.hold(Hold::Deferred);
    }

    pub(crate) fn take_deferred(&mut self) -> Option<Deferred> {
        let deferred = self.rare.as_mut()?.deferred.pop_front();
        if deferred.is_none() {
            self.release(Hold::Deferred);
        }
        deferred
    }

    /// Delivers `Some(call)` to `target` after `delay`, unless the channel has closed by then.
    pub(crate) fn schedule<C: 'static>(
        &mut self,
        delay: Duration,
        target: LinkId,
        call: C,
    ) -> TimerId {
        let key = self.key;
        let timer = self.local.schedule(delay, move |local| {
            local.visit_timed(key, |channel| channel.receive(target.0, &mut Some(call)));
        });
        self.rare.get_or_insert_default().timers.add(&self.local, timer);
        timer
    }

    /// Delivers the call that `bind` makes of `completion`, once that is complete.
    pub(crate) fn schedule_after<T, C: 'static>(
        &mut self,
        completion: Completion<T>,
        target: LinkId,
        bind: impl FnOnce(Completion<T>) -> C,
    ) {
        // A timer is how the loop keeps a closure that is not `Send` and dies with its channel.
        let watcher = completion.watcher();
        let timer = self.schedule(Duration::MAX, target, bind(completion));
        watcher.signal(self.local.timer_trigger(timer));
    }

    /// Like `schedule_after`, but in turn with the other replies, and a close waits for it.
    pub(crate) fn owe<T, C: 'static>(
        &mut self,
        completion: Completion<T>,
        target: LinkId,
        bind: impl FnOnce(Completion<T>) -> C,
    ) {
        let ready = Arc::new(AtomicBool::new(false));
        let (flag, event_loop, key) = (Arc::clone(&ready), self.local.handle().clone(), self.key);
        completion.watcher().signal(move || {
            // The result itself passes through the completion's lock.
            flag.store(true, Relaxed);
            event_loop.notify(move |local| local.settle_later(key));
        });
        let owed = &mut self.rare().owed;
        let place = match owed.front_mut() {
            Some(Owed::Running { follow_ups }) => {
                *follow_ups += 1;
                *follow_ups
            }
            _ => owed.len(),
        };
        owed.insert(place, Owed::Waiting { target, call: Box::new(Some(bind(completion))), ready });
        if self.owed_replies() >= self.options.max_owed_replies {
            self.hold(Hold::OwedReplies);
        }
    }

    /// How many replies are [owed](crate::Context::reply_when).
    pub fn owed_replies(&self) -> usize {
        self.rare.as_ref().map_or(0, |rare| rare.owed.len())
    }

    /// The oldest owed reply, if it is ready. It counts as owed until `finish_reply`.
    pub(crate) fn take_ready_reply(&mut self) -> Option<(LinkId, Box<dyn Any>)> {
        let oldest = self.rare.as_mut()?.owed.front_mut()?;
        if !matches!(oldest, Owed::Waiting { ready, .. } if ready.load(Relaxed)) {
            return None;
        }
        match std::mem::replace(oldest, Owed::Running { follow_ups: 0 }) {
            Owed::Waiting { target, call, .. } => Some((target, call)),
            Owed::Running { .. } => None,
        }
    }

    /// Whether a reply that is written now overtakes none.
    pub(crate) fn is_turn_to_reply(&self) -> bool {
        let oldest = self.rare.as_ref().and_then(|rare| rare.owed.front());
        matches!(oldest, None | Some(Owed::Running { follow_ups: 0 }))
    }

    /// If a reply fails, the peer would take the next one for it.
    pub(super) fn forget_later_replies(&mut self) {
        if let Some(rare) = &mut self.rare
            && let Some(Owed::Running { follow_ups }) = rare.owed.front_mut()
        {
            *follow_ups = 0;
            rare.owed.truncate(1);
        }
    }

    pub(crate) fn finish_reply(&mut self) {
        self.rare().owed.pop_front();
        if self.owed_replies() < self.options.max_owed_replies {
            self.release(Hold::OwedReplies);
        }
    }
}
