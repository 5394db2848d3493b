//! Heartbeats, by which each end of a link notices that the other has fallen silent.

use std::time::{Duration, Instant};

/// Free of I/O. It measures silence from the last byte received, so a link that is busy with a large file is alive.
pub(crate) struct Pulse {
    patience: Duration,
    /// None while silence means nothing.
    heard: Option<Instant>,
    next_beat: Instant,
}

impl Pulse {
    pub(crate) fn new(patience: Duration, now: Instant) -> Pulse {
        Pulse { patience, heard: Some(now), next_beat: now }
    }

    pub(crate) fn hear(&mut self, now: Instant) {
        self.heard = Some(now);
    }

    /// Until the next `hear`.
    pub(crate) fn excuse_silence(&mut self) {
        self.heard = None;
    }

    /// Whether it is time to send a heartbeat.
    pub(crate) fn beats(&mut self, now: Instant) -> bool {
        let due = self.heard.is_some() && self.next_beat <= now;
        if due {
            self.next_beat = now + (self.patience / 10).min(Duration::from_secs(1));
        }
        due
    }

    /// The words for a silence that has lasted too long.
    pub(crate) fn silence(&self, now: Instant) -> Option<String> {
        let expired = self.heard.is_some_and(|heard| heard + self.patience <= now);
        expired.then(|| format!("silent for {} s (--host-timeout)", self.patience.as_secs_f64()))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.heard.map(|heard| self.next_beat.min(heard + self.patience))
    }
}
