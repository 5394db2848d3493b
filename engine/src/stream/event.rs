//! Events: points in a stream that threads and other streams can wait for.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::Queue;
use super::queue::Entry;
use crate::Result;

/// One point in a stream. Its outcome is the time at which the stream got there, or the stream's failure by then.
#[derive(Clone)]
pub struct Event(Arc<OnceLock<Result<Instant>>>);

impl Event {
    /// The present end of `queue`. With no queue, it has been reached now.
    pub fn record(queue: Option<&Queue>) -> Result<Self> {
        let Some(queue) = queue else { return Ok(Self(Arc::new(Ok(Instant::now()).into()))) };
        let outcome = Arc::new(OnceLock::new());
        let event = Self(outcome.clone());
        queue.enqueue_entry(Entry::Local(Box::new(move |failure| {
            outcome.get_or_init(|| failure.map_or_else(|| Ok(Instant::now()), Err));
            Ok(())
        })))?;
        Ok(event)
    }

    /// The outcome, once there is one.
    pub fn query(&self) -> Option<Result<Instant>> {
        if self.0.get().is_none() {
            // A caller that polls may share its core with the stream's thread.
            std::thread::yield_now();
        }
        self.0.get().cloned()
    }

    /// Waits for the outcome.
    pub fn wait(&self) -> Result<Instant> {
        self.0.wait().clone()
    }
}
