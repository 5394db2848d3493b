//! Heartbeats, by which each end of a link notices that the other has fallen silent.

use std::time::{Duration, Instant};

use ringmesh_bootstrap::Timer;

/// Free of I/O. It measures silence from the last byte received, so a link that is busy with a large file is alive.
/// Time in which this process did not run is no silence.
pub(crate) struct Heartbeat {
    timeout: Duration,
    /// None while silence means nothing.
    silence: Option<Timer>,
    next_send: Instant,
}

impl Heartbeat {
    pub(crate) fn new(timeout: Duration, now: Instant) -> Heartbeat {
        let mut heartbeat = Heartbeat { timeout, silence: None, next_send: now };
        heartbeat.hear(now);
        heartbeat
    }

    /// An outage may begin one interval after the last heartbeat, and end one interval before the next.
    pub(crate) fn hear(&mut self, now: Instant) {
        self.silence = Some(Timer::start(now, self.timeout + 2 * self.interval()));
    }

    /// Until the next `hear`.
    pub(crate) fn pause_timeout(&mut self) {
        self.silence = None;
    }

    /// Whether it is time to send a heartbeat.
    pub(crate) fn is_due(&mut self, now: Instant) -> bool {
        let due = self.silence.is_some() && self.next_send <= now;
        if due {
            self.next_send = now + self.interval();
        }
        due
    }

    /// The words for a silence that has lasted too long.
    pub(crate) fn silence(&mut self, now: Instant) -> Option<String> {
        let expired = self.silence.as_mut()?.expired(now);
        expired.then(|| format!("silent for {} s (--host-timeout)", self.timeout.as_secs_f64()))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.silence.map(|silence| self.next_send.min(silence.deadline()))
    }

    fn interval(&self) -> Duration {
        (self.timeout / 10).min(Duration::from_millis(500))
    }
}
