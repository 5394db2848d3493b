//! Admits the ranks of a job, and passes messages between them and the coordinator.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::server::{ConnectionId, Server, ServerEvent};
use crate::control::{Cause, Down, FromRank, Joining, RankState, Report, ToRank, Up, Verdict};
use crate::coordinator::{Action, Coordinator, Event, words};
use crate::join::check_place;
use crate::settings::LONGEST;
use crate::{Error, host, net};

/// An id that no rank has used is given up after this long, or after the join timeout if that is longer.
const UNUSED_ID_LIFETIME: Duration = Duration::from_secs(3600);

struct Member {
    id: ConnectionId,
    /// "process 7 on b", for messages.
    process: String,
    host_timeout: Duration,
    /// It lives in this process.
    in_process: bool,
}

/// The job, once its first rank has been admitted.
struct Admitted {
    coordinator: Coordinator,
    size: u32,
    first_rank: u32,
}

pub(super) struct Service {
    server: Server,
    /// This process's host key and pid.
    own_process: (u64, u32),
    job: Option<Admitted>,
    /// The ranks that have joined and not yet left.
    members: HashMap<u32, Member>,
    /// The rank that stays until the end, and whether it has finalized.
    last_to_leave: Option<(u32, ConnectionId, bool)>,
    /// Connections to close once this turn's events have been passed on.
    closing: Vec<Connection>,
    /// Why the job can never start. Ranks that come later are told the same.
    refusal: Option<ToRank>,
    /// Requests to join so far, and the most that any of them expects.
    requests: (u32, u32),
    /// When to stop waiting for requests, unless the coordinator is watching over that.
    expiry: Instant,
    over: bool,
}

impl Service {
    pub fn new(server: Server, join_timeout: Duration) -> Service {
        Service {
            server,
            own_process: (host::host_key(), std::process::id()),
            job: None,
            members: HashMap::new(),
            last_to_leave: None,
            closing: Vec::new(),
            refusal: None,
            requests: (0, 0),
            expiry: Instant::now() + join_timeout.clamp(UNUSED_ID_LIFETIME, LONGEST),
            over: false,
        }
    }

    pub fn run(mut self) {
        while !self.is_done() {
            self.closing.clear();
            let deadline = self.job.as_ref().map_or(Some(self.expiry), |job| job.coordinator.deadline());
            let Ok(pending) = self.server.wait(deadline) else { return };
            for item in pending {
                match item {
                    ServerEvent::Message(id, rank, FromRank::Join(joining)) => self.admit(id, rank, joining),
                    ServerEvent::Message(id, rank, FromRank::Up(up)) => self.on_up(id, rank, up),
                    ServerEvent::Message(_, _, FromRank::Hello { .. }) => {}
                    ServerEvent::Closed(id, rank, error) => self.on_closed(id, rank, &error),
                    ServerEvent::Exhausted(error) => self.exhausted(&error),
                }
            }
            self.apply_actions();
        }
    }

    fn is_done(&self) -> bool {
        match &self.job {
            _ if self.over => true,
            Some(_) => self.members.is_empty(),
            None => self.expiry <= Instant::now() || (self.refusal.is_some() && self.requests.0 >= self.requests.1),
        }
    }

    fn admit(&mut self, id: ConnectionId, rank: u32, joining: Joining) {
        let now = Instant::now();
        self.requests = (self.requests.0.saturating_add(1), self.requests.1.max(joining.size));
        self.expiry = now + joining.join_timeout.unwrap_or(UNUSED_ID_LIFETIME).min(LONGEST);
        let process = format!("process {} on {}", joining.card.pid, joining.card.host);
        if self.job.as_ref().is_some_and(|job| job.coordinator.has_started()) {
            let message = format!("the unique id is stale, or rank {rank} was given twice: all ranks have joined");
            return self.server.send([id], &ToRank::Refused { message });
        }
        if let Some(message) = self.objection(rank, joining.size, &process).filter(|_| self.refusal.is_none()) {
            self.refuse(ToRank::Refused { message });
        }
        if let Some(refusal) = &self.refusal {
            return self.server.send([id], refusal);
        }
        self.server.watch_for_silence(id, joining.host_timeout);
        let in_process = (joining.card.host_key, joining.card.pid) == self.own_process;
        self.members.insert(rank, Member { id, process, host_timeout: joining.host_timeout, in_process });
        self.server.ranks_to_come = (joining.size as usize).saturating_sub(self.members.len());
        if joining.leaves_last {
            self.last_to_leave = Some((rank, id, false));
        }
        let job = self.job.get_or_insert_with(|| {
            let coordinator = Coordinator::unsupervised(joining.size, self.own_process);
            Admitted { coordinator, size: joining.size, first_rank: rank }
        });
        job.coordinator.handle(now, rank, Event::Joined(joining));
        if job.coordinator.has_started() {
            self.server.stop_listening();
        }
    }

    fn objection(&self, rank: u32, size: u32, process: &str) -> Option<String> {
        match (&self.job, self.members.get(&rank)) {
            (Some(job), _) if job.size != size => Some(format!(
                "the ranks disagree on the number of ranks: rank {} says {}, but rank {rank} says {size}",
                job.first_rank, job.size
            )),
            (_, Some(member)) => Some(format!("rank {rank} was given twice: to {} and to {process}", member.process)),
            _ => check_place(rank, size).err().map(|error| error.to_string()),
        }
    }

    fn refuse(&mut self, refusal: ToRank) {
        self.server.send(self.members.drain().map(|(_, member)| member.id), &refusal);
        (self.job, self.refusal) = (None, Some(refusal));
    }

    fn exhausted(&mut self, error: &io::Error) {
        let attempt =
            format_args!("the process on {} that made the unique id cannot accept all ranks", host::host_name());
        self.refuse(ToRank::Down(Down::Fail(Verdict::new(Cause::System, Error::io(attempt, error).to_string()))));
        self.over = true;
    }

    fn on_up(&mut self, id: ConnectionId, rank: u32, up: Up) {
        let Some(job) = self.job.as_mut().filter(|_| self.members.get(&rank).is_some_and(|member| member.id == id))
        else {
            return;
        };
        let finalized = matches!(up, Up::Report(Report { state: RankState::Finalized, .. }));
        job.coordinator.handle(Instant::now(), rank, Event::Up(up));
        if !finalized {
            return;
        }
        self.members.remove(&rank);
        match &mut self.last_to_leave {
            Some((last, _, has_finalized)) if *last == rank => *has_finalized = true,
            _ => self.closing.extend(self.server.detach(id).inspect(Connection::reset_on_close)),
        }
    }

    fn on_closed(&mut self, id: ConnectionId, rank: u32, error: &io::Error) {
        self.server.close(id);
        let (Some(job), Some(member)) = (&mut self.job, self.members.get(&rank).filter(|member| member.id == id))
        else {
            return;
        };
        let event = match net::is_silence(error) {
            true => Event::Vanished { why: format!("its host was silent for {}", words::seconds(member.host_timeout)) },
            false => Event::Closed,
        };
        job.coordinator.handle(Instant::now(), rank, event);
        self.members.remove(&rank);
        self.apply_actions();
    }

    fn apply_actions(&mut self) {
        let Some(job) = &mut self.job else { return };
        // A rank in this process may exit on receiving the message, so it is told last.
        let mut in_process = Vec::new();
        for action in job.coordinator.actions(Instant::now()) {
            match action {
                Action::Send { ranks, message } => {
                    let members = ranks.iter().filter_map(|rank| self.members.get(rank));
                    let (near, far): (Vec<&Member>, _) = members.partition(|member| member.in_process);
                    self.server.send(far.iter().map(|member| member.id), &message);
                    in_process.push((near, message));
                }
                Action::Note(text) => tell_user(&text),
                Action::End { verdict, .. } => {
                    verdict.iter().for_each(|verdict| tell_user(&verdict.message));
                    self.over = true;
                }
            }
        }
        for (near, message) in in_process {
            self.server.send(near.iter().map(|member| member.id), &message);
        }
        // A verdict that came too late for the ranks that it concerns must still fail the job.
        if let (Some(verdict), Some((_, id, true))) = (job.coordinator.take_verdict(), self.last_to_leave) {
            self.server.send([id], &ToRank::Down(Down::Fail(verdict)));
        }
        if let Some(verdict) = job.coordinator.start_failure() {
            self.refusal = Some(ToRank::Down(Down::Fail(verdict.clone())));
            self.job = None;
            self.members.clear();
        }
    }
}

fn tell_user(text: &str) {
    // One write, and no panic if stderr is closed.
    let _ = io::stderr().write_all(format!("ringmesh: {text}\n").as_bytes());
}
