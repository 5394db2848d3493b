//! Heartbeats, by which each end of a link notices that the other has fallen silent.

use std::time::{Duration, Instant};

/// Free of I/O. It measures silence from the last byte received, so a link that is busy with a large file is alive.
pub(crate) struct Heartbeat {
    timeout: Duration,
    /// None while silence means nothing.
    heard: Option<Instant>,
    next_send: Instant,
}

impl Heartbeat {
    pub(crate) fn new(timeout: Duration, now: Instant) -> Heartbeat {
        Heartbeat { timeout, heard: Some(now), next_send: now }
    }

    pub(crate) fn hear(&mut self, now: Instant) {
        self.heard = Some(now);
    }

    /// Until the next `hear`.
    pub(crate) fn pause_timeout(&mut self) {
        self.heard = None;
    }

    /// Whether it is time to send a heartbeat.
    pub(crate) fn is_due(&mut self, now: Instant) -> bool {
        let due = self.heard.is_some() && self.next_send <= now;
        if due {
            self.next_send = now + (self.timeout / 10).min(Duration::from_secs(1));
        }
        due
    }

    /// The words for a silence that has lasted too long.
    pub(crate) fn silence(&self, now: Instant) -> Option<String> {
        let expired = self.heard.is_some_and(|heard| heard + self.timeout <= now);
        expired.then(|| format!("silent for {} s (--host-timeout)", self.timeout.as_secs_f64()))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.heard.map(|heard| self.next_send.min(heard + self.timeout))
    }
}
