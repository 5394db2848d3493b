//! The launcher's event loop. The coordinator judges the ranks; this adds hosts, signals and streams to its causes.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, *};
use ringmesh_bootstrap::coordinator::{self, Action, Coordinator};
use ringmesh_bootstrap::{Settings, Up};

use super::agents::{Agents, Notice};
use super::assignment::Assignments;
use super::connection::{Phase, Source};
use super::input::{Input, is_in_background};
use super::plan::{Access, Plan, rank_list};
use super::ps_server::{PsServer, Snapshot};
use super::starter::Starter;
use super::trace::Trace;
use super::{Launch, Program};
use crate::error::Context;
use crate::link::{FromAgent, ToAgent, Wanted};
use crate::output::Output;
use crate::system::{OpenFiles, Signals, Watch, die_of};
use crate::{Error, Result};

/// The most time that ranks get to end after another has failed.
const GRACE_AFTER_FAILURE: Duration = Duration::from_millis(500);
/// How long after the ranks should have been killed we stop waiting for a host to confirm it.
const CONFIRMATION_TIME: Duration = Duration::from_secs(3);
/// How long an interrupted launcher waits for a reader to take the last of the output.
const LAST_OUTPUT_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum Event {
    Signals,
    Host(usize, Source),
    Input,
    Output,
    Ps,
}

struct Supervisor<'a> {
    job: &'a Launch,
    plan: &'a Plan,
    began: Instant,
    signals: Signals,
    agents: Agents<'a>,
    coordinator: Coordinator,
    output: Output,
    /// What the agents were last told.
    wanted: Wanted,
    input: Option<Input>,
    trace: Option<Trace>,
    ps_server: PsServer,
    inspections_owed: usize,
    pids: Vec<Option<u32>>,
    /// The first cause of failure.
    failure: Option<Error>,
    /// The ranks have been told to end, so nothing that happens to them is a cause.
    stopping: bool,
    give_up_at: Option<Instant>,
    /// The user asked us to end. True if by Ctrl-C.
    interrupted: Option<bool>,
}

pub(super) fn supervise(job: &Launch, plan: &Plan, settings: &Settings) -> Result<()> {
    let options = &job.options;
    let rank_hosts = plan.rank_hosts();
    let needs_many_files = plan.nodes.len() > 1 || options.output.is_some() || options.error.is_some();
    let starter = Starter::new(&options.hosts, needs_many_files.then(OpenFiles::raise).flatten())?;
    let mut supervisor = Supervisor {
        job,
        plan,
        began: Instant::now(),
        output: Output::open(options, &rank_hosts)?,
        wanted: Wanted::All,
        trace: options.trace.as_ref().map(|path| Trace::create(path, &rank_hosts)).transpose()?,
        signals: Signals::take(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT])?,
        agents: Agents::new(plan, starter, settings),
        coordinator: Coordinator::new(rank_hosts.iter().map(|&host| host.to_owned()).collect(), options.keep_going),
        input: None,
        ps_server: PsServer::listen(),
        inspections_owed: 0,
        pids: vec![None; rank_hosts.len()],
        failure: None,
        stopping: false,
        give_up_at: None,
        interrupted: None,
    };
    supervisor.start().unwrap_or_else(|error| supervisor.fail(error));
    while !supervisor.agents.is_closed() {
        supervisor.turn()?;
    }
    supervisor.finish()
}

impl Supervisor<'_> {
    fn start(&mut self) -> Result<()> {
        let relays_input = self.plan.nodes[self.plan.node_of[0]].access != Access::Local || is_in_background();
        self.input = relays_input.then(Input::open).transpose().context("cannot use our input")?;
        let assignments = Assignments::new(self.job, self.plan, self.output.capturing())?;
        self.plan.nodes.iter().try_for_each(|node| self.agents.connect(assignments.orders(node, relays_input)?))
    }

    fn turn(&mut self) -> Result<()> {
        let mut watch = Watch::new();
        watch.readable(&self.signals, Event::Signals);
        self.agents.watch(&mut watch, Event::Host);
        // Until all hosts have answered, what is typed may be a password for ssh.
        if let Some(input) = self.input.as_ref().filter(|_| self.agents.count_in(Phase::Connecting) == 0) {
            input.watch(&mut watch, Event::Input);
        }
        self.output.watch(&mut watch, Event::Output);
        self.ps_server.watch(&mut watch, Event::Ps);
        watch.until(self.coordinator.deadline().filter(|_| !self.stopping));
        watch.until(self.give_up_at);
        let events = watch.wait()?;

        let now = Instant::now();
        events.into_iter().for_each(|event| self.handle(event, now));
        self.agents.advance(now).into_iter().for_each(|notice| self.on_notice(notice, now));
        if self.give_up_at.take_if(|give_up_at| *give_up_at <= now).is_some() {
            self.note_hosts_in(Phase::Running, "no word that the ranks have ended from");
            self.agents.abandon(Phase::Running);
        }
        if !self.stopping {
            self.coordinator.actions(now).into_iter().for_each(|action| self.act(action));
        }
        if self.ps_server.is_due(now, || self.inspections_owed == 0 && self.coordinator.all_answered()) {
            self.ps_server.answer(&self.snapshot(now));
        }
        self.flush_output();
        if self.wanted != self.output.wanted() {
            self.wanted = self.output.wanted();
            self.agents.broadcast(&ToAgent::Output(self.wanted.clone()));
        }
        self.agents.flush();
        Ok(())
    }

    fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Signals => {
                while let Some(received) = self.signals.next() {
                    self.on_signal(received.signal, received.from_terminal);
                }
            }
            Event::Host(node, source) => self.agents.serve(node, source, now),
            Event::Input => self.input.as_mut().and_then(Input::read).iter().for_each(|it| self.agents.send_input(it)),
            Event::Output => self.output.on_woken(),
            Event::Ps if self.ps_server.serve(now) => {
                self.coordinator.probe_all();
                self.agents.broadcast(&ToAgent::Inspect);
                self.inspections_owed = self.agents.count_in(Phase::Running);
            }
            Event::Ps => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, from_terminal: bool) {
        match signal {
            SIGCHLD => {}
            SIGUSR1 | SIGUSR2 => self.agents.broadcast(&ToAgent::Signal(signal as i32)),
            SIGTSTP => {
                self.agents.broadcast(&ToAgent::Signal(SIGSTOP as i32));
                self.agents.broadcast(&ToAgent::Suspended);
                self.agents.flush();
                let _ = nix::sys::signal::raise(SIGSTOP);
                self.agents.reset_timeout();
                self.agents.broadcast(&ToAgent::Signal(SIGCONT as i32));
            }
            SIGCONT => self.agents.reset_timeout(),
            _ => {
                // A second Ctrl-C kills at once. Only keys count, since `timeout` signals both us and our group.
                let insists = self.interrupted.replace(from_terminal && signal == SIGINT).is_some() && from_terminal;
                if insists || !self.stopping {
                    self.stop(signal, if insists { Duration::ZERO } else { self.job.options.grace });
                }
                self.failure.get_or_insert(Error::with_status(128 + signal as u8, format!("stopped by {signal}")));
            }
        }
    }

    fn on_notice(&mut self, notice: Notice, now: Instant) {
        let name = |node: usize| self.plan.nodes[node].host.name.as_str();
        match notice {
            Notice::Message(node, message, payload) => self.on_message(node, *message, payload, now),
            Notice::Unreachable(node, why) => self.fail(Error::new(format!("cannot start on {}: {why}", name(node)))),
            Notice::Lost(node, why) => {
                let ranks = self.plan.nodes[node].ranks.iter().map(|&(rank, _)| rank);
                if !self.job.options.keep_going {
                    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
                    return self.fail(Error::new(format!(
                        "lost host {} ({noun} {}): {why}",
                        name(node),
                        rank_list(ranks)
                    )));
                }
                for rank in ranks {
                    self.coordinator.handle(now, rank, coordinator::Event::Vanished { why: why.clone() });
                }
            }
            Notice::SlowStart => self.note_hosts_in(Phase::Connecting, "still waiting for an answer from"),
        }
    }

    fn note_hosts_in(&mut self, phase: Phase, words: &str) {
        let mut names = self.agents.nodes_in(phase).map(|node| self.plan.nodes[node].host.name.as_str());
        let shown: Vec<&str> = names.by_ref().take(8).collect();
        let more = if names.next().is_some() { " and more" } else { "" };
        if !shown.is_empty() {
            self.output.note(&format!("{words} {}{more}", shown.join(", ")));
        }
    }

    fn on_message(&mut self, node: usize, message: FromAgent, payload: Vec<u8>, now: Instant) {
        match message {
            FromAgent::Started { rank, .. } | FromAgent::Output { rank, .. } | FromAgent::Event { rank, .. }
                if self.plan.node_of.get(rank as usize) != Some(&node) => {}
            FromAgent::Started { rank, pid } => self.pids[rank as usize] = Some(pid),
            FromAgent::Output { rank, stream } => self.output.print(rank, stream, payload),
            FromAgent::Event { rank, event: coordinator::Event::Up(Up::Trace(events)) } => {
                if let Some(trace) = &mut self.trace {
                    trace.record(rank, events);
                }
            }
            FromAgent::Event { rank, event } => {
                if matches!(event, coordinator::Event::Exited(_)) {
                    self.output.retire(rank);
                }
                self.coordinator.handle(now, rank, event);
            }
            FromAgent::Failed(error) => self.fail(error),
            FromAgent::InputTaken(count) => self.input.iter_mut().for_each(|input| input.on_taken(count)),
            FromAgent::Inspected => self.inspections_owed = self.inspections_owed.saturating_sub(1),
            FromAgent::Heartbeat | FromAgent::Finished => {}
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send { ranks, message } => self.agents.send_control(ranks, &message),
            Action::Note(text) => self.output.note(&text),
            Action::End { status, verdict: Some(verdict) } => {
                self.fail(Error::with_status(status as u8, verdict.message))
            }
            Action::End { status: 0, verdict: None } => {}
            // All ranks have ended, and notes have named those that failed.
            Action::End { status, verdict: None } => {
                self.failure.get_or_insert(Error::with_status(status as u8, ""));
            }
        }
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        if !self.stopping {
            self.stop(SIGTERM, self.job.options.grace.min(GRACE_AFTER_FAILURE));
        }
    }

    fn stop(&mut self, signal: Signal, grace: Duration) {
        (self.stopping, self.input) = (true, None);
        self.agents.abandon(Phase::Connecting);
        self.agents.broadcast(&ToAgent::Stop { signal: signal as i32, grace });
        self.agents.flush();
        self.give_up_at = Some(Instant::now() + grace + CONFIRMATION_TIME);
    }

    fn flush_output(&mut self) {
        self.output.flush(Instant::now()).unwrap_or_else(|error| self.fail(error));
    }

    fn snapshot(&self, now: Instant) -> Snapshot {
        let mut table = self.coordinator.table(now);
        table.ranks.iter_mut().zip(&self.pids).for_each(|(row, &pid)| row.pid = row.pid.or(pid));
        let command = self.job.programs.iter().map(Program::command_line).collect::<Vec<_>>().join(" : ");
        Snapshot { job: std::process::id(), command, seconds: (now - self.began).as_secs_f64(), table }
    }

    /// Writes the remaining output. After an interrupt it waits only briefly for the reader.
    fn finish(mut self) -> Result<()> {
        (self.stopping, self.input, self.give_up_at) = (true, None, None);
        match self.trace.take().map(Trace::finish) {
            Some(Ok(summary)) => self.output.note(&summary),
            Some(Err(error)) => self.fail(error),
            None => {}
        }
        self.output.finish(self.failure.as_ref().is_some_and(|error| !error.message.is_empty()));
        self.flush_output();
        while self.output.backlog() > 0 {
            if self.interrupted.is_some() {
                let give_up_at = *self.give_up_at.get_or_insert(Instant::now() + LAST_OUTPUT_TIME);
                self.turn()?;
                if give_up_at <= Instant::now() {
                    // The final message could block behind the same reader.
                    self.failure.iter_mut().for_each(|error| error.message.clear());
                    break;
                }
            } else {
                self.turn()?;
            }
        }
        // The very last write may have failed.
        self.flush_output();
        if self.interrupted == Some(true) {
            die_of(SIGINT);
        }
        self.failure.map_or(Ok(()), Err)
    }
}
