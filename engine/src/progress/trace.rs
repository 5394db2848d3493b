//! Records each call for `ringmesh run --trace`.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ringmesh_bootstrap::{TraceEvent, Up};

use super::Shared;

/// Events go to the launcher in batches of this many, which bounds a rank's memory.
const BATCH: usize = 2048;

/// The events not yet sent.
#[derive(Default)]
pub(crate) struct Trace(Mutex<Vec<TraceEvent>>);

/// A call that has begun.
pub(super) struct Span {
    event: TraceEvent,
    began: Instant,
}

impl Span {
    #[cold]
    pub fn begin(call: &str) -> Box<Self> {
        let event = TraceEvent::begin(call);
        Box::new(Self { event, began: Instant::now() })
    }

    /// `peer` sent the message that ended the wait.
    pub fn waited(&mut self, time: Duration, peer: Option<u32>) {
        self.event.waited_ns += time.as_nanos() as u64;
        self.event.waited_for = peer.or(self.event.waited_for);
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "the box keeps untraced calls small")]
    pub fn end(mut self: Box<Self>, shared: &Shared) {
        self.event.duration_ns = self.began.elapsed().as_nanos() as u64;
        shared.record(Some(self.event));
    }
}

impl Shared {
    /// Adds an event or, without one, sends what is left.
    pub fn record(&self, event: Option<TraceEvent>) {
        let (Some(trace), Some(channel)) = (&self.trace, &self.control) else { return };
        let mut events = trace.0.lock().unwrap_or_else(PoisonError::into_inner);
        let last = event.is_none();
        events.extend(event);
        if last || events.len() >= BATCH {
            // The loss of the launcher is noticed on the reading side.
            let _ = channel.send(&Up::Trace(std::mem::take(&mut events)));
        }
    }
}
