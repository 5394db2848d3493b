//! What a waiting caller does after a pass in which nothing moved: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use crate::platform::{Pacing, Platform};

/// How often a blocking call polls shared memory on the inline path: about ten microseconds.
pub(super) const INLINE_POLLS: u32 = 256;
/// A peer on its own core answers within this, unless it is busy with something else.
const SPIN: Duration = Duration::from_micros(20);
/// Waking a sleeper takes tens of microseconds, so waits well above that lose little by it.
const YIELD: Duration = Duration::from_millis(1);
/// Among more ranks than cores one yield can last long, so there the yields are counted instead.
pub(super) const OVERSUBSCRIBED_YIELDS: u32 = 200;
/// Reading the clock costs as much as several passes.
const PASSES_PER_CLOCK: u32 = 16;

pub(super) enum Pause {
    Spin,
    Yield,
    Sleep,
}

/// Whether other programs want this rank's core.
#[derive(Default)]
pub(super) struct Contention {}

/// The time since anything last moved.
#[derive(Default)]
pub(super) struct Pace {
    pub passes: u32,
    since: Option<Instant>,
    idle: Duration,
}

impl Pace {
    #[inline]
    pub fn next(&mut self, pacing: Pacing, platform: &dyn Platform, _: &mut Contention) -> Pause {
        self.passes += 1;
        match pacing {
            Pacing::Spin => {}
            Pacing::Yield if self.passes <= OVERSUBSCRIBED_YIELDS => return Pause::Yield,
            Pacing::Yield | Pacing::Sleep => return Pause::Sleep,
        }
        if self.passes.is_multiple_of(PASSES_PER_CLOCK) || self.idle >= SPIN {
            let now = platform.now();
            self.idle = now - *self.since.get_or_insert(now);
        }
        match self.idle {
            idle if idle < SPIN => Pause::Spin,
            idle if idle < YIELD => Pause::Yield,
            _ => Pause::Sleep,
        }
    }
}
