//! The connection to one agent, from the start of `ssh` to its end.

use std::fs::File;
use std::io::Read;
use std::process::Child;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::plan::{Access, Node};
use super::starter::{AGENT_WANTED, Started, Starter};
use crate::error::Context;
use crate::link::{FromAgent, GREETING, Heartbeat, Link, ToAgent, frame};
use crate::system::{Watch, is_transient};
use crate::{Error, Result};

/// How long `ssh` or `srun` gets to end by itself once the link has.
const EXIT_TIME: Duration = Duration::from_secs(1);
/// How much of the end of its standard error is kept, and how many lines of that are shown.
const STDERR_BYTES: usize = 4096;
const STDERR_LINES: usize = 3;

/// What can wake a connection.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Link,
    Writable,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// No agent has greeted us yet.
    Connecting,
    Running,
    /// The link is closed; the process has until then to exit.
    Closing(Instant),
    Closed,
}

pub(super) struct Connection {
    process: Child,
    link: Option<Link>,
    error_pipe: Option<File>,
    stderr_tail: Vec<u8>,
    heartbeat: Option<Heartbeat>,
    /// The orders that wait for the greeting.
    deferred: Vec<Rc<Vec<u8>>>,
    phase: Phase,
    greeted: bool,
    /// The agent said that it was done, or we gave up on it.
    settled: bool,
    timeout: Option<Duration>,
    access: Access,
    program: String,
}

impl Connection {
    pub(super) fn open(starter: &Starter, node: &Node, host_timeout: Duration) -> Result<Connection> {
        let Started { process, link, error_pipe } = starter.start(&node.host, node.access)?;
        Ok(Connection {
            process,
            link: Some(link),
            error_pipe,
            stderr_tail: Vec::new(),
            heartbeat: None,
            deferred: Vec::new(),
            phase: Phase::Connecting,
            greeted: false,
            settled: false,
            // On our own host a death cannot go unnoticed, and an idle job should not wake anyone.
            timeout: (node.access != Access::Local).then_some(host_timeout),
            access: node.access,
            program: starter.program(node.access).to_owned(),
        })
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn was_greeted(&self) -> bool {
        self.greeted
    }

    pub(super) fn send(&mut self, order: &ToAgent, payload: &[u8]) {
        self.send_frame(frame(order, payload));
    }

    pub(super) fn send_frame(&mut self, frame: Rc<Vec<u8>>) {
        match &mut self.link {
            // Before the greeting, a remote shell would read orders as commands.
            Some(link) if self.greeted || self.access == Access::Local => link.send_bytes(frame),
            Some(_) => self.deferred.push(frame),
            None => {}
        }
    }

    pub(super) fn flush(&mut self) {
        self.link.iter_mut().for_each(Link::flush);
    }

    pub(super) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: impl Fn(Source) -> Event) {
        self.error_pipe.iter().for_each(|pipe| watch.readable(pipe, event(Source::Stderr)));
        self.link.iter().for_each(|link| link.watch(watch, event(Source::Link), event(Source::Writable)));
        watch.until(self.heartbeat.as_ref().and_then(Heartbeat::deadline));
        watch.until(if let Phase::Closing(until) = self.phase { Some(until) } else { None });
    }

    /// The agent's messages. An error says why the host is of no more use.
    pub(super) fn serve(
        &mut self,
        source: Source,
        starter: &Starter,
        now: Instant,
    ) -> Result<Vec<(FromAgent, Vec<u8>)>> {
        match source {
            Source::Link => return self.receive(starter, now),
            Source::Stderr => self.read_stderr(),
            Source::Writable => {}
        }
        Ok(Vec::new())
    }

    /// Does what time or the end of the process has made due. Returns why the host is lost, if it now is.
    pub(super) fn advance(&mut self, now: Instant) -> Option<String> {
        if let Some(silence) = self.heartbeat.as_ref().and_then(|heartbeat| heartbeat.silence(now)) {
            return Some(format!("it was {silence}"));
        }
        if self.heartbeat.as_mut().is_some_and(|heartbeat| heartbeat.is_due(now)) {
            self.send(&ToAgent::Heartbeat, &[]);
        }
        let Phase::Closing(until) = self.phase else { return None };
        let status = match self.process.try_wait() {
            Ok(None) if now < until => return None,
            // Our own agent is left to finish: it may be waiting for a rank that is stuck in the kernel.
            Ok(None) if self.access == Access::Local => None,
            Ok(None) => {
                let _ = self.process.kill().and_then(|()| self.process.wait());
                None
            }
            outcome => outcome.ok().flatten(),
        };
        self.phase = Phase::Closed;
        self.read_stderr();
        self.error_pipe = None;
        let ending = status.map_or("its link closed".to_owned(), |status| format!("{} ended ({status})", self.program));
        (!self.settled).then(|| self.with_stderr(&ending))
    }

    /// Restarts the host timeout, after this process was suspended.
    pub(super) fn reset_timeout(&mut self, now: Instant) {
        self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
    }

    /// Hangs up. An agent that still lives will notice, and end its ranks.
    pub(super) fn abandon(&mut self, now: Instant) {
        self.settled = true;
        if matches!(self.phase, Phase::Connecting | Phase::Running) {
            self.close(now);
            if self.access != Access::Local {
                let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM);
            }
        }
    }

    pub(super) fn with_stderr(&self, cause: &str) -> String {
        let text = String::from_utf8_lossy(&self.stderr_tail);
        let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        match lines[lines.len().saturating_sub(STDERR_LINES)..].join(" | ") {
            tail if tail.is_empty() => cause.to_owned(),
            tail => format!("{cause}: {tail}"),
        }
    }

    fn receive(&mut self, starter: &Starter, now: Instant) -> Result<Vec<(FromAgent, Vec<u8>)>> {
        let Some(link) = &mut self.link else { return Ok(Vec::new()) };
        let is_open = link.fill();
        self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
        while let Some(line) = (!self.greeted).then(|| link.next_line()).flatten() {
            if let Some(system) = line.strip_prefix(AGENT_WANTED) {
                link.send_bytes(starter.agent_for(system.trim())?);
            } else if line == GREETING {
                (self.greeted, self.phase) = (true, Phase::Running);
                if let Some(timeout) = self.timeout {
                    link.send(&ToAgent::StartHeartbeats { timeout }, &[]);
                    self.heartbeat = Some(Heartbeat::new(timeout, now));
                }
                self.deferred.drain(..).for_each(|frame| link.send_bytes(frame));
                self.stderr_tail.clear();
            } else if line == format!("{GREETING}\r") {
                return Err(Error::new("its remote shell uses a terminal; give ssh the flag -T"));
            } else {
                // A login that is refused may say why on either stream.
                self.stderr_tail.extend(format!("{line}\n").bytes());
                self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
            }
        }
        let mut all = Vec::new();
        while self.greeted && !self.settled {
            let Some((message, payload)) = link.next().context("its agent sent a malformed message")? else { break };
            self.settled = matches!(message, FromAgent::Finished);
            all.push((message, payload));
        }
        if self.settled || !is_open {
            self.close(now);
        }
        Ok(all)
    }

    fn close(&mut self, now: Instant) {
        (self.link, self.heartbeat, self.phase) = (None, None, Phase::Closing(now + EXIT_TIME));
    }

    fn read_stderr(&mut self) {
        let Some(pipe) = &self.error_pipe else { return };
        let limit = 64 << 10;
        match pipe.take(limit).read_to_end(&mut self.stderr_tail) {
            Ok(count) if count as u64 == limit => {}
            Err(error) if is_transient(&error) => {}
            _ => self.error_pipe = None,
        }
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
    }
}
