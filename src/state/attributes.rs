//! Values attached to a channel, one of each type.

use std::any::Any;
use std::sync::Arc;

/// A channel has a handful at most, so a list beats a map.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes(Vec<Arc<dyn Any + Send + Sync>>);

impl Attributes {
    pub(super) fn get<T: Clone + 'static>(&self) -> Option<T> {
        self.0.iter().find_map(|value| value.downcast_ref()).cloned()
    }

    pub(super) fn set<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.retain(|old| !old.is::<T>());
        self.0.push(Arc::new(value));
    }
}
