//! The service's dealings with the ranks: who is admitted, and what the coordinator hears and says.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::switchboard::{Line, News, Switchboard};
use crate::control::{Down, FromRank, Joining, RankState, Report, ToRank, Up};
use crate::coordinator::{Action, Coordinator, Event, words};
use crate::join::check_place;
use crate::settings::LONGEST;
use crate::{Error, host, net};

/// An id that no rank has used is given up after this long, or after the join timeout if that is longer.
const SHELF_LIFE: Duration = Duration::from_secs(3600);

struct Seat {
    line: Line,
    /// "process 7 on b", for messages.
    process: String,
    host_timeout: Duration,
    /// It lives in this process.
    at_home: bool,
}

struct Job {
    coordinator: Coordinator,
    size: u32,
    first_rank: u32,
}

pub(super) struct Service {
    board: Switchboard,
    /// This process's host key and pid.
    home: (u64, u32),
    job: Option<Job>,
    /// The ranks that have joined and not yet left.
    seats: HashMap<u32, Seat>,
    /// The rank that stays until the end, and whether it has finalized.
    last_out: Option<(u32, Line, bool)>,
    /// Connections to close once this turn's news has been passed on.
    parting: Vec<Connection>,
    /// Why the job can never start. Ranks that come later are told the same.
    refusal: Option<ToRank>,
    /// Requests to join so far, and the most that any of them expects.
    requests: (u32, u32),
    /// When to stop waiting for requests, unless the coordinator is watching over that.
    expiry: Instant,
    over: bool,
}

impl Service {
    pub fn new(board: Switchboard, join_timeout: Duration) -> Service {
        Service {
            board,
            home: (host::host_key(), std::process::id()),
            job: None,
            seats: HashMap::new(),
            last_out: None,
            parting: Vec::new(),
            refusal: None,
            requests: (0, 0),
            expiry: Instant::now() + join_timeout.clamp(SHELF_LIFE, LONGEST),
            over: false,
        }
    }

    pub fn run(mut self) {
        while !self.is_done() {
            self.parting.clear();
            let deadline = self.job.as_ref().map_or(Some(self.expiry), |job| job.coordinator.deadline());
            let Ok(news) = self.board.wait(deadline) else { return };
            for item in news {
                match item {
                    News::Message(line, rank, FromRank::Join(joining)) => self.admit(line, rank, joining),
                    News::Message(line, rank, FromRank::Up(up)) => self.hear(line, rank, up),
                    News::Message(_, _, FromRank::Hello { .. }) => {}
                    News::Closed(line, rank, error) => self.part(line, rank, &error),
                    News::Exhausted(error) => self.exhausted(&error),
                }
            }
            self.carry_out();
        }
    }

    fn is_done(&self) -> bool {
        match &self.job {
            _ if self.over => true,
            Some(_) => self.seats.is_empty(),
            None => self.expiry <= Instant::now() || (self.refusal.is_some() && self.requests.0 >= self.requests.1),
        }
    }

    fn admit(&mut self, line: Line, rank: u32, joining: Joining) {
        let now = Instant::now();
        self.requests = (self.requests.0.saturating_add(1), self.requests.1.max(joining.size));
        self.expiry = now + joining.join_timeout.unwrap_or(SHELF_LIFE).min(LONGEST);
        let process = format!("process {} on {}", joining.card.pid, joining.card.host);
        if self.job.as_ref().is_some_and(|job| job.coordinator.has_started()) {
            let message = format!("the unique id is stale, or rank {rank} was given twice: all ranks have joined");
            return self.board.send([line], &ToRank::Refused { message });
        }
        if let Some(message) = self.objection(rank, joining.size, &process).filter(|_| self.refusal.is_none()) {
            self.refuse(ToRank::Refused { message });
        }
        if let Some(refusal) = &self.refusal {
            return self.board.send([line], refusal);
        }
        self.board.watch_for_silence(line, joining.host_timeout);
        let at_home = (joining.card.host_key, joining.card.pid) == self.home;
        self.seats.insert(rank, Seat { line, process, host_timeout: joining.host_timeout, at_home });
        self.board.ranks_to_come = (joining.size as usize).saturating_sub(self.seats.len());
        if joining.leaves_last {
            self.last_out = Some((rank, line, false));
        }
        let job = self.job.get_or_insert_with(|| {
            let coordinator = Coordinator::unsupervised(joining.size, self.home);
            Job { coordinator, size: joining.size, first_rank: rank }
        });
        job.coordinator.handle(now, rank, Event::Joined(joining));
        if job.coordinator.has_started() {
            self.board.stop_listening();
        }
    }

    fn objection(&self, rank: u32, size: u32, process: &str) -> Option<String> {
        match (&self.job, self.seats.get(&rank)) {
            (Some(job), _) if job.size != size => Some(format!(
                "the ranks disagree on the number of ranks: rank {} says {}, but rank {rank} says {size}",
                job.first_rank, job.size
            )),
            (_, Some(seat)) => Some(format!("rank {rank} was given twice: to {} and to {process}", seat.process)),
            _ => check_place(rank, size).err().map(|error| error.to_string()),
        }
    }

    fn refuse(&mut self, refusal: ToRank) {
        self.board.send(self.seats.drain().map(|(_, seat)| seat.line), &refusal);
        (self.job, self.refusal) = (None, Some(refusal));
    }

    fn exhausted(&mut self, error: &io::Error) {
        let attempt =
            format_args!("the process on {} that made the unique id cannot accept all ranks", host::host_name());
        self.refuse(ToRank::Down(Down::Fail { message: Error::io(attempt, error).to_string() }));
        self.over = true;
    }

    fn hear(&mut self, line: Line, rank: u32, up: Up) {
        let Some(job) = self.job.as_mut().filter(|_| self.seats.get(&rank).is_some_and(|s| s.line == line)) else {
            return;
        };
        let finalized = matches!(up, Up::Report(Report { state: RankState::Finalized, .. }));
        job.coordinator.handle(Instant::now(), rank, Event::Up(up));
        if !finalized {
            return;
        }
        self.seats.remove(&rank);
        match &mut self.last_out {
            Some((last, _, has_finalized)) if *last == rank => *has_finalized = true,
            _ => self.parting.extend(self.board.detach(line).inspect(Connection::reset_on_close)),
        }
    }

    fn part(&mut self, line: Line, rank: u32, error: &io::Error) {
        self.board.hang_up(line);
        let (Some(job), Some(seat)) = (&mut self.job, self.seats.get(&rank).filter(|seat| seat.line == line)) else {
            return;
        };
        let event = match net::is_silence(error) {
            true => Event::Vanished { why: format!("its host was silent for {}", words::seconds(seat.host_timeout)) },
            false => Event::Closed,
        };
        job.coordinator.handle(Instant::now(), rank, event);
        self.seats.remove(&rank);
        self.carry_out();
    }

    fn carry_out(&mut self) {
        let Some(job) = &mut self.job else { return };
        // A rank at home may end this process on hearing the news, so it hears last, after the user and the others.
        let mut at_home = Vec::new();
        for action in job.coordinator.actions(Instant::now()) {
            match action {
                Action::Send { ranks, message } => {
                    let seats = ranks.iter().filter_map(|rank| self.seats.get(rank));
                    let (near, far): (Vec<&Seat>, _) = seats.partition(|seat| seat.at_home);
                    self.board.send(far.iter().map(|seat| seat.line), &message);
                    at_home.push((near, message));
                }
                Action::Note(text) => tell_user(&text),
                Action::End { message, .. } => {
                    message.as_deref().into_iter().for_each(tell_user);
                    self.over = true;
                }
            }
        }
        for (near, message) in at_home {
            self.board.send(near.iter().map(|seat| seat.line), &message);
        }
        // A verdict that came too late for the ranks that it concerns must still fail the job.
        if let (Some(message), Some((_, line, true))) = (job.coordinator.take_verdict(), self.last_out) {
            self.board.send([line], &ToRank::Down(Down::Fail { message }));
        }
        if let Some(message) = job.coordinator.start_failure() {
            self.refusal = Some(ToRank::Down(Down::Fail { message: message.to_owned() }));
            self.job = None;
            self.seats.clear();
        }
    }
}

fn tell_user(text: &str) {
    // One write, and no panic if stderr is closed.
    let _ = io::stderr().write_all(format!("ringmesh: {text}\n").as_bytes());
}
