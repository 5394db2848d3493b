//! The ranks that wait for the lock on this rank's part.

use std::collections::VecDeque;

use crate::rma::LockMode;
use crate::rma::memory::Part;

/// The lock goes in order of arrival, so that readers cannot starve a writer. But those that hold it shared may be
/// waiting for a reader behind that writer, so after this many retry ticks a reader joins them.
const OVERTAKE_AFTER: u32 = 20;

struct Waiter {
    origin: u32,
    token: u64,
    mode: LockMode,
    ticks: u32,
}

#[derive(Default)]
pub struct LockQueue(VecDeque<Waiter>);

impl LockQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// [`Self::admit`] must follow.
    pub fn join(&mut self, part: &Part, origin: u32, token: u64, mode: LockMode) {
        self.0.push_back(Waiter { origin, token, mode, ticks: 0 });
        part.lock().mark_queued(true);
    }

    /// Takes the lock for all whose turn it is, and tells `grant` their ranks and tokens.
    pub fn admit(&mut self, part: &Part, mut grant: impl FnMut(u32, u64)) {
        if self.is_empty() {
            return;
        }
        let mut at_front = true;
        self.0.retain(|waiter| {
            let may_try = at_front || (waiter.mode == LockMode::Shared && waiter.ticks >= OVERTAKE_AFTER);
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

    pub fn tick(&mut self) {
        self.0.iter_mut().for_each(|waiter| waiter.ticks = waiter.ticks.saturating_add(1));
    }

    /// Whether time alone will let somebody in.
    pub fn needs_ticks(&self, part: &Part) -> bool {
        self.0.iter().any(|waiter| waiter.mode == LockMode::Shared) && !part.lock().is_exclusive()
    }
}
