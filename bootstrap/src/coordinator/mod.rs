//! The judge of a job, free of I/O: events go in, actions come out.
//!
//! The launcher drives one, and so does each rendezvous service. The first cause decides the message and the status.
//! A verdict on waiting ranks is held back for a moment while all are probed, so that its table is fresh and whole.

mod cards;
mod deadlock;
mod departure;
mod marks;
mod member;
mod roll_call;
mod table;
mod waits;
pub(crate) mod words;

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::control::{Down, Joining, RankState, Report, ToRank, Up};
use member::{Member, Phase};
pub use table::{Activity, RankRow, Table};
use waits::Inquiry;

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

/// What the coordinator's owner must do. Texts have no prefix and no last newline.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Send one message to several ranks.
    Send {
        /// Who gets it.
        ranks: Vec<u32>,
        /// What they get.
        message: ToRank,
    },
    /// Tell the user. The job goes on.
    Note(String),
    /// The job is over: stop what is left of it. This comes once, and last.
    End {
        /// The job's exit status.
        status: i32,
        /// The cause, unless there is none or a note gave it already.
        message: Option<String>,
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
    members: Vec<Member>,
    policy: Policy,
    actions: Vec<Action>,
    cards: cards::Cards,
    marks: marks::Ledger,
    /// Orders reports and probes.
    clock: u64,
    /// A report has come since the last search for a deadlock.
    unsearched: bool,
    inquiry: Option<Inquiry>,
    roll_call: roll_call::RollCall,
    noted_long_wait: bool,
    /// The first rank that left quietly, in words. If the job fails later, that is the likely cause.
    suspicion: Option<(u32, String)>,
    /// The status of the first failure that the job outlived.
    status: Option<i32>,
    /// The latest verdict that the job outlived, until a service takes it.
    verdict: Option<String>,
    ended: bool,
}

impl Coordinator {
    /// For a launched job, given each rank's host.
    pub fn new(hosts: Vec<String>, keep_going: bool) -> Coordinator {
        Coordinator {
            members: hosts.into_iter().map(Member::new).collect(),
            policy: if keep_going { Policy::KeepGoing } else { Policy::Kill },
            actions: Vec::new(),
            cards: cards::Cards::default(),
            marks: marks::Ledger::default(),
            clock: 0,
            unsearched: false,
            inquiry: None,
            roll_call: roll_call::RollCall::default(),
            noted_long_wait: false,
            suspicion: None,
            status: None,
            verdict: None,
            ended: false,
        }
    }

    /// For a job whose processes nobody watches, coordinated from the process `home` (host key and pid).
    pub(crate) fn unsupervised(size: u32, home: (u64, u32)) -> Coordinator {
        let mut coordinator = Coordinator::new(vec![String::new(); size as usize], true);
        coordinator.policy = Policy::Unsupervised;
        coordinator.roll_call.home = Some(home);
        coordinator
    }

    /// Takes note of an event. One for an unknown rank, or out of turn, is ignored.
    pub fn handle(&mut self, now: Instant, rank: u32, event: Event) {
        let Some(member) = self.members.get_mut(rank as usize).filter(|_| !self.ended) else { return };
        match event {
            Event::Joined(joining) => self.joined(now, rank, joining),
            Event::Up(Up::Report(report)) if member.may_report(&report.state) => self.reported(now, rank, report),
            Event::Up(Up::Abort { status, message }) => self.aborted(now, rank, status, &message),
            Event::Up(Up::LookUp { rank: wanted }) => self.look_up(rank, wanted),
            Event::Up(Up::Report(_) | Up::Trace(_) | Up::Ask(..) | Up::Acknowledged(_)) => {}
            Event::Closed => self.closed(now, rank),
            Event::Exited(exit) => self.exited(now, rank, exit),
            Event::Stopped(stopped) => member.stopped = stopped,
            Event::Vanished { why } => self.vanished(now, rank, &why),
        }
    }

    /// What to do now. Call it after each batch of events, and at [`Coordinator::deadline`].
    pub fn actions(&mut self, now: Instant) -> Vec<Action> {
        if !self.ended {
            self.check_roll_call(now);
            self.check_waits(now);
            self.check_all_gone();
        }
        std::mem::take(&mut self.actions)
    }

    /// When time alone may give new actions.
    pub fn deadline(&self) -> Option<Instant> {
        [self.roll_call_deadline(), self.waits_deadline()].into_iter().flatten().min().filter(|_| !self.ended)
    }

    /// Asks every rank for a fresh report, before [`Coordinator::table`].
    pub fn probe_all(&mut self) {
        self.probe((0..self.members.len() as u32).collect());
    }

    /// Whether every rank that can answer a probe has.
    pub fn all_answered(&self) -> bool {
        !self.members.iter().any(|member| member.phase == Phase::Active && member.probed.is_some() && !member.stopped)
    }

    /// What each rank is doing. One that owes an answer to a probe counts as computing.
    pub fn table(&self, now: Instant) -> Table {
        Table { ranks: (0..).zip(&self.members).map(|(rank, member)| member.row(rank, now)).collect() }
    }

    pub(crate) fn take_verdict(&mut self) -> Option<String> {
        self.verdict.take()
    }

    fn reported(&mut self, now: Instant, rank: u32, report: Report) {
        self.clock += 1;
        self.unsearched = true;
        let mismatch = self.marks.replace(rank, report.marks);
        let finalized = report.state == RankState::Finalized;
        self.members[rank as usize].record(now, self.clock, report.state, report.traffic);
        if let Some(message) = mismatch {
            // It explains any deadlock or timeout that was about to be announced.
            self.inquiry.take_if(|inquiry| inquiry.is_verdict());
            self.condemn(message);
        }
        if finalized {
            self.announce_finalized(rank);
        } else {
            self.check_timeout(now, rank);
        }
    }

    /// A rank has at most one probe to answer, so that a stopped one's socket never fills.
    fn probe(&mut self, mut ranks: Vec<u32>) {
        self.clock += 1;
        ranks.retain(|&rank| self.members[rank as usize].start_probe(self.clock));
        self.send(ranks, ToRank::Down(Down::Probe));
    }

    /// Fails the job for a reason that is no single rank's end.
    fn condemn(&mut self, message: String) {
        if self.policy == Policy::Kill {
            return self.end(1, message);
        }
        self.outlive(1, &message);
        if self.policy == Policy::Unsupervised && self.ranks_in(Phase::Active).is_empty() {
            // No call is left to fail with it.
            self.act(Action::Note(message.clone()));
        }
        self.verdict = Some(message.clone());
        self.tell_active(Down::Fail { message });
        for member in &mut self.members {
            member.failed_epoch = member.observed.take().map(|observed| observed.wait.epoch).or(member.failed_epoch);
        }
    }

    /// Records a failure that does not end the job. With no launcher, the errors of the ranks' calls tell the user.
    fn outlive(&mut self, status: i32, message: &str) {
        self.status.get_or_insert(status);
        if self.policy == Policy::KeepGoing {
            self.act(Action::Note(message.to_owned()));
        }
    }

    fn end(&mut self, status: i32, message: String) {
        let message = match self.suspicion.take() {
            Some((_, cause)) => format!("{cause}\nafter that, {message}"),
            None => message,
        };
        self.act(Action::End { status: self.status.unwrap_or(status), message: Some(message) });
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
        self.ranks_where(|member| member.phase == phase)
    }

    fn ranks_where(&self, test: impl Fn(&Member) -> bool) -> Vec<u32> {
        (0..).zip(&self.members).filter(|(_, member)| test(member)).map(|(rank, _)| rank).collect()
    }

    /// "rank 2 on b", or "ranks 2-5 on b, c".
    fn name(&self, ranks: &[u32]) -> String {
        match words::hosts(ranks.iter().map(|&rank| self.members[rank as usize].host.as_str())) {
            hosts if hosts.is_empty() => words::ranks(ranks),
            hosts => format!("{} on {hosts}", words::ranks(ranks)),
        }
    }
}
