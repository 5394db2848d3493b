//! The state machine that follows all ranks of a job and gives the verdicts.
//!
//! It has no socket, thread or clock. Its owner hands in each [`Event`] with the time, then carries out
//! [`Coordinator::actions`], and asks for them again at [`Coordinator::deadline`]. The same events at the same times
//! always give the same actions. The launcher owns one, so does each rendezvous service, and so can a simulation:
//!
//! ```
//! use ringmesh_bootstrap::control::Joining;
//! use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event, Exit};
//! use ringmesh_bootstrap::Cause;
//!
//! let now = std::time::Instant::now();
//! let mut coordinator = Coordinator::new(vec!["a".into(), "b".into()], false);
//! coordinator.handle(now, 0, Event::Joined(Joining::default()));
//! coordinator.handle(now, 1, Event::Exited(Exit::Code(3)));
//! let [Action::End { status: 3, verdict: Some(verdict) }] = &coordinator.actions(now)[..] else { panic!() };
//! assert_eq!(verdict.cause, Cause::RankFailed);
//! ```
//!
//! The first cause decides the verdict and the exit status.

mod cards;
mod deadlock;
mod departure;
mod explain;
mod links;
mod record;
mod restart;
mod signatures;
mod spawn;
mod startup;
mod table;
mod waits;
pub(crate) mod words;

use std::collections::BTreeSet;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::control::{Cause, Down, Joining, RankState, Report, ToRank, Up, Verdict};
use record::{Phase, RankRecord};
pub use spawn::Spawned;
pub use table::{Activity, RankRow, Table};

/// The most warnings that one job prints.
const MOST_WARNINGS: usize = 32;

/// Something that happened to one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// It asks to join.
    Joined(Joining),
    /// It sent a message.
    Up(Up),
    /// Its channel closed.
    Closed,
    /// Its process ended. All that it sent must have been handed over first.
    Exited(Exit),
    /// Its process was stopped, or continued.
    Stopped(bool),
    /// It can no longer be reached.
    Vanished {
        /// The cause, such as "its host was silent for 15 s".
        why: String,
    },
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// By itself, with this status.
    Code(i32),
    /// By this signal.
    Signal(i32),
}

/// What the coordinator's owner must do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Send one message to several ranks.
    Send {
        /// Who gets it.
        ranks: Vec<u32>,
        /// What they get.
        message: ToRank,
    },
    /// Tell the user. The job goes on. The text has no prefix and no last newline.
    Note(String),
    /// The job is over: stop what is left of it. This comes once, and last.
    End {
        /// The job's exit status.
        status: i32,
        /// Why, unless the job succeeded or a note gave the cause already.
        verdict: Option<Verdict>,
    },
}

/// What follows from a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Policy {
    /// The launcher kills the job.
    Kill,
    /// The launcher lets the survivors go on, with errors.
    KeepGoing,
    /// There is no launcher: no process is watched, and none can be killed.
    Unsupervised,
}

/// Follows all ranks of a job and gives the verdicts.
#[derive(Debug)]
pub struct Coordinator {
    ranks: Vec<RankRecord>,
    policy: Policy,
    actions: Vec<Action>,
    cards: cards::Cards,
    /// A logical clock that orders reports and probes.
    clock: u64,
    startup: startup::Startup,
    spawns: spawn::Spawns,
    restart: restart::Restart,
    departures: departure::Departures,
    waits: waits::Waits,
    broken_links: Vec<links::BrokenLink>,
    signatures: signatures::SignatureTable,
    /// The topics of the warnings that have been printed.
    warned: BTreeSet<String>,
    /// The status of each failure that the job outlived, and the rank, if it was one rank's death.
    failures: Vec<(i32, Option<u32>)>,
    /// The latest verdict that the job outlived, until a service takes it.
    verdict: Option<Verdict>,
    ended: bool,
}

impl Coordinator {
    /// For a launched job, given each rank's host.
    pub fn new(hosts: Vec<String>, keep_going: bool) -> Coordinator {
        Coordinator {
            startup: startup::Startup::of(hosts.len()),
            ranks: hosts.into_iter().map(RankRecord::new).collect(),
            policy: if keep_going { Policy::KeepGoing } else { Policy::Kill },
            actions: Vec::new(),
            cards: Default::default(),
            clock: 0,
            spawns: Default::default(),
            restart: Default::default(),
            departures: Default::default(),
            waits: Default::default(),
            broken_links: Vec::new(),
            signatures: Default::default(),
            warned: BTreeSet::new(),
            failures: Vec::new(),
            verdict: None,
            ended: false,
        }
    }

    /// For a job whose processes nobody watches, coordinated from `own_process` (a host key and a pid).
    pub fn unsupervised(size: u32, own_process: (u64, u32)) -> Coordinator {
        let mut coordinator = Coordinator::new(vec![String::new(); size as usize], true);
        coordinator.policy = Policy::Unsupervised;
        coordinator.startup.own_process = Some(own_process);
        coordinator
    }

    /// Takes note of an event. One for an unknown rank, or out of turn, is ignored.
    pub fn handle(&mut self, now: Instant, rank: u32, event: Event) {
        if self.ended || rank as usize >= self.ranks.len() {
            return;
        }
        let Some(event) = self.defer_to_next_program(rank, event) else { return };
        let record = &mut self.ranks[rank as usize];
        match event {
            _ if record.is_being_spawned => self.handle_in_spawn(now, rank, event),
            Event::Joined(joining) => self.joined(now, rank, joining),
            Event::Up(Up::Report(report)) if record.may_report(&report.state) => self.reported(now, rank, report, true),
            Event::Up(Up::LongWait(report)) if record.may_report(&report.state) => {
                self.reported(now, rank, report, false)
            }
            Event::Up(Up::Abort { status, message }) => self.aborted(now, rank, status, &message),
            Event::Up(Up::LookUp { rank: wanted }) => self.look_up(rank, wanted),
            Event::Up(Up::Warning { topic, message }) => self.warn(topic, &message),
            Event::Up(Up::LinkBroken { peer, why }) => self.link_broken(now, rank, peer, why),
            Event::Up(Up::Explain(wait)) => self.waits.questions.push((rank, wait)),
            Event::Up(Up::Acknowledged(ranks)) => self.departures.acknowledged.extend(ranks),
            Event::Up(Up::Report(_) | Up::LongWait(_) | Up::Trace(_) | Up::Ask(..)) => {}
            Event::Closed => self.closed(now, rank),
            Event::Exited(exit) => self.exited(now, rank, exit),
            Event::Stopped(stopped) => record.stopped = stopped,
            Event::Vanished { why } => self.vanished(now, rank, &why),
        }
    }

    /// What to do now. Call it after each batch of events, and at [`Coordinator::deadline`].
    pub fn actions(&mut self, now: Instant) -> Vec<Action> {
        if !self.ended {
            self.check_startup(now);
            self.check_spawns(now);
            self.check_departures(now);
            self.check_restart(now);
            self.check_links(now);
            self.check_waits(now);
        }
        std::mem::take(&mut self.actions)
    }

    /// When time alone may give new actions.
    pub fn deadline(&self) -> Option<Instant> {
        let all = [self.startup.deadline(), self.departures.deadline(), self.links_deadline(), self.waits.deadline()];
        all.into_iter().chain([self.spawns.deadline()]).flatten().min().filter(|_| !self.ended)
    }

    /// Asks every rank for a fresh report, before [`Coordinator::table`].
    pub fn probe_all(&mut self) {
        self.probe((0..self.ranks.len() as u32).collect());
    }

    /// Whether every rank that can answer a probe has.
    pub fn all_answered(&self) -> bool {
        !self.ranks.iter().any(|record| record.phase == Phase::Active && record.probed.is_some() && !record.stopped)
    }

    /// What each rank is doing. One that owes an answer to a probe counts as computing.
    pub fn table(&self, now: Instant) -> Table {
        Table { ranks: (0..).zip(&self.ranks).map(|(rank, record)| record.row(rank, now)).collect() }
    }

    pub(crate) fn take_verdict(&mut self) -> Option<Verdict> {
        self.verdict.take()
    }

    fn reported(&mut self, now: Instant, rank: u32, report: Report, answers_probe: bool) {
        self.clock += 1;
        let mismatch = self.signatures.replace(rank, report.collectives);
        let finalized = report.state == RankState::Finalized;
        self.ranks[rank as usize].update(now, self.clock, report.state, report.traffic, answers_probe);
        if let Some(message) = mismatch {
            // It explains any deadlock or timeout that was about to be announced.
            self.waits.drop_pending_verdict();
            self.fail_job(Verdict::new(Cause::Mismatch, message));
        }
        if finalized {
            self.announce_finalized(rank);
        }
        self.wait_changed(now, rank);
    }

    fn warn(&mut self, topic: String, message: &str) {
        if self.warned.len() < MOST_WARNINGS && self.warned.insert(topic) {
            self.act(Action::Note(format!("warning: {message}")));
        }
    }

    /// A rank has at most one probe to answer, so that a stopped one's socket never fills.
    fn probe(&mut self, mut ranks: Vec<u32>) {
        self.clock += 1;
        ranks.retain(|&rank| self.ranks[rank as usize].start_probe(self.clock));
        self.send(ranks, ToRank::Down(Down::Probe));
    }

    /// Fails the job for a reason that is no single rank's end.
    fn fail_job(&mut self, verdict: Verdict) {
        if self.policy == Policy::Kill {
            return self.end(1, verdict);
        }
        self.note_failure(1, None, &verdict.message);
        if self.policy == Policy::Unsupervised && self.ranks_in(Phase::Active).is_empty() {
            // No call is left to fail with it.
            self.act(Action::Note(verdict.message.clone()));
        }
        self.verdict = Some(verdict.clone());
        self.tell_active(Down::Fail(verdict));
        for record in &mut self.ranks {
            record.failed_epoch = record.observed.take().map(|observed| observed.wait.epoch).or(record.failed_epoch);
        }
    }

    /// Records a failure that does not end the job. With no launcher, the errors of the ranks' calls tell the user.
    fn note_failure(&mut self, status: i32, dead: Option<u32>, message: &str) {
        self.failures.push((status, dead));
        if self.policy == Policy::KeepGoing {
            self.act(Action::Note(message.to_owned()));
        }
    }

    /// That of the first failure. A death that the program has acknowledged is none.
    fn status(&self) -> Option<i32> {
        let counts = |rank: Option<u32>| rank.is_none_or(|rank| !self.departures.acknowledged.contains(&rank));
        self.failures.iter().find(|(_, rank)| counts(*rank)).map(|(status, _)| *status)
    }

    fn end(&mut self, status: i32, mut verdict: Verdict) {
        if let Some((_, earlier)) = self.departures.likely_cause.take() {
            verdict.message = format!("{earlier}\nafter that, {verdict}");
        }
        self.act(Action::End { status: self.status().unwrap_or(status), verdict: Some(verdict) });
    }

    fn tell_active(&mut self, down: Down) {
        self.send(self.ranks_in(Phase::Active), ToRank::Down(down));
    }

    fn send(&mut self, ranks: Vec<u32>, message: ToRank) {
        if !ranks.is_empty() {
            self.act(Action::Send { ranks, message });
        }
    }

    fn act(&mut self, action: Action) {
        if !self.ended {
            self.ended = matches!(action, Action::End { .. });
            self.actions.push(action);
        }
    }

    fn ranks_in(&self, phase: Phase) -> Vec<u32> {
        self.ranks_where(|record| record.phase == phase)
    }

    fn ranks_where(&self, test: impl Fn(&RankRecord) -> bool) -> Vec<u32> {
        (0..).zip(&self.ranks).filter(|(_, record)| test(record)).map(|(rank, _)| rank).collect()
    }

    /// "rank 2 on b", or "ranks 2-5 on b, c".
    fn name(&self, ranks: &[u32]) -> String {
        match words::hosts(ranks.iter().map(|&rank| self.ranks[rank as usize].host.as_str())) {
            hosts if hosts.is_empty() => words::ranks(ranks),
            hosts => format!("{} on {hosts}", words::ranks(ranks)),
        }
    }
}
