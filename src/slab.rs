//! Storage with O(1) insertion and removal, whose keys go stale instead of naming a newcomer.

use std::mem;
use std::ops::{Index, IndexMut};

/// Ends the free list. No slot has this index.
const NONE: u32 = u32::MAX;
/// A slot that reaches this generation is retired, so no key is ever issued twice, and no key's
/// bits collide with the poller's reserved tokens.
const RETIRED: u32 = u32::MAX;

/// Names one value for as long as it stays in its slab, and nothing afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    index: u32,
    generation: u32,
}

impl Key {
    pub(crate) fn index(self) -> u32 {
        self.index
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }
}

/// A vector of slots with a free list through the vacant ones.
#[derive(Debug)]
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    first_free: u32,
    len: u32,
}

#[derive(Debug)]
struct Slot<T> {
    generation: u32,
    content: Content<T>,
}

#[derive(Debug)]
enum Content<T> {
    Occupied(T),
    Vacant { next_free: u32 },
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), first_free: NONE, len: 0 }
    }
}

impl<T> Slab<T> {
    /// Stores `value` in the slot freed last, whose memory is the warmest.
    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        if self.first_free == NONE {
            self.grow();
        }
        let index = self.first_free;
        let slot = &mut self.slots[index as usize];
        match mem::replace(&mut slot.content, Content::Occupied(value)) {
            Content::Vacant { next_free } => self.first_free = next_free,
            Content::Occupied(_) => unreachable!("the free list holds only vacant slots"),
        }
        self.len += 1;
        Key { index, generation: slot.generation }
    }

    fn grow(&mut self) {
        assert!(self.slots.len() < NONE as usize, "a slab holds fewer than 2^32 values");
        self.first_free = self.slots.len() as u32;
        self.slots.push(Slot { generation: 0, content: Content::Vacant { next_free: NONE } });
    }

    /// The value of `key`, unless it has been removed.
    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        match self.slots.get(key.index as usize)? {
            Slot { generation, content: Content::Occupied(value) }
                if *generation == key.generation =>
            {
                Some(value)
            }
            _ => None,
        }
    }

    /// The value of `key`, unless it has been removed.
    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.slots.get_mut(key.index as usize)? {
            Slot { generation, content: Content::Occupied(value) }
                if *generation == key.generation =>
            {
                Some(value)
            }
            _ => None,
        }
    }

    /// Takes the value out, which makes `key` stale.
    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        let slot = &mut self.slots[key.index as usize];
        let content =
            mem::replace(&mut slot.content, Content::Vacant { next_free: self.first_free });
        slot.generation += 1;
        self.len -= 1;
        if slot.generation != RETIRED {
            self.first_free = key.index;
        }
        match content {
            Content::Occupied(value) => Some(value),
            Content::Vacant { .. } => None,
        }
    }

    /// The key of whatever is at `index`, for structures that link their entries by index.
    pub(crate) fn key_at(&self, index: u32) -> Key {
        Key { index, generation: self.slots[index as usize].generation }
    }

    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    /// A snapshot, so that the caller can change the slab as it goes through them.
    pub(crate) fn keys(&self) -> Vec<Key> {
        let keys = (0..self.slots.len() as u32).map(|index| self.key_at(index));
        keys.filter(|&key| self.get(key).is_some()).collect()
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        match &self.slots[index as usize].content {
            Content::Occupied(value) => value,
            Content::Vacant { .. } => panic!("a link leads to a vacant slot"),
        }
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        match &mut self.slots[index as usize].content {
            Content::Occupied(value) => value,
            Content::Vacant { .. } => panic!("a link leads to a vacant slot"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::random::for_each_seed;

    #[test]
    fn agrees_with_a_map_and_never_repeats_a_key() {
        for_each_seed(100, |random| {
            let (mut slab, mut model, mut issued) = (Slab::default(), HashMap::new(), Vec::new());
            let mut most_held = 0;
            for value in 0..500 {
                if issued.is_empty() || random.below(3) == 0 {
                    let key = slab.insert(value);
                    assert!(!issued.contains(&key));
                    assert_eq!(Key::from_bits(key.to_bits()), key);
                    issued.push(key);
                    model.insert(key, value);
                }
                most_held = model.len().max(most_held);
                let key = *random.pick(&issued);
                assert_eq!(slab.get(key), model.get(&key));
                assert_eq!(slab.get_mut(key), model.get_mut(&key));
                assert_eq!(slab.remove(key), model.remove(&key));
                assert_eq!(slab.keys().len(), model.len());
            }
            assert_eq!(slab.slots.len(), most_held, "vacant slots are reused");
        });
    }

    #[test]
    fn a_slot_is_retired_before_its_generation_wraps() {
        let mut slab = Slab::default();
        slab.insert('a');
        slab.slots[0].generation = RETIRED - 1;
        assert_eq!(slab.remove(slab.key_at(0)), Some('a'));
        assert_eq!(slab.insert('b').index(), 1);
    }
}
