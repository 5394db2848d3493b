//! How a job ends: by itself, by a failure, or by a signal.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, *};
use ringmesh_bootstrap::coordinator::Exit;

use super::Supervisor;
use crate::job::nodes::State;
use crate::job::trace::Trace;
use crate::link::ToAgent;
use crate::system::{FORWARDED_SIGNALS, die_of};
use crate::{Error, RankSet, Result};

/// The most time that ranks get to end after another has failed.
const GRACE_AFTER_FAILURE: Duration = Duration::from_millis(500);
/// How long after the ranks should have been killed we stop waiting for a host to confirm it.
const CONFIRMATION_TIME: Duration = Duration::from_secs(3);
/// How long an interrupted launcher waits for a reader to take the last of the output.
const LAST_OUTPUT_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Ending {
    /// The first cause of failure.
    failure: Option<Error>,
    /// The ranks have been told to end, so nothing that happens to them is a cause.
    stopping: bool,
    give_up_at: Option<Instant>,
    /// The user asked us to end. True if by Ctrl-C.
    interrupted: Option<bool>,
}

impl Ending {
    pub(super) fn is_under_way(&self) -> bool {
        self.stopping
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.give_up_at
    }
}

impl Supervisor<'_> {
    pub(super) fn on_signal(&mut self, signal: Signal, from_terminal: bool) {
        let to_ranks = |signal: Signal| ToAgent::Signal { ranks: RankSet::all(), signal: signal as i32 };
        match signal {
            SIGCHLD => {}
            _ if FORWARDED_SIGNALS.contains(&signal) => self.broadcast(&to_ranks(signal)),
            SIGTSTP => {
                self.broadcast(&to_ranks(SIGSTOP));
                self.broadcast(&ToAgent::Suspended);
                self.children.flush();
                let _ = nix::sys::signal::raise(SIGSTOP);
                self.children.reset_timeouts();
                self.broadcast(&to_ranks(SIGCONT));
            }
            SIGCONT => self.children.reset_timeouts(),
            _ => {
                // A second Ctrl-C kills at once. Only keys count, since `timeout` signals both us and our group.
                let was_interrupted = self.ending.interrupted.replace(from_terminal && signal == SIGINT).is_some();
                if was_interrupted && from_terminal {
                    self.stop(signal, Duration::ZERO);
                }
                self.stop_gracefully(signal, Error::with_status(128 + signal as u8, format!("stopped by {signal}")));
            }
        }
    }

    /// Passes on a request to end, after which the ranks have the whole grace.
    pub(super) fn stop_gracefully(&mut self, signal: Signal, cause: Error) {
        self.ending.failure.get_or_insert(cause);
        if !self.ending.stopping {
            self.stop(signal, self.job.options.grace);
        }
    }

    /// An agent that is signalled gives its ranks the whole grace, whatever it was told before.
    pub(super) fn on_agent_signalled(&mut self, host: &str, signal: Signal, now: Instant) {
        let message = format!("stopped by {signal}, which the agent on {host} got");
        self.stop_gracefully(signal, Error::with_status(128 + signal as u8, message));
        self.ending.give_up_at = self.ending.give_up_at.max(Some(now + self.job.options.grace + CONFIRMATION_TIME));
    }

    pub(super) fn fail(&mut self, error: Error) {
        // A scheduler that ends the job may reach a rank before any agent.
        let is_termination = error.status == 128 + SIGTERM as u8;
        let grace = self.job.options.grace.min(if is_termination { Duration::MAX } else { GRACE_AFTER_FAILURE });
        self.ending.failure.get_or_insert(error);
        if !self.ending.stopping {
            self.stop(SIGTERM, grace);
        }
    }

    /// All ranks have ended by themselves.
    pub(super) fn end(&mut self, status: u8) {
        if status != 0 {
            self.ending.failure.get_or_insert(Error::with_status(status, ""));
        }
        (self.input, self.time_limit) = (None, None);
        self.pending.clear();
        self.children.abandon_connecting();
        self.broadcast(&ToAgent::Finish);
    }

    pub(super) fn advance_ending(&mut self, now: Instant) {
        if self.ending.give_up_at.take_if(|give_up_at| *give_up_at <= now).is_some() {
            self.note_hosts_in(State::Running, "no word that the ranks have ended from");
            self.children.abandon_all();
        }
    }

    fn stop(&mut self, signal: Signal, grace: Duration) {
        (self.ending.stopping, self.input) = (true, None);
        self.children.abandon_connecting();
        self.broadcast(&ToAgent::Stop { signal: signal as i32, grace });
        self.children.flush();
        self.ending.give_up_at = Some(Instant::now() + grace + CONFIRMATION_TIME);
    }

    fn exit_codes(&self) -> String {
        let code = |process: &super::Process| match process.exit {
            Some(Exit::Code(code)) => code.to_string(),
            Some(Exit::Signal(signal)) => (128 + signal).to_string(),
            None => "?".to_owned(),
        };
        format!("exit codes, by rank: {}", Vec::from_iter(self.processes.iter().map(code)).join(","))
    }

    /// Writes the remaining output. After an interrupt it waits only briefly for the reader.
    pub(super) fn finish(mut self) -> Result<()> {
        (self.ending.stopping, self.input, self.ending.give_up_at) = (true, None, None);
        match self.trace.take().map(Trace::finish) {
            Some(Ok(summary)) => self.output.note(&summary),
            Some(Err(error)) => self.fail(error),
            None => {}
        }
        if self.job.options.foreign.prints_exit_codes {
            self.output.note(&self.exit_codes());
        }
        self.output.finish(self.ending.failure.as_ref().is_some_and(|error| !error.message.is_empty()));
        self.flush_output();
        let mut last_chance = None;
        while self.output.backlog() > 0 {
            if self.ending.interrupted.is_some() {
                self.ending.give_up_at = Some(*last_chance.get_or_insert(Instant::now() + LAST_OUTPUT_TIME));
            }
            self.turn()?;
            if last_chance.is_some_and(|time| time <= Instant::now()) {
                // The final message could block behind the same reader.
                self.ending.failure.iter_mut().for_each(|error| error.message.clear());
                break;
            }
        }
        // The very last write may have failed.
        self.flush_output();
        if self.ending.interrupted == Some(true) {
            die_of(SIGINT);
        }
        self.ending.failure.map_or(Ok(()), Err)
    }
}
