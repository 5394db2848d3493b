//! What a waiting caller does after a pass in which nothing moved: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use crate::platform::{Pacing, Platform};

/// How often a blocking call polls shared memory on the inline path: about ten microseconds.
pub(super) const INLINE_POLLS: u32 = 256;
/// How often it may then give way, or read frames that stand before its message.
pub(super) const INLINE_TURNS: u32 = 12;
/// A peer on its own core answers within this, unless it is busy with something else.
const SPIN: Duration = Duration::from_micros(20);
/// Waking a sleeper takes tens of microseconds, so waits well above that lose little by it.
const YIELD: Duration = Duration::from_millis(1);
/// Among more ranks than cores one yield can last long, so there the yields are counted instead.
pub(super) const OVERSUBSCRIBED_YIELDS: u32 = 200;
/// Beside busy programs those could last minutes, in which a sleeper would get its core back sooner.
pub(super) const OVERSUBSCRIBED_YIELD_TIME: Duration = Duration::from_millis(20);
/// About as long as a switch between processes takes on another core, and in how many turns of a wait a rank tries that.
pub(super) const OVERSUBSCRIBED_POLLS: u32 = 96;
pub(super) const KEPT_TURNS: u32 = 3;
/// A sender that is at work may also be computing for long, so it gets less than that.
pub(super) const POLLS_FOR_WORKING_SENDER: u32 = 40;
/// Reading the clock costs as much as several passes.
const PASSES_PER_CLOCK: u32 = 16;
pub(super) const YIELDS_PER_CLOCK: u32 = 4;
/// A yield that takes this long has let some process run.
const SWITCHING_YIELD: Duration = Duration::from_micros(10);
/// One that takes this long has let another program run.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// With a core to itself, a rank sees far more quick yields than this between two slow ones.
const QUICK_YIELDS_WHEN_ALONE: u32 = 64;
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// Long enough for a peer that has just been woken to answer, so that two ranks do not go on waking each other.
const CONTENDED_SPIN: Duration = Duration::from_micros(100);

pub(super) enum Idling {
    Spin,
    Yield,
    Sleep,
}

/// Whether other programs want this rank's core. A yield then gives it away for a whole time slice, while a sleeper
/// gets it back as soon as it is woken. So after a slow yield a rank does without yields for a while.
#[derive(Default)]
pub(super) struct Contention {
    until: Option<Instant>,
    /// How long that was last time. It grows for as long as the next yield is slow too.
    hold: Duration,
    /// The yields that came back at once since the latest slow one.
    quick_yields: u32,
    has_switched: bool,
}

impl Contention {
    fn note_yield(&mut self, took: Duration, now: Instant) {
        self.has_switched = took >= SWITCHING_YIELD;
        if took < SLOW_YIELD {
            return self.quick_yields = self.quick_yields.saturating_add(1);
        }
        // A lone slow yield is an interruption.
        let recurs = std::mem::take(&mut self.quick_yields) < QUICK_YIELDS_WHEN_ALONE;
        self.hold = if recurs { (4 * self.hold).max(4 * took).min(LONGEST_HOLD) } else { Duration::ZERO };
        self.until = Some(now + self.hold);
    }

    /// Whether the latest yield let some process run, which may be a peer. Yields are timed only where each rank could
    /// have a core.
    pub fn yield_has_switched(&self) -> bool {
        self.has_switched
    }

    fn lasts(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}

/// The time since anything last moved.
#[derive(Default)]
pub(super) struct Pace {
    pub passes: u32,
    since: Option<Instant>,
    yielded_at: Option<Instant>,
    idle: Duration,
}

impl Pace {
    #[inline]
    pub fn next(&mut self, pacing: Pacing, platform: &dyn Platform, contention: &Contention) -> Idling {
        self.passes += 1;
        match pacing {
            Pacing::Spin => {}
            Pacing::Yield => return self.next_if_oversubscribed(|| platform.now()),
            Pacing::Sleep => return Idling::Sleep,
        }
        if !self.passes.is_multiple_of(PASSES_PER_CLOCK) && self.idle < SPIN {
            return Idling::Spin;
        }
        let now = platform.now();
        self.idle = now - *self.since.get_or_insert(now);
        match self.idle {
            idle if idle < SPIN => Idling::Spin,
            idle if contention.lasts(now) => {
                if idle < CONTENDED_SPIN {
                    Idling::Spin
                } else {
                    Idling::Sleep
                }
            }
            idle if idle < YIELD => {
                self.yielded_at = Some(now);
                Idling::Yield
            }
            _ => Idling::Sleep,
        }
    }

    /// Most waits end within a few turns, and never read the clock.
    #[inline]
    fn next_if_oversubscribed(&mut self, now: impl FnOnce() -> Instant) -> Idling {
        if self.passes.is_multiple_of(YIELDS_PER_CLOCK) {
            let now = now();
            self.idle = now - *self.since.get_or_insert(now);
        }
        let goes_on = self.passes <= OVERSUBSCRIBED_YIELDS && self.idle < OVERSUBSCRIBED_YIELD_TIME;
        if goes_on { Idling::Yield } else { Idling::Sleep }
    }

    #[inline]
    pub fn after_yield(&mut self, platform: &dyn Platform, contention: &mut Contention) {
        if let Some(began) = self.yielded_at.take() {
            let now = platform.now();
            contention.note_yield(now - began, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversubscribed_rank_sleeps_after_many_yields_or_a_few_slow_ones() {
        let yields_before_sleep = |each: Duration| {
            let (mut pace, start) = (Pace::default(), Instant::now());
            let yields = |&passes: &u32| {
                pace.passes = passes;
                matches!(pace.next_if_oversubscribed(|| start + each * passes), Idling::Yield)
            };
            (1..).take_while(yields).count() as u32
        };
        assert_eq!(yields_before_sleep(Duration::from_micros(20)), OVERSUBSCRIBED_YIELDS);
        assert!(yields_before_sleep(Duration::from_millis(500)) < 2 * YIELDS_PER_CLOCK);
    }

    #[test]
    fn a_core_counts_as_shared_until_a_yield_comes_back_at_once() {
        let mut contention = Contention::default();
        assert!(!contention.yield_has_switched());
        for (micros, is_shared) in [(30, true), (3000, true), (1, false)] {
            contention.note_yield(Duration::from_micros(micros), Instant::now());
            assert_eq!(contention.yield_has_switched(), is_shared);
        }
    }

    #[test]
    fn only_slow_yields_that_recur_count_as_contention_and_that_passes() {
        let (mut contention, now, slice) = (Contention::default(), Instant::now(), Duration::from_millis(3));
        (0..1000).for_each(|_| contention.note_yield(Duration::from_micros(1), now));
        contention.note_yield(slice, now);
        assert!(!contention.lasts(now));
        (0..10).for_each(|_| contention.note_yield(slice, now));
        assert!(contention.lasts(now + LONGEST_HOLD / 2) && !contention.lasts(now + LONGEST_HOLD));
    }
}
