//! The launcher's event loop. The coordinator judges the ranks; this adds hosts, signals and streams to its causes.

mod ending;
mod inspection;
mod reports;
mod requests;
mod worlds;

use std::time::Instant;

use nix::sys::signal::Signal::{SIGCONT, SIGTSTP};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Exit};
use ringmesh_bootstrap::dynamic::{Ask, SpawnRequest};
use ringmesh_bootstrap::{Settings, Timer, UniqueId};

use ending::Ending;
use inspection::Inspection;
use requests::{Asker, Requests};
use worlds::{PendingWorld, WorldRequest};

use super::Launch;
use super::input::Input;
use super::nodes::{Nodes, State};
use super::parent::Parent;
use super::pmi::PmiWorld;
use super::ps_server::PsServer;
use super::trace::Trace;
use crate::agent::Survey;
use crate::link::{EVERY_NODE, Frame, ToAgent, Wanted};
use crate::output::Output;
use crate::placement::Planner;
use crate::system::{ENDING_SIGNALS, FORWARDED_SIGNALS, OpenFiles, Signals, Watch};
use crate::tree::{self, Children};
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Event {
    Signals,
    Child(tree::Source),
    Input,
    Output,
    Ps,
    Parent,
}

#[derive(Clone, Default)]
struct Process {
    pid: Option<u32>,
    exit: Option<Exit>,
}

struct Supervisor<'a> {
    job: &'a Launch,
    planner: &'a Planner,
    settings: &'a Settings,
    survey: Survey,
    /// Holds the secret of all the job's worlds.
    id: UniqueId,
    began: Instant,
    signals: Signals,
    children: Children,
    nodes: Nodes,
    /// The worlds whose hosts have not all answered.
    pending: Vec<PendingWorld>,
    /// When the user is told which hosts have not answered.
    slow_start_at: Option<Instant>,
    coordinator: Coordinator,
    requests: Requests,
    pmi: Vec<PmiWorld>,
    /// By rank.
    processes: Vec<Process>,
    output: Output,
    /// What the agents were last told.
    wanted: Wanted,
    input: Option<Input>,
    trace: Option<Trace>,
    ps_server: PsServer,
    inspection: Option<Inspection>,
    time_limit: Option<Timer>,
    /// The user has been told that an agent could not start another.
    noted_flat_start: bool,
    ending: Ending,
}

/// With a `parent`, the job starts with the world that this asks for.
pub(super) fn supervise(
    job: &Launch,
    planner: &Planner,
    settings: &Settings,
    parent: Option<(Parent, SpawnRequest)>,
) -> Result<()> {
    let (options, began) = (&job.options, Instant::now());
    // With nothing to give back, the agent of a job on this host alone is started in the quickest way.
    let needs_many_files = !planner.hosts.is_this_host() || options.output.is_some() || options.error.is_some();
    let tree = job.tree_settings(planner, settings)?;
    let (survey, children) =
        (tree.survey.clone(), Children::new(tree, needs_many_files.then(OpenFiles::raise).flatten()));
    let mut supervisor = Supervisor {
        job,
        planner,
        settings,
        survey,
        id: UniqueId::random()?,
        began,
        output: Output::open(options)?,
        wanted: Wanted::All,
        trace: options.trace.as_deref().map(Trace::create).transpose()?,
        signals: Signals::take(&[&ENDING_SIGNALS[..], &FORWARDED_SIGNALS, &[SIGTSTP, SIGCONT]].concat())?,
        children,
        nodes: Nodes::default(),
        pending: Vec::new(),
        slow_start_at: None,
        coordinator: Coordinator::new(Vec::new(), options.keep_going),
        requests: Requests::default(),
        pmi: Vec::new(),
        processes: Vec::new(),
        input: None,
        ps_server: PsServer::listen(),
        inspection: None,
        time_limit: options.time_limit.map(|limit| Timer::start(began, limit)),
        noted_flat_start: false,
        ending: Ending::default(),
    };
    match parent {
        Some((parent, request)) => {
            supervisor.requests.parent = Some(parent);
            supervisor.on_request(Asker::Parent, Ask::Spawn(request));
        }
        None => supervisor.launch(WorldRequest { programs: job.programs.clone(), spawn: None }, None),
    }
    while !supervisor.children.is_closed() {
        supervisor.turn()?;
    }
    supervisor.finish()
}

impl Supervisor<'_> {
    fn turn(&mut self) -> Result<()> {
        self.children.flush();
        let mut watch = Watch::new();
        watch.readable(&self.signals, Event::Signals);
        self.children.watch(&mut watch, true, Event::Child);
        // Until all hosts have answered, what is typed may be a password for ssh.
        if let Some(input) = self.input.as_ref().filter(|_| self.nodes.in_state(State::Connecting).next().is_none()) {
            input.watch(&mut watch, Event::Input);
        }
        self.output.watch(&mut watch, Event::Output);
        self.ps_server.watch(&mut watch, Event::Ps);
        self.requests.parent.iter().for_each(|parent| watch.readable(parent, Event::Parent));
        watch.until(self.deadline());
        let events = watch.wait()?;

        let now = Instant::now();
        events.into_iter().for_each(|event| self.handle(event, now));
        self.children.advance(now).into_iter().for_each(|arrival| self.on_arrival(arrival, now));
        self.advance_ending(now);
        if !self.ending.is_under_way() {
            self.advance_worlds(now);
            self.advance_pmi(now);
            self.advance_orphans(now);
        }
        self.advance_coordinator(now);
        self.advance_inspection(now);
        self.flush_output();
        if self.wanted != self.output.wanted() {
            self.wanted = self.output.wanted();
            self.broadcast(&ToAgent::Output(self.wanted.clone()));
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let worlds = self.pmi.iter().map(PmiWorld::deadline).chain([self.slow_start_at, self.requests.end_orphans_at]);
        let while_running = worlds.chain([self.coordinator.deadline(), self.time_limit.as_ref().map(Timer::deadline)]);
        let always = [self.ending.deadline(), self.inspection.as_ref().map(Inspection::deadline)];
        while_running.filter(|_| !self.ending.is_under_way()).chain(always).flatten().min()
    }

    fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Signals => {
                while let Some(received) = self.signals.next() {
                    self.on_signal(received.signal, received.from_terminal);
                }
            }
            Event::Child(source) => self.children.serve(source, now),
            Event::Input => {
                let Some((bytes, readers)) = self.input.as_mut().and_then(|it| Some((it.read()?, it.readers()))) else {
                    return;
                };
                self.send(&self.nodes.frames_for(readers, |_| ToAgent::Input, &bytes));
            }
            Event::Output => self.output.on_woken(),
            Event::Parent => self.on_parent_readable(now),
            Event::Ps => self.ps_server.serve(now),
        }
    }

    fn advance_coordinator(&mut self, now: Instant) {
        // A coordinator with no ranks takes its job to be over.
        if !self.ending.is_under_way() && self.nodes.rank_count() > 0 {
            self.coordinator.actions(now).into_iter().for_each(|action| self.act(action));
            self.answer_spawns();
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send { ranks, message } => self.send(&self.nodes.control_frames(ranks, &message)),
            Action::Note(text) => self.output.note(&text),
            Action::End { status, verdict: Some(verdict) } => {
                self.fail(Error::with_status(status as u8, verdict.message))
            }
            // All ranks have ended, and notes have named those that failed.
            Action::End { status, verdict: None } => self.end(status as u8),
        }
    }

    fn send(&mut self, frames: &[Frame]) {
        frames.iter().for_each(|frame| self.children.send(frame));
    }

    fn broadcast(&mut self, order: &ToAgent) {
        self.children.send(&Frame::new(EVERY_NODE, order, &[]));
    }

    fn flush_output(&mut self) {
        self.output.flush(Instant::now()).unwrap_or_else(|error| self.fail(error));
    }
}
