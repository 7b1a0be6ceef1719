//! A binary min-heap whose entries know their position, so that any of them can be removed.

use super::{Due, Entries, Place};

#[derive(Debug, Default)]
pub(super) struct Heap(Vec<(Due, u32)>);

impl Heap {
    pub(super) fn first(&self) -> Option<Due> {
        self.0.first().map(|&(due, _)| due)
    }

    pub(super) fn push<T>(&mut self, entries: &mut Entries<T>, index: u32) {
        self.0.push((entries[index].due, index));
        self.sift(entries, self.0.len() - 1);
    }

    /// Returns the index of the entry that was at `position`.
    pub(super) fn remove<T>(&mut self, entries: &mut Entries<T>, position: usize) -> u32 {
        let (_, index) = self.0.swap_remove(position);
        entries[index].place = Place::Expired;
        if position < self.0.len() {
            self.sift(entries, position);
        }
        index
    }

    /// Moves the element at `position` up or down to where it belongs.
    fn sift<T>(&mut self, entries: &mut Entries<T>, mut position: usize) {
        while let Some(other) = self.out_of_order_with(position) {
            self.0.swap(position, other);
            self.record(entries, position);
            position = other;
        }
        self.record(entries, position);
    }

    fn out_of_order_with(&self, position: usize) -> Option<usize> {
        let due = |position: usize| self.0[position].0;
        let parent = position.checked_sub(1).map(|previous| previous / 2);
        parent.filter(|&parent| due(parent) > due(position)).or_else(|| {
            let children = 2 * position + 1..self.0.len().min(2 * position + 3);
            children.min_by_key(|&child| due(child)).filter(|&child| due(child) < due(position))
        })
    }

    fn record<T>(&self, entries: &mut Entries<T>, position: usize) {
        entries[self.0[position].1].place = Place::Heap { position: position as u32 };
    }
}
