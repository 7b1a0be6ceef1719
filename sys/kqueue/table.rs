//! What is wanted of each descriptor, and the fewest changes that bring the kernel there.

use nix::errno::Errno;

use super::kevent::{Filter, Kevent};
use crate::sys::{Event, Interest};

/// Indexed by descriptor.
#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    changed: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    token: u64,
    wanted: Interest,
    /// The filters that the kernel has for certain.
    applied: Interest,
    /// Those that it may have. It drops them by itself if the descriptor is closed, which any
    /// descriptor may be once nothing is wanted of it.
    maybe_applied: Interest,
    is_changed: bool,
    /// Where its event is in the current wait's list, if the event there has its token.
    position: u32,
}

fn direction(filter: Filter) -> Interest {
    Interest::new(filter == Filter::Read, filter == Filter::Write)
}

impl Table {
    pub(super) fn want(&mut self, ident: usize, token: u64, interest: Interest) {
        if ident >= self.entries.len() {
            self.entries.resize(ident + 1, Entry::default());
        }
        let entry = &mut self.entries[ident];
        (entry.token, entry.wanted) = (token, interest);
        if interest == Interest::NONE {
            entry.applied = Interest::NONE;
        }
        if !std::mem::replace(&mut entry.is_changed, true) {
            self.changed.push(ident);
        }
    }

    /// Appends the changes that are due, and counts them as applied.
    pub(super) fn take_changes(&mut self, changes: &mut Vec<Kevent>) {
        for ident in self.changed.drain(..) {
            let entry = &mut self.entries[ident];
            for filter in [Filter::Read, Filter::Write] {
                let has = |interest: Interest| interest & direction(filter) != Interest::NONE;
                match has(entry.wanted) {
                    true if !has(entry.applied) => changes.push(Kevent::add(ident, filter)),
                    false if has(entry.maybe_applied) => {
                        changes.push(Kevent::delete(ident, filter))
                    }
                    _ => {}
                }
            }
            (entry.applied, entry.maybe_applied, entry.is_changed) =
                (entry.wanted, entry.wanted, false);
        }
    }

    /// Whether a receipt tells of a filter that is wanted and could not be added. A delete that
    /// fails, as it does on a closed descriptor, leaves no filter either way.
    pub(super) fn is_news(&self, receipt: &Kevent) -> bool {
        receipt.outcome().is_err()
            && self.entries[receipt.ident()].wanted & direction(receipt.filter()) != Interest::NONE
    }

    /// Merges an event, or the receipt of a change that failed, into `events`.
    pub(super) fn report(&mut self, kevent: &Kevent, events: &mut Vec<Event>) {
        let Some(entry) = self.entries.get_mut(kevent.ident()) else { return };
        if events.get(entry.position as usize).is_none_or(|event| event.token != entry.token) {
            entry.position = events.len() as u32;
            events.push(Event::new(entry.token, Interest::NONE));
        }
        let event = &mut events[entry.position as usize];
        event.ready = event.ready | direction(kevent.filter());
        match kevent.outcome() {
            // A pipe with no other end refuses a filter. The read or write will say so too.
            Ok(()) | Err(Errno::EPIPE) => {}
            Err(errno) => event.failure = Some(errno as i32),
        }
    }
}
