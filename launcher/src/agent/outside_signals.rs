//! Signals that reach an agent from someone other than its launcher. Free of I/O.
//!
//! A scheduler signals either every process of a job, or only the process group that it started, which holds the keeper
//! and no rank. The ranks must get the signal once in both cases. If the keeper and the agent both get it, so did they.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

/// How long a scheduler may take to go through the processes of a job.
const DELIVERY_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Recipient {
    Keeper,
    Agent,
}

struct Sighting {
    signal: Signal,
    /// For each `Recipient`.
    reached: [bool; 2],
    until: Instant,
}

#[derive(Default)]
pub(super) struct OutsideSignals(Vec<Sighting>);

impl OutsideSignals {
    pub(super) fn note(&mut self, signal: Signal, recipient: Recipient, now: Instant) {
        let is_other_half = |it: &&mut Sighting| it.signal == signal && !it.reached[recipient as usize];
        match self.0.iter_mut().find(is_other_half) {
            Some(sighting) => sighting.reached = [true; 2],
            None => {
                let reached = [Recipient::Keeper, Recipient::Agent].map(|it| it as usize == recipient as usize);
                self.0.push(Sighting { signal, reached, until: now + DELIVERY_TIME });
            }
        }
    }

    /// Whether the ranks have just got this signal, or are about to.
    pub(super) fn covers(&self, signal: Signal) -> bool {
        self.0.iter().any(|sighting| sighting.signal == signal)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.first().map(|sighting| sighting.until)
    }

    /// The signals whose time is up, each with whether the ranks have it already.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<(Signal, bool)> {
        self.0.extract_if(.., |it| it.until <= now).map(|it| (it.signal, it.reached == [true; 2])).collect()
    }
}

#[cfg(test)]
mod tests {
    use Signal::{SIGTERM, SIGUSR1};

    use super::*;

    #[test]
    fn only_a_signal_that_reached_both_processes_has_reached_the_ranks() {
        let (mut signals, now) = (OutsideSignals::default(), Instant::now());
        signals.note(SIGUSR1, Recipient::Keeper, now);
        signals.note(SIGTERM, Recipient::Agent, now);
        signals.note(SIGUSR1, Recipient::Keeper, now);
        signals.note(SIGTERM, Recipient::Keeper, now);
        assert!(signals.covers(SIGTERM) && signals.take_due(now).is_empty());
        assert_eq!(signals.take_due(now + DELIVERY_TIME), [(SIGUSR1, false), (SIGTERM, true), (SIGUSR1, false)]);
        assert_eq!(signals.deadline(), None);
    }
}
