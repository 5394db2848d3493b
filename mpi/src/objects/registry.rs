//! Objects that keep their number for as long as anything uses them: error handlers and attribute keys.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::lock;
use crate::abi::ERR_NO_MEM;
use crate::errors::{Error, Result};

struct Entry<T> {
    object: Weak<T>,
    /// One for each copy of the number that the program has yet to free.
    held: Vec<Arc<T>>,
}

struct State<T> {
    unused: Range<i32>,
    entries: BTreeMap<i32, Entry<T>>,
}

/// Numbered objects. No number is used twice.
pub struct Registry<T>(Mutex<State<T>>);

impl<T> Registry<T> {
    pub const fn new(numbers: Range<i32>) -> Self {
        Registry(Mutex::new(State { unused: numbers, entries: BTreeMap::new() }))
    }

    /// Adds an object that the program holds once.
    pub fn insert(&self, make: impl FnOnce(i32) -> T) -> Result<i32> {
        let mut state = lock(&self.0);
        state.entries.retain(|_, entry| entry.object.strong_count() > 0);
        let number = state.unused.next().ok_or_else(|| Error::new(ERR_NO_MEM, "all handles are used up".into()))?;
        let object = Arc::new(make(number));
        state.entries.insert(number, Entry { object: Arc::downgrade(&object), held: vec![object] });
        Ok(number)
    }

    pub fn get(&self, number: i32) -> Option<Arc<T>> {
        lock(&self.0).entries.get(&number)?.object.upgrade()
    }

    /// Notes that the program was given the number once more.
    pub fn hold(&self, number: i32) {
        if let Some(entry) = lock(&self.0).entries.get_mut(&number) {
            entry.held.extend(entry.object.upgrade());
        }
    }

    /// Undoes one `insert` or `hold`, if any is left.
    pub fn release(&self, number: i32) {
        if let Some(entry) = lock(&self.0).entries.get_mut(&number) {
            entry.held.pop();
        }
    }
}
