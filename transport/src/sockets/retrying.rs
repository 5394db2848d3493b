//! Tries again what failed for a cause that passes and gives no signal: a full backlog, too many descriptors in flight,
//! or an outage of the network.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use mio::Interest;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use ringmesh_bootstrap::Timer;

use super::{Sockets, Watched, shortage};
use crate::Links;

const TICK: Duration = Duration::from_millis(10);

impl Sockets {
    /// Has [`Self::retry`] called soon.
    pub(super) fn schedule_retry(&mut self, links: &mut Links) {
        self.arm_timer().unwrap_or_else(|error| links.report(shortage(&error)));
    }

    fn arm_timer(&mut self) -> io::Result<()> {
        if self.retry_timer.is_none() {
            let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
            let timer = self.making_room(|_| Ok(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?))?;
            self.watch(&timer.as_fd(), Watched::RetryTimer, Interest::READABLE)?;
            self.retry_timer = Some(timer);
        }
        match &self.retry_timer {
            Some(timer) if timer.get()?.is_none() => {
                Ok(timer.set(Expiration::OneShot(TICK.into()), TimerSetTimeFlags::empty())?)
            }
            _ => Ok(()),
        }
    }

    /// For an attempt that could not send its descriptors, since this user has too many in flight. False once that
    /// has lasted for the host timeout.
    pub(super) fn defer(&mut self, key: usize, links: &mut Links) -> bool {
        let (now, limit) = (Instant::now(), self.settings.host_timeout);
        self.schedule_retry(links);
        !self.attempts[key].deferred.get_or_insert(Timer::start(now, limit)).expired(now)
    }

    pub(super) fn retry(&mut self, links: &mut Links) {
        let deferred = self.attempts.iter().filter(|(_, attempt)| attempt.deferred.is_some()).map(|(key, _)| key);
        Vec::from_iter(deferred).into_iter().for_each(|key| self.advance(key, links));
        let now = Instant::now();
        let due = self
            .dials
            .iter_mut()
            .filter_map(|(&peer, dial)| dial.paused_until.take_if(|until| *until <= now).map(|_| peer));
        Vec::from_iter(due).into_iter().for_each(|peer| self.redial(peer, links));
        if self.dials.values().any(|dial| dial.paused_until.is_some()) {
            self.schedule_retry(links);
        }
    }
}
