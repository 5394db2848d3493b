//! When to ask the ranks what they wait for, and what to say about the answers.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::deadlock::{self, Finding};
use super::{Action, Activity, Coordinator, Member, Phase, Table, words};
use crate::control::Wait;

/// A wait of this length earns the job its one note.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(60);
/// How long ranks get to answer a probe before they count as computing.
const ANSWER_TIME: Duration = Duration::from_millis(250);
/// How long the exit status of a rank whose channel has closed, and its last messages, get to arrive.
const LEAVING_TIME: Duration = Duration::from_millis(500);

/// A matter that waits for everyone's answer to a probe.
#[derive(Debug)]
pub(super) struct Inquiry {
    matter: Matter,
    until: Instant,
}

#[derive(Debug)]
enum Matter {
    Deadlock(Vec<u32>),
    Timeout(u32, Wait),
    LongWait,
    Leavers(Vec<u32>),
}

impl Inquiry {
    /// Whether the outcome is settled, and only its table is being gathered.
    pub fn is_verdict(&self) -> bool {
        matches!(self.matter, Matter::Deadlock(_) | Matter::Timeout(..))
    }
}

impl Coordinator {
    pub(super) fn waits_deadline(&self) -> Option<Instant> {
        match &self.inquiry {
            Some(inquiry) => Some(inquiry.until),
            None => {
                self.members.iter().flat_map(|member| [leaving_ends(member), self.wait_is_long(member)]).flatten().min()
            }
        }
    }

    pub(super) fn check_waits(&mut self, now: Instant) {
        loop {
            if self.inquiry.as_ref().is_some_and(|inquiry| now < inquiry.until) && !self.all_answered() {
                return;
            }
            self.conclude(now);
            match self.next_matter(now) {
                Some(matter) if !self.ended => self.inquire(now, matter, None),
                _ => return,
            }
        }
    }

    pub(super) fn check_timeout(&mut self, now: Instant, rank: u32) {
        let member = &self.members[rank as usize];
        if let (Some(observed), Some(timeout)) = (&member.observed, member.timeout)
            && observed.wait.waited >= timeout
            && !self.inquiry.as_ref().is_some_and(Inquiry::is_verdict)
        {
            self.inquire(now, Matter::Timeout(rank, observed.wait.clone()), Some(rank));
        }
    }

    /// Gives a verdict that is being held back at once, because it came before whatever has happened now.
    pub(super) fn conclude_verdict(&mut self, now: Instant) {
        if self.inquiry.as_ref().is_some_and(Inquiry::is_verdict) {
            self.conclude(now);
        }
    }

    /// The news just sent may end any wait, so none counts until it is reported again.
    pub(super) fn forget_waits(&mut self) {
        let waiting = self.ranks_where(|member| member.observed.is_some());
        for &rank in &waiting {
            self.members[rank as usize].observed = None;
        }
        self.probe(waiting);
    }

    fn next_matter(&mut self, now: Instant) -> Option<Matter> {
        let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= now);
        let leavers = self.ranks_where(|member| is_due(leaving_ends(member)));
        if !leavers.is_empty() {
            return Some(Matter::Leavers(leavers));
        }
        if std::mem::take(&mut self.unsearched) {
            match deadlock::search(&self.members) {
                Finding::Certain(ranks) => return Some(Matter::Deadlock(ranks)),
                Finding::Ask(ranks) => self.probe(ranks),
            }
        }
        self.members.iter().any(|member| is_due(self.wait_is_long(member))).then_some(Matter::LongWait)
    }

    /// Probes all but the rank that has `just_reported`, and those whose state is beyond doubt.
    fn inquire(&mut self, now: Instant, matter: Matter, just_reported: Option<u32>) {
        let settled = if let Matter::Deadlock(ranks) = &matter { ranks.as_slice() } else { just_reported.as_slice() };
        self.probe((0..self.members.len() as u32).filter(|rank| settled.binary_search(rank).is_err()).collect());
        self.inquiry = Some(Inquiry { matter, until: now + ANSWER_TIME });
    }

    fn conclude(&mut self, now: Instant) {
        let Some(inquiry) = self.inquiry.take() else { return };
        let table = self.table(now);
        match inquiry.matter {
            Matter::Leavers(ranks) => self.judge_leavers(now, &ranks),
            Matter::Deadlock(ranks) => self.condemn(format!("deadlock: {}\n{table}", self.explain_deadlock(&ranks))),
            Matter::Timeout(rank, wait) => {
                self.condemn(format!("timeout: {}\n{table}", self.explain(&table, rank, &wait)))
            }
            Matter::LongWait => {
                let waits = (0..).zip(&self.members).filter_map(|(rank, member)| Some((rank, member.current()?)));
                let longest = waits
                    .min_by_key(|(_, observed)| observed.received + LONG_WAIT.saturating_sub(observed.wait.waited));
                let Some((rank, observed)) = longest else { return };
                let waited = observed.wait.waited + now.saturating_duration_since(observed.received);
                if waited >= LONG_WAIT {
                    let text = self.explain(&table, rank, &Wait { waited, ..observed.wait.clone() });
                    self.act(Action::Note(format!(
                        "note: {text}. The job goes on; --timeout or RINGMESH_TIMEOUT would end such a wait\n{table}"
                    )));
                    self.noted_long_wait = true;
                }
            }
        }
    }

    fn wait_is_long(&self, member: &Member) -> Option<Instant> {
        let observed = member.current().filter(|_| !self.noted_long_wait)?;
        Some(observed.received + LONG_WAIT.saturating_sub(observed.wait.waited))
    }

    fn explain_deadlock(&self, stuck: &[u32]) -> String {
        let waits = stuck.iter().filter_map(|&rank| self.members[rank as usize].observed.as_ref());
        let needed: BTreeSet<u32> = waits.flat_map(|observed| &observed.wait.needs).copied().collect();
        let has_finalized = |rank: &u32| self.members.get(*rank as usize).is_some_and(|m| m.phase == Phase::Finalized);
        let finalized: Vec<u32> = needed.into_iter().filter(has_finalized).collect();
        match (stuck, finalized.as_slice()) {
            ([_], []) => format!("{} waits for something that only it could do", words::ranks(stuck)),
            (_, []) => format!("{} wait only for one another, and no message is on its way", words::ranks(stuck)),
            _ => format!("{} finalized, and left {} waiting for ever", self.name(&finalized), words::ranks(stuck)),
        }
    }

    /// Who waits in the same call as `rank`, and who holds them up.
    fn explain(&self, table: &Table, rank: u32, wait: &Wait) -> String {
        let mut group = BTreeSet::from([rank]);
        group.extend(table.ranks.iter().filter(|row| row.call.as_ref() == Some(&wait.call)).map(|row| row.rank));
        let needed = group.iter().flat_map(|&rank| &table.ranks[rank as usize].waits_for).chain(&wait.needs);
        let awaited: BTreeSet<u32> =
            needed.copied().filter(|rank| !group.contains(rank) && (*rank as usize) < table.ranks.len()).collect();
        let (group, awaited) = (Vec::from_iter(group), Vec::from_iter(awaited));
        let (waited, call) = (words::seconds(wait.waited), &wait.call);
        let text = format!("{} {} waited {waited} in {call}", words::ranks(&group), words::have(&group));
        let is_busy = |rank: &u32| table.ranks[*rank as usize].state != Activity::Waiting;
        match awaited.as_slice() {
            [] => text,
            _ if words::is_collective(call) => {
                format!("{text}; {} {} not entered it", self.name(&awaited), words::have(&awaited))
            }
            _ if awaited.iter().all(is_busy) => format!("{text} for {}, busy elsewhere", self.name(&awaited)),
            _ => format!("{text} for {}", self.name(&awaited)),
        }
    }
}

fn leaving_ends(member: &Member) -> Option<Instant> {
    member.changed.filter(|_| member.phase == Phase::Leaving).map(|left| left + LEAVING_TIME)
}
