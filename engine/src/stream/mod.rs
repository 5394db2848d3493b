//! Streams and groups over the engine's buffers, for the safe API and for `eccl.h`. It may change in any release.
//!
//! A group is a list of [`Task`]s. [`submit`] cuts it into batches that share no communicator and no stream, and gives
//! each batch a place in the order of its communicators and in the [`Queue`]s of its streams.

mod batch;
mod concurrent;
mod event;
mod prepared;
mod queue;
mod split;
mod submit;
mod work;

pub use event::Event;
pub use prepared::{Factor, Prepared};
pub use queue::{Queue, Worker};
pub use split::Split;
pub use submit::{Task, drain, failure_of, is_drained, submit};
pub use work::Work;

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
