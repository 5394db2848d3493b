//! Records each call for `ringmesh run --trace`.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ringmesh_bootstrap::{TraceEvent, Up};

use super::Shared;

/// Events go to the launcher in batches of this many, which bounds a rank's memory.
const BATCH: usize = 2048;

/// The events not yet sent.
#[derive(Default)]
pub(crate) struct Trace(Mutex<Vec<TraceEvent>>);

thread_local! {
    /// The call that this thread is in, and when that began.
    static SPAN: Cell<Option<(TraceEvent, Instant)>> = const { Cell::new(None) };
}

// A call from an exit handler comes after its thread's variables are gone, and is not recorded.
#[cold]
pub(super) fn begin(call: &str) {
    let _ = SPAN.try_with(|span| span.set(Some((TraceEvent::begin(call), Instant::now()))));
}

/// `peer` sent the message that ended the wait.
pub(super) fn waited(time: Duration, peer: Option<u32>) {
    if let Ok(Some((mut event, began))) = SPAN.try_with(Cell::take) {
        event.waited_ns += time.as_nanos() as u64;
        event.waited_for = peer.or(event.waited_for);
        SPAN.set(Some((event, began)));
    }
}

#[cold]
pub(super) fn end(shared: &Shared) {
    if let Ok(Some((mut event, began))) = SPAN.try_with(Cell::take) {
        event.duration_ns = began.elapsed().as_nanos() as u64;
        shared.record(Some(event));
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
