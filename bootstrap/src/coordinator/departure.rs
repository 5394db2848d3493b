//! The ways in which a rank can leave the job, and what each means for the others.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::{Action, Cause, Coordinator, Down, Exit, Phase, Policy, ToRank, Verdict, words};

/// How long the exit status of a rank whose channel has closed, and its last messages, get to arrive.
pub(super) const EXIT_STATUS_TIME: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct Departures {
    /// The ranks in [`Phase::Leaving`], each with the time at which the others are told.
    leaving: VecDeque<(Instant, u32)>,
    /// How many processes have ended or are out of reach.
    pub gone: usize,
    /// The ranks whose death a survivor has acknowledged.
    pub acknowledged: BTreeSet<u32>,
    /// The first rank that left without finalizing, in words. If the job fails later, that is the likely cause.
    pub likely_cause: Option<(u32, String)>,
}

impl Departures {
    pub fn deadline(&self) -> Option<Instant> {
        self.leaving.front().map(|(due, _)| *due)
    }

    pub fn any_gone(&self) -> bool {
        self.gone > 0
    }
}

impl Coordinator {
    pub(super) fn aborted(&mut self, now: Instant, rank: u32, status: i32, message: &str) {
        self.give_pending_verdict(now);
        // An exit status has eight bits, and a failure must not wrap round to success.
        let status = if status != 0 && status & 0xff == 0 { 1 } else { status & 0xff };
        if self.policy == Policy::Unsupervised {
            self.ranks[rank as usize].enter(Phase::Lost, now);
            self.tell_active(Down::Abort { status });
        }
        let reason = if message.is_empty() { String::new() } else { format!(": {message}") };
        let message = format!("{} aborted the job with status {status}{reason}", self.name(&[rank]));
        self.end(status, Verdict::new(Cause::Aborted, message));
    }

    pub(super) fn closed(&mut self, now: Instant, rank: u32) {
        let record = &mut self.ranks[rank as usize];
        match (record.phase, self.policy) {
            (Phase::Joining, Policy::Unsupervised) => self.lose(now, rank, self.ended_in_init(rank)),
            (Phase::Active, Policy::Unsupervised) => self.lose(now, rank, self.unfinalized(rank)),
            (Phase::Active, _) => self.await_exit_status(now, rank),
            (Phase::Joining, _) => record.closed_in_init = true,
            _ => {}
        }
    }

    pub(super) fn exited(&mut self, now: Instant, rank: u32, exit: Exit) {
        let record = &mut self.ranks[rank as usize];
        if record.is_gone() {
            return;
        }
        record.exit = Some(exit);
        self.departures.gone += 1;
        let phase = record.phase;
        let status = match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => signal.saturating_add(128),
        };
        match phase {
            _ if status != 0 => {
                let message = format!("{} {}", self.name(&[rank]), words::exit(exit));
                self.fail_rank(now, rank, status, Verdict::new(Cause::RankFailed, message));
            }
            Phase::Joining => self.fail_rank(now, rank, 1, self.ended_in_init(rank)),
            Phase::Active | Phase::Leaving if self.policy != Policy::Kill => {
                self.lose(now, rank, self.unfinalized(rank));
            }
            // Its final report may still come.
            Phase::Active => self.await_exit_status(now, rank),
            Phase::Starting | Phase::Finalized | Phase::Leaving | Phase::Exited | Phase::Lost => {}
        }
    }

    pub(super) fn vanished(&mut self, now: Instant, rank: u32, why: &str) {
        let record = &mut self.ranks[rank as usize];
        if !record.is_gone() {
            record.vanished = true;
            self.departures.gone += 1;
            let message = format!("{} was lost: {why}", self.name(&[rank]));
            self.fail_rank(now, rank, 1, Verdict::new(Cause::Unreachable, message));
        }
    }

    pub(super) fn await_exit_status(&mut self, now: Instant, rank: u32) {
        self.ranks[rank as usize].enter(Phase::Leaving, now);
        self.departures.leaving.push_back((now + EXIT_STATUS_TIME, rank));
    }

    pub(super) fn check_departures(&mut self, now: Instant) {
        if self.departures.gone == self.ranks.len() {
            self.give_pending_verdict(now);
            return self.act(Action::End { status: self.status().unwrap_or(0), verdict: None });
        }
        while let Some(&(_, rank)) = self.departures.leaving.front().filter(|(due, _)| *due <= now) {
            self.departures.leaving.pop_front();
            if self.ranks[rank as usize].phase == Phase::Leaving {
                self.left_unfinalized(now, rank);
            }
        }
    }

    /// A rank that exited with 0 fails the job only if another turns out to wait for it.
    fn left_unfinalized(&mut self, now: Instant, rank: u32) {
        let verdict = self.unfinalized(rank);
        if self.policy == Policy::Kill {
            self.departures.likely_cause.get_or_insert_with(|| (rank, verdict.message.clone()));
        }
        let record = &mut self.ranks[rank as usize];
        if self.policy != Policy::Kill || !record.is_gone() {
            return self.lose(now, rank, verdict);
        }
        record.enter(Phase::Exited, now);
        record.left_at = self.clock;
        self.announce_finalized(rank);
        let untold = self.ranks_where(|record| record.phase == Phase::Active && !record.skips_final_barrier);
        untold.iter().for_each(|&rank| self.ranks[rank as usize].skips_final_barrier = true);
        self.send(untold, ToRank::Down(Down::SkipFinalBarrier));
        self.forget_waits();
    }

    fn fail_rank(&mut self, now: Instant, rank: u32, status: i32, verdict: Verdict) {
        self.give_pending_verdict(now);
        if self.policy == Policy::Kill {
            self.departures.likely_cause.take_if(|(earlier, _)| *earlier == rank);
            return self.end(status, verdict);
        }
        self.note_failure(status, Some(rank), &verdict.message);
        self.lose(now, rank, verdict);
    }

    /// Tells the others that `rank` is lost.
    fn lose(&mut self, now: Instant, rank: u32, verdict: Verdict) {
        let record = &mut self.ranks[rank as usize];
        if matches!(record.phase, Phase::Finalized | Phase::Lost) {
            return;
        }
        record.enter(Phase::Lost, now);
        if self.startup.is_open() {
            self.cancel_start(now, Verdict::new(verdict.cause, format!("the job cannot start: {verdict}")));
        } else {
            self.tell_active(Down::Lost { rank, why: verdict.message });
            self.forget_waits();
        }
    }

    fn ended_in_init(&self, rank: u32) -> Verdict {
        Verdict::new(Cause::RankLeft, format!("{} ended during init, before all ranks had joined", self.name(&[rank])))
    }

    fn unfinalized(&self, rank: u32) -> Verdict {
        let how = if self.ranks[rank as usize].is_gone() { "exited" } else { "died, aborted or left" };
        let message = format!("{} {how} without finalizing (by MPI_Finalize or its like)", self.name(&[rank]));
        Verdict::new(Cause::RankLeft, message)
    }
}
