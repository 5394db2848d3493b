//! The ranks that wait for the lock on this rank's part.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::window::LockMode;
use crate::window::memory::Part;

/// The lock goes in order of arrival, so that readers cannot starve a writer. But those that hold it shared may be
/// waiting for a reader behind that writer, so after this long a reader joins them.
const OVERTAKE_AFTER: Duration = Duration::from_millis(20);

struct Waiter {
    origin: u32,
    token: u64,
    mode: LockMode,
    since: Instant,
}

#[derive(Default)]
pub struct LockQueue(VecDeque<Waiter>);

impl LockQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// [`Self::admit`] must follow.
    pub fn join(&mut self, part: &Part, origin: u32, token: u64, mode: LockMode) {
        self.0.push_back(Waiter { origin, token, mode, since: Instant::now() });
        part.lock().mark_queued(true);
    }

    /// Takes the lock for all whose turn it is, and tells `grant` their ranks and tokens.
    pub fn admit(&mut self, part: &Part, mut grant: impl FnMut(u32, u64)) {
        if self.is_empty() {
            return;
        }
        let mut at_front = true;
        self.0.retain(|waiter| {
            let may_try = at_front || (waiter.mode == LockMode::Shared && waiter.since.elapsed() >= OVERTAKE_AFTER);
            let admitted = may_try && part.lock().try_take(waiter.mode, true);
            at_front &= admitted;
            if admitted {
                grant(waiter.origin, waiter.token);
            }
            !admitted
        });
        if self.is_empty() {
            part.lock().mark_queued(false);
        }
    }

    /// When time alone will let somebody in.
    pub fn next_turn(&self, part: &Part) -> Option<Instant> {
        let reader = self.0.iter().find(|waiter| waiter.mode == LockMode::Shared)?;
        (!part.lock().is_exclusive()).then(|| reader.since + OVERTAKE_AFTER)
    }
}
