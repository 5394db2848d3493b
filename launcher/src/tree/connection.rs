//! The connection to one agent, from the start of `ssh` to its end.

use std::fs::File;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringmesh_bootstrap::Timer;

use super::Access;
use super::starter::{AGENT_WANTED, Started, Starter};
use crate::error::Context;
use crate::link::{Frame, GREETING, Heartbeat, Link, NEIGHBOUR, Setup, ToNeighbour};
use crate::system::{Watch, read_available};
use crate::{Error, Result};

/// How long `ssh` or `srun` gets to end by itself once the link has.
const EXIT_TIME: Duration = Duration::from_secs(1);
/// How much of the end of its standard error is kept, and how many lines of that are shown.
const STDERR_BYTES: usize = 4096;
const STDERR_LINES: usize = 3;

/// What can wake a connection.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Link,
    Writable,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// No agent has greeted us yet; one has so long.
    Connecting(Timer),
    Running,
    /// The link is closed; the process has until then to exit.
    Closing(Instant),
    Closed,
}

pub(super) struct Connection {
    process: Child,
    /// Once the process has been reaped, its id may be anyone's.
    exit: Option<ExitStatus>,
    link: Option<Link>,
    error_pipe: Option<File>,
    stderr_tail: Vec<u8>,
    heartbeat: Option<Heartbeat>,
    /// The orders that wait for the greeting.
    deferred: Vec<Frame>,
    phase: Phase,
    greeted: bool,
    /// The agent said that it was done, or we gave up on it.
    settled: bool,
    timeout: Option<Duration>,
    access: Access,
    program: String,
}

impl Connection {
    /// Starts the agent, which has `patience` to answer.
    pub(super) fn open(starter: &Starter, setup: Setup, patience: Duration) -> Result<Connection> {
        let access = setup.target.access;
        let Started { process, link, error_pipe } = starter.start(&setup.target)?;
        let mut connection = Connection {
            process,
            exit: None,
            link: Some(link),
            error_pipe,
            stderr_tail: Vec::new(),
            heartbeat: None,
            deferred: Vec::new(),
            phase: Phase::Connecting(Timer::start(Instant::now(), patience)),
            greeted: false,
            settled: false,
            // On our own host a death cannot go unnoticed, and an idle job should not wake anyone.
            timeout: (access != Access::Local).then_some(setup.settings.host_timeout),
            access,
            program: starter.program(access).to_owned(),
        };
        connection.send(&Frame::new(NEIGHBOUR, &ToNeighbour::Setup(Box::new(setup)), &[]));
        Ok(connection)
    }

    /// The process that leads to the agent, while it is ours.
    pub(super) fn pid(&self) -> Option<Pid> {
        self.exit.is_none().then(|| Pid::from_raw(self.process.id() as i32))
    }

    /// For an owner that reaps all its children itself.
    pub(super) fn on_exit(&mut self, status: ExitStatus) {
        self.exit = Some(status);
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn was_greeted(&self) -> bool {
        self.greeted
    }

    pub(super) fn send(&mut self, frame: &Frame) {
        match &mut self.link {
            // Before the greeting, a remote shell would read orders as commands.
            Some(link) if self.greeted || self.access == Access::Local => link.send(frame),
            Some(_) => self.deferred.push(frame.clone()),
            None => {}
        }
    }

    pub(super) fn flush(&mut self) {
        self.link.iter_mut().for_each(Link::flush);
    }

    /// Unless it `listens`, what the agent sends stays in the link.
    pub(super) fn watch<'a, Event>(
        &'a self,
        watch: &mut Watch<'a, Event>,
        listens: bool,
        event: impl Fn(Source) -> Event,
    ) {
        self.error_pipe.iter().for_each(|pipe| watch.readable(pipe, event(Source::Stderr)));
        if let Some(link) = &self.link {
            link.watch_output(watch, event(Source::Writable));
            if listens {
                link.watch_input(watch, event(Source::Link));
            }
        }
        watch.until(self.heartbeat.as_ref().and_then(Heartbeat::deadline));
        watch.until(match self.phase {
            Phase::Connecting(patience) => Some(patience.deadline()),
            Phase::Closing(until) => Some(until),
            Phase::Running | Phase::Closed => None,
        });
    }

    /// Whether the agent has had its time to answer, and has not.
    pub(super) fn is_overdue(&mut self, now: Instant) -> bool {
        if let Phase::Connecting(patience) = &mut self.phase { patience.expired(now) } else { false }
    }

    /// The frames for the launcher. An error says why the host is of no more use.
    pub(super) fn serve(&mut self, source: Source, starter: &Starter, now: Instant) -> Result<Vec<Frame>> {
        match source {
            Source::Link => return self.receive(starter, now),
            Source::Stderr => self.read_stderr(),
            Source::Writable => {}
        }
        Ok(Vec::new())
    }

    /// Does what time or the end of the process has made due. Returns why the host is lost, if it now is.
    pub(super) fn advance(&mut self, now: Instant) -> Option<String> {
        if let Some(silence) = self.heartbeat.as_mut().and_then(|heartbeat| heartbeat.silence(now)) {
            return Some(format!("it was {silence}"));
        }
        if self.heartbeat.as_mut().is_some_and(|heartbeat| heartbeat.is_due(now)) {
            self.send(&Frame::new(NEIGHBOUR, &ToNeighbour::Heartbeat, &[]));
        }
        let Phase::Closing(until) = self.phase else { return None };
        self.exit = self.exit.or_else(|| self.process.try_wait().ok().flatten());
        let status = self.exit;
        if status.is_none() && now < until {
            return None;
        }
        // Our own agent is left to finish: it may be waiting for a rank that is stuck in the kernel.
        if status.is_none() && self.access != Access::Local {
            self.exit = self.process.kill().and_then(|()| self.process.wait()).ok();
        }
        self.phase = Phase::Closed;
        self.read_stderr();
        self.error_pipe = None;
        let ending = status.map_or("its link closed".to_owned(), |status| format!("{} ended ({status})", self.program));
        (!self.settled).then(|| self.with_stderr(&ending))
    }

    /// Restarts the host timeout, after a time in which we did not listen.
    pub(super) fn reset_timeout(&mut self, now: Instant) {
        self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
    }

    /// Hangs up. An agent that still lives will notice, and end its ranks.
    pub(super) fn abandon(&mut self, now: Instant) {
        self.settled = true;
        if matches!(self.phase, Phase::Connecting(_) | Phase::Running) {
            self.close(now);
            if let Some(pid) = self.pid().filter(|_| self.access != Access::Local) {
                let _ = kill(pid, Signal::SIGTERM);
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

    fn receive(&mut self, starter: &Starter, now: Instant) -> Result<Vec<Frame>> {
        let Some(link) = &mut self.link else { return Ok(Vec::new()) };
        let is_open = link.fill();
        self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
        while let Some(line) = (!self.greeted).then(|| link.next_line()).flatten() {
            if let Some(system) = line.strip_prefix(AGENT_WANTED) {
                link.send_bytes(starter.agent_for(system.trim())?);
            } else if line == GREETING {
                (self.greeted, self.phase) = (true, Phase::Running);
                self.heartbeat = self.timeout.map(|timeout| Heartbeat::new(timeout, now));
                self.deferred.drain(..).for_each(|frame| link.send(&frame));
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
            let Some(frame) = link.next() else { break };
            if frame.node() == NEIGHBOUR {
                let message = frame.message().context("its agent sent a malformed message")?;
                if let (ToNeighbour::Address(host), Some(heartbeat)) = (&message, &mut self.heartbeat) {
                    heartbeat.set_address(*host);
                }
                self.settled = matches!(message, ToNeighbour::Goodbye);
            } else {
                all.push(frame);
            }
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
        self.error_pipe.take_if(|pipe| !read_available(&*pipe, 64 << 10, &mut self.stderr_tail));
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
    }
}
