//! State that belongs to one loop, and so needs no lock.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{EventLoop, LocalLoop};

/// By type and, for those of a [`PerLoop`], by its id.
pub(super) type Values = BTreeMap<(TypeId, Option<u64>), Rc<dyn Any>>;

impl LocalLoop {
    /// This loop's value of type `T`, made by `init` on first use and dropped at termination.
    pub fn get_or_init<T: 'static>(&self, init: impl FnOnce() -> T) -> Rc<T> {
        self.value(None, init)
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.values.borrow().get(&(TypeId::of::<T>(), None)).cloned()?.downcast().ok()
    }

    fn value<T: 'static>(&self, owner: Option<u64>, init: impl FnOnce() -> T) -> Rc<T> {
        let key = (TypeId::of::<T>(), owner);
        let known = self.0.values.borrow().get(&key).cloned();
        let value = known.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new(init());
            let _displaced = self.0.values.borrow_mut().insert(key, Rc::clone(&value));
            value
        });
        value.downcast().expect("values are keyed by their type")
    }
}

/// Owns a `T` on each of some loops, from any thread. Dropping it drops them, each on its loop.
pub(crate) struct PerLoop<T: 'static> {
    id: u64,
    loops: Vec<EventLoop>,
    values: PhantomData<fn() -> T>,
}

impl<T> PerLoop<T> {
    pub(crate) fn new(loops: &[EventLoop]) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), loops: loops.to_vec(), values: PhantomData }
    }

    pub(crate) fn get_or_init(&self, local: &LocalLoop, init: impl FnOnce() -> T) -> Rc<T> {
        local.value(Some(self.id), init)
    }
}

impl<T> Drop for PerLoop<T> {
    fn drop(&mut self) {
        let key = (TypeId::of::<T>(), Some(self.id));
        for event_loop in &self.loops {
            event_loop.notify(move |local| {
                let _value = local.0.values.borrow_mut().remove(&key);
            });
        }
    }
}
