//! State that belongs to one loop, and so needs no lock.

use std::any::Any;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{EventLoop, LocalLoop};

/// Each with the id of its [`PerLoop`], if it has one. A loop has a handful.
pub(super) type Values = Vec<(Option<u64>, Rc<dyn Any>)>;

impl LocalLoop {
    /// This loop's value of type `T`, made by `init` on first use and dropped at termination.
    pub fn get_or_init<T: 'static>(&self, init: impl FnOnce() -> T) -> Rc<T> {
        self.value(None, init)
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<Rc<T>> {
        self.find(None)
    }

    fn find<T: 'static>(&self, owner: Option<u64>) -> Option<Rc<T>> {
        let values = self.0.values.borrow();
        let found = values.iter().rfind(|(id, value)| *id == owner && value.is::<T>())?;
        Rc::clone(&found.1).downcast().ok()
    }

    fn value<T: 'static>(&self, owner: Option<u64>, init: impl FnOnce() -> T) -> Rc<T> {
        self.find(owner).unwrap_or_else(|| {
            let value = Rc::new(init());
            self.0.values.borrow_mut().push((owner, Rc::clone(&value) as _));
            value
        })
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
        let owner = Some(self.id);
        for event_loop in &self.loops {
            event_loop.notify(move |local| {
                let _values = Vec::from_iter(
                    local.0.values.borrow_mut().extract_if(.., |(id, _)| *id == owner),
                );
            });
        }
    }
}
