//! A timeout that counts only the time in which its owner ran.

use std::time::{Duration, Instant};

const SHORTEST_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// Measures a time limit, leaving out the time in which this process was stopped or its machine paused.
///
/// The owner calls [`Timer::expired`] at each [`Timer::deadline`], which is at most a sixteenth of the limit away. A
/// reading that comes much later than that shows that the owner did not run, and the excess is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    limit: Duration,
    elapsed: Duration,
    read_at: Instant,
}

impl Timer {
    /// A timer that starts at `now`.
    pub fn start(now: Instant, limit: Duration) -> Timer {
        Timer { limit, elapsed: Duration::ZERO, read_at: now }
    }

    /// Counts the time since the last reading, and tells whether the limit is reached.
    pub fn expired(&mut self, now: Instant) -> bool {
        self.elapsed += now.saturating_duration_since(self.read_at).min(2 * self.tick());
        self.read_at = self.read_at.max(now);
        self.remaining().is_zero()
    }

    /// When the next reading is due.
    pub fn deadline(&self) -> Instant {
        self.read_at + self.remaining().min(self.tick())
    }

    /// The time counted up to the last reading.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The time left at the last reading.
    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.elapsed)
    }

    fn tick(&self) -> Duration {
        (self.limit / 16).clamp(SHORTEST_TICK, LONGEST_TICK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expiry(mut timer: Timer) -> Instant {
        loop {
            let now = timer.deadline();
            if timer.expired(now) {
                return now;
            }
        }
    }

    #[test]
    fn a_punctual_owner_gets_the_exact_limit() {
        let start = Instant::now();
        for limit in [0, 1, 333, 15_000, 100_000].map(Duration::from_millis) {
            assert_eq!(expiry(Timer::start(start, limit)), start + limit);
        }
    }

    #[test]
    fn a_pause_costs_at_most_an_eighth_of_the_limit() {
        let (start, limit) = (Instant::now(), Duration::from_secs(4));
        let (mut timer, resumed) = (Timer::start(start, limit), start + Duration::from_secs(3600));
        assert!(!timer.expired(resumed));
        assert_eq!(expiry(timer), resumed + limit - limit / 8);
    }
}
