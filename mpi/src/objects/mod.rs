//! Where the objects behind handles live, and how threads share them.

mod name;
mod registry;
mod sharing;
mod slots;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use name::Name;
pub use registry::Registry;
pub use sharing::{Objects, Ref, Table, allow_many_callers, promise_one_caller};
pub use slots::Slots;

/// A panic is reported as an error of its own call, and does not spread to later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
