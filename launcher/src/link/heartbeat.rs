//! Heartbeats, by which each end of a link notices that the other has fallen silent.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::Timer;

use super::host_probe::HostProbe;

/// The time for a probe's first packet, and for one more.
const PROBE_TIME: Duration = Duration::from_millis(1500);

/// It measures silence from the last byte received, so a link that is busy with a large file is alive.
/// Time in which this process did not run is no silence.
pub(crate) struct Heartbeat {
    timeout: Duration,
    /// None while silence means nothing.
    silence: Option<Timer>,
    next_send: Instant,
    probe: Option<HostProbe>,
    /// The host has answered a probe in the present silence, which may therefore last twice as long.
    is_extended: bool,
}

impl Heartbeat {
    pub(crate) fn new(timeout: Duration, now: Instant) -> Heartbeat {
        let mut heartbeat = Heartbeat { timeout, silence: None, next_send: now, probe: None, is_extended: false };
        heartbeat.hear(now);
        heartbeat
    }

    pub(crate) fn set_address(&mut self, host: IpAddr) {
        self.probe = Some(HostProbe::new(host));
    }

    /// An outage may begin one interval after the last heartbeat, and end one interval before the next.
    pub(crate) fn hear(&mut self, now: Instant) {
        self.probe.iter_mut().for_each(HostProbe::stop);
        let probe_time = if self.probe.is_some() { PROBE_TIME } else { Duration::ZERO };
        self.silence = Some(Timer::start(now, self.timeout + 2 * self.interval() + probe_time));
        self.is_extended = false;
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
        let silence = self.silence.as_mut()?;
        let expired = silence.expired(now);
        if silence.elapsed() >= self.timeout
            && !self.is_extended
            && self.probe.as_mut().is_some_and(HostProbe::has_answered)
        {
            self.hear(now);
            self.is_extended = true;
            return None;
        }
        expired.then(|| format!("silent for {} s (--host-timeout)", self.timeout.as_secs_f64()))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.silence.map(|silence| self.next_send.min(silence.deadline()))
    }

    fn interval(&self) -> Duration {
        (self.timeout / 10).min(Duration::from_millis(500))
    }
}
