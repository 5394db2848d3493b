//! The tree of agents. The launcher starts a few, each of those starts a few more, and frames travel along its links.
//!
//! The launcher and every agent own one [`Children`]. Frames carry a node's number, so no parent decodes what it relays.

pub(crate) mod callback;
mod connection;
mod routes;
mod scheduler_tool;
mod starter;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use connection::{Connection, Phase};
pub(crate) use routes::Routes;
pub(crate) use scheduler_tool::{SchedulerTool, SlurmShare};
use starter::Starter;

use crate::Error;
use crate::agent::Survey;
use crate::link::{EVERY_NODE, Environment, Frame, LostBranch, NodeId, Setup};
use crate::system::{OpenFiles, Watch};

/// How long an agent waits for a child to answer. Then the launcher tries that host itself.
const RELAY_PATIENCE: Duration = Duration::from_secs(20);

/// How a host's agent is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Local,
    RemoteShell,
    Scheduler(SchedulerTool),
}

impl Access {
    /// Whether the same command works from any host of the job.
    fn can_relay(self) -> bool {
        matches!(self, Access::RemoteShell | Access::Scheduler(SchedulerTool::Srun(_)))
    }
}

/// A host that is to get an agent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    pub node: NodeId,
    /// As the remote shell wants it.
    pub name: String,
    pub access: Access,
}

/// What holds for all agents of a job.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TreeSettings {
    /// The most children of one parent.
    pub fan_out: usize,
    /// A program and its first arguments.
    pub remote_shell: Vec<String>,
    /// Where the scheduler's starter is installed.
    pub tool_path: Option<PathBuf>,
    /// Sent to the agents that start others.
    pub launcher_environment: Option<Environment>,
    pub host_timeout: Duration,
    pub join_timeout: Duration,
    /// How long ranks get to end after a signal.
    pub grace: Duration,
    pub survey: Survey,
}

impl TreeSettings {
    /// Whether these are the settings of an agent that starts others.
    fn is_of_relay(&self) -> bool {
        self.launcher_environment.is_some()
    }

    fn describe_silence(&self) -> String {
        match self.is_of_relay() {
            true => "no answer in time".to_owned(),
            false => format!("no answer in {} s (--join-timeout)", self.join_timeout.as_secs_f64()),
        }
    }
}

/// What can wake `Children`.
#[derive(Clone, Copy)]
pub(crate) struct Source(usize, connection::Source);

/// Something that has come up from the children.
pub(crate) enum Arrival {
    Frame(Frame),
    Lost(LostBranch),
}

/// The connections from the launcher, or from an agent, to the agents that it has started.
pub(crate) struct Children {
    settings: TreeSettings,
    starter: Starter,
    routes: Routes,
    /// One for each branch of `routes`, unless it could not be opened.
    connections: Vec<Option<Connection>>,
    arrivals: Vec<Arrival>,
}

impl Children {
    /// `open_files` is the limit that children get back.
    pub(crate) fn new(settings: TreeSettings, open_files: Option<OpenFiles>) -> Children {
        let starter = Starter::new(&settings, open_files);
        Children { settings, starter, routes: Routes::default(), connections: Vec::new(), arrivals: Vec::new() }
    }

    /// Starts an agent on each of `targets`. Each reports `FromAgent::Ready`, or its branch is reported lost.
    pub(crate) fn start(&mut self, targets: Vec<Target>) {
        self.start_branches(targets, self.settings.fan_out);
    }

    /// Whether `start` would need no other agent for these.
    pub(crate) fn would_start_directly(&self, targets: &[Target]) -> bool {
        targets.iter().filter(|target| target.access.can_relay()).count() <= self.settings.fan_out
    }

    /// As `start`, with each of them as a child of ours.
    pub(crate) fn start_directly(&mut self, targets: Vec<Target>) {
        self.start_branches(targets, usize::MAX);
    }

    fn start_branches(&mut self, targets: Vec<Target>, fan_out: usize) {
        let ours = &self.settings.launcher_environment;
        let patience =
            self.settings.join_timeout.min(if self.settings.is_of_relay() { RELAY_PATIENCE } else { Duration::MAX });
        for mut descendants in self.routes.add(targets, fan_out) {
            let target = descendants.remove(0);
            let environment = || ours.clone().unwrap_or_else(|| std::env::vars_os().collect());
            let launcher_environment = (!descendants.is_empty()).then(environment);
            let settings = TreeSettings { launcher_environment, ..self.settings.clone() };
            let opened = Connection::open(&self.starter, Setup { target, descendants, settings }, patience);
            let nodes = self.routes.nodes(self.connections.len());
            let lost = |error| self.arrivals.push(Arrival::Lost(LostBranch { nodes, was_reached: false, error }));
            self.connections.push(opened.map_err(lost).ok());
        }
    }

    /// Passes a frame on to the nodes that it is for.
    pub(crate) fn send(&mut self, frame: &Frame) {
        self.connections[self.routes.toward(frame.node())].iter_mut().flatten().for_each(|child| child.send(frame));
    }

    pub(crate) fn flush(&mut self) {
        self.open().for_each(Connection::flush);
    }

    /// Whether all children have ended, and all their news has been taken.
    pub(crate) fn is_closed(&self) -> bool {
        self.arrivals.is_empty() && self.connections.iter().flatten().all(|child| child.phase() == Phase::Closed)
    }

    /// Hangs up on the hosts that have not answered yet.
    pub(crate) fn abandon_connecting(&mut self) {
        let connecting = self.open().filter(|child| matches!(child.phase(), Phase::Connecting(_)));
        connecting.for_each(|child| child.abandon(Instant::now()));
    }

    pub(crate) fn abandon_all(&mut self) {
        self.open().for_each(|child| child.abandon(Instant::now()));
    }

    /// Restarts the host timeouts, after a time in which we did not listen.
    pub(crate) fn reset_timeouts(&mut self) {
        self.open().for_each(|child| child.reset_timeout(Instant::now()));
    }

    /// Whether this process leads to a child.
    pub(crate) fn owns(&self, pid: Pid) -> bool {
        self.connections.iter().flatten().any(|child| child.pid() == Some(pid))
    }

    /// For an owner that reaps all its child processes itself.
    pub(crate) fn on_exit(&mut self, pid: Pid, status: ExitStatus) {
        self.open().filter(|child| child.pid() == Some(pid)).for_each(|child| child.on_exit(status));
    }

    /// Unless it `listens`, what the children send stays in their links.
    pub(crate) fn watch<'a, Event>(
        &'a self,
        watch: &mut Watch<'a, Event>,
        listens: bool,
        event: impl Fn(Source) -> Event,
    ) {
        for (branch, child) in self.connections.iter().enumerate() {
            child.iter().for_each(|child| child.watch(watch, listens, |source| event(Source(branch, source))));
        }
        watch.until((!self.arrivals.is_empty()).then(Instant::now));
    }

    pub(crate) fn serve(&mut self, Source(branch, source): Source, now: Instant) {
        let Some(child) = &mut self.connections[branch] else { return };
        match child.serve(source, &self.starter, now) {
            Ok(frames) => {
                let belongs =
                    |frame: &Frame| frame.node() != EVERY_NODE && self.routes.toward(frame.node()).contains(&branch);
                self.arrivals.extend(frames.into_iter().filter(belongs).map(Arrival::Frame));
            }
            Err(error) => self.give_up(branch, error.message, now),
        }
    }

    /// Does what time has made due, and returns all that has arrived since the last call.
    pub(crate) fn advance(&mut self, now: Instant) -> Vec<Arrival> {
        for branch in 0..self.connections.len() {
            let Some(child) = &mut self.connections[branch] else { continue };
            let why = match child.is_overdue(now) {
                true => Some(child.with_stderr(&self.settings.describe_silence())),
                false => child.advance(now),
            };
            why.into_iter().for_each(|why| self.give_up(branch, why, now));
        }
        std::mem::take(&mut self.arrivals)
    }

    fn give_up(&mut self, branch: usize, why: String, now: Instant) {
        let Some(child) = &mut self.connections[branch] else { return };
        child.abandon(now);
        let (nodes, was_reached) = (self.routes.nodes(branch), child.was_greeted());
        self.arrivals.push(Arrival::Lost(LostBranch { nodes, was_reached, error: Error::new(why) }));
    }

    fn open(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.connections.iter_mut().flatten()
    }
}
