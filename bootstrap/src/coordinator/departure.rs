//! The ways in which a rank can go, and what each means for the others.

use std::time::Instant;

use super::{Action, Coordinator, Down, Exit, Phase, Policy, words};

impl Coordinator {
    pub(super) fn aborted(&mut self, now: Instant, rank: u32, status: i32, message: &str) {
        self.conclude_verdict(now);
        // An exit status has eight bits, and a failure must not wrap round to success.
        let status = if status != 0 && status & 0xff == 0 { 1 } else { status & 0xff };
        if self.policy == Policy::Unsupervised {
            self.members[rank as usize].enter(Phase::Lost, now);
            self.tell_active(Down::Abort { status });
        }
        let reason = if message.is_empty() { String::new() } else { format!(": {message}") };
        self.end(status, format!("{} aborted the job with status {status}{reason}", self.name(&[rank])));
    }

    pub(super) fn closed(&mut self, now: Instant, rank: u32) {
        let member = &mut self.members[rank as usize];
        match (member.phase, self.policy) {
            (Phase::Joining, Policy::Unsupervised) => self.lose(now, rank, self.ended_early(rank)),
            (Phase::Active, Policy::Unsupervised) => self.lose(now, rank, self.unfinalized(rank)),
            // Its exit status, which says more, is probably on its way.
            (Phase::Active, _) => member.enter(Phase::Leaving, now),
            (Phase::Joining, _) => member.hung_up = true,
            _ => {}
        }
    }

    pub(super) fn exited(&mut self, now: Instant, rank: u32, exit: Exit) {
        let member = &mut self.members[rank as usize];
        if member.is_gone() {
            return;
        }
        member.exit = Some(exit);
        let phase = member.phase;
        let status = match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => signal.saturating_add(128),
        };
        match phase {
            _ if status != 0 => self.fail(now, rank, status, format!("{} {}", self.name(&[rank]), words::exit(exit))),
            Phase::Joining => self.fail(now, rank, 1, self.ended_early(rank)),
            Phase::Active | Phase::Leaving if self.policy != Policy::Kill => {
                self.lose(now, rank, self.unfinalized(rank));
            }
            // No failure yet: the others may need nothing more from it.
            Phase::Active => self.members[rank as usize].enter(Phase::Leaving, now),
            Phase::Starting | Phase::Finalized | Phase::Leaving | Phase::Lost => {}
        }
    }

    pub(super) fn vanished(&mut self, now: Instant, rank: u32, why: &str) {
        let member = &mut self.members[rank as usize];
        if !member.is_gone() {
            member.vanished = true;
            self.fail(now, rank, 1, format!("{} was lost: {why}", self.name(&[rank])));
        }
    }

    /// Judges ranks that went without a word, given fresh reports from the others.
    pub(super) fn judge_leavers(&mut self, now: Instant, leavers: &[u32]) {
        for &rank in leavers {
            let member = &self.members[rank as usize];
            if member.phase != Phase::Leaving {
                continue;
            }
            let why = self.unfinalized(rank);
            let is_needed =
                self.members.iter().filter_map(|other| other.current()).any(|o| o.wait.needs.contains(&rank));
            if is_needed && member.is_gone() {
                return self.end(1, format!("{why}, while others wait for it\n{}", self.table(now)));
            }
            if self.policy == Policy::Kill {
                self.suspicion.get_or_insert_with(|| (rank, why.clone()));
            }
            self.lose(now, rank, why);
        }
    }

    pub(super) fn check_all_gone(&mut self) {
        if self.members.iter().all(|member| member.is_gone()) {
            self.act(Action::End { status: self.status.unwrap_or(0), message: None });
        }
    }

    fn fail(&mut self, now: Instant, rank: u32, status: i32, message: String) {
        self.conclude_verdict(now);
        if self.policy == Policy::Kill {
            self.suspicion.take_if(|(suspect, _)| *suspect == rank);
            return self.end(status, message);
        }
        self.outlive(status, &message);
        self.lose(now, rank, message);
    }

    /// Tells the others that `rank` is no more.
    fn lose(&mut self, now: Instant, rank: u32, why: String) {
        let is_calling_roll = self.is_calling_roll();
        let member = &mut self.members[rank as usize];
        if matches!(member.phase, Phase::Finalized | Phase::Lost) {
            return;
        }
        member.enter(Phase::Lost, now);
        if is_calling_roll {
            self.cancel_start(now, format!("the job cannot start: {why}"));
        } else {
            self.tell_active(Down::Lost { rank, why });
            self.forget_waits();
        }
    }

    fn ended_early(&self, rank: u32) -> String {
        format!("{} ended during init, before all ranks had joined", self.name(&[rank]))
    }

    fn unfinalized(&self, rank: u32) -> String {
        let how = if self.members[rank as usize].is_gone() { "exited" } else { "died, aborted or left" };
        format!("{} {how} without finalizing (by MPI_Finalize or its like)", self.name(&[rank]))
    }
}
