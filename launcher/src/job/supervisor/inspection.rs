//! Asking all ranks what they are doing: for `ringmesh ps`, and when the job's time is up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ringmesh_bootstrap::coordinator::Table;

use super::Supervisor;
use crate::Error;
use crate::job::Program;
use crate::job::nodes::State;
use crate::job::ps_server::{STACKS_TIME, Snapshot, Stack};
use crate::link::{NodeId, ToAgent};

/// A rank that has not answered by then is computing.
const ANSWER_TIME: Duration = Duration::from_millis(300);
/// What `timeout` exits with.
const TIME_LIMIT_STATUS: u8 = 124;

pub(super) struct Inspection {
    /// The agents that have yet to answer, and until when they may.
    owed: BTreeSet<NodeId>,
    agents_due: Instant,
    ranks_due: Instant,
    /// The ranks' states, once they have answered. Taking their stacks would show them as stopped.
    table: Option<Table>,
    wants_stacks: bool,
    stacks: BTreeMap<String, Vec<u32>>,
    /// The job ends with this inspection, having run for so long.
    time_limit: Option<Duration>,
}

impl Inspection {
    pub(super) fn deadline(&self) -> Instant {
        if self.table.is_none() { self.ranks_due } else { self.agents_due }
    }

    pub(super) fn on_answer(&mut self, node: NodeId) {
        self.owed.remove(&node);
    }

    pub(super) fn on_stack(&mut self, rank: u32, text: &[u8]) {
        self.stacks.entry(String::from_utf8_lossy(text).into_owned()).or_default().push(rank);
    }
}

impl Supervisor<'_> {
    pub(super) fn advance_inspection(&mut self, now: Instant) {
        if let Some(inspection) = self.inspection.take() {
            self.inspection = self.continue_inspection(inspection, now);
        }
        let is_running = !self.ending.is_under_way();
        let is_expired = self.time_limit.take_if(|timer| is_running && timer.expired(now)).is_some();
        let time_limit = self.job.options.time_limit.filter(|_| is_expired);
        if let Some(inspection) = &mut self.inspection {
            inspection.time_limit = inspection.time_limit.or(time_limit);
        } else if let Some(wants_stacks) = self.ps_server.take_questions(now).or(time_limit.map(|_| false)) {
            self.coordinator.probe_all();
            self.advance_coordinator(now);
            self.inspection = Some(Inspection {
                owed: self.ask_agents(&ToAgent::Inspect),
                agents_due: now,
                ranks_due: now + ANSWER_TIME,
                table: None,
                wants_stacks: wants_stacks || is_expired && self.job.options.foreign.stacks_at_time_limit,
                stacks: BTreeMap::new(),
                time_limit,
            });
        }
    }

    fn ask_agents(&mut self, order: &ToAgent) -> BTreeSet<NodeId> {
        self.broadcast(order);
        self.nodes.in_state(State::Running).map(|node| node.target.node).collect()
    }

    /// Returns the inspection unless it is complete.
    fn continue_inspection(&mut self, mut inspection: Inspection, now: Instant) -> Option<Inspection> {
        let has_answers = inspection.owed.is_empty() && self.coordinator.all_answered();
        if inspection.table.is_none() && (has_answers || inspection.ranks_due <= now) {
            let mut table = self.coordinator.table(now);
            table.ranks.iter_mut().zip(&self.processes).for_each(|(row, process)| row.pid = row.pid.or(process.pid));
            inspection.table = Some(table);
            if inspection.wants_stacks {
                (inspection.owed, inspection.agents_due) = (self.ask_agents(&ToAgent::TakeStacks), now + STACKS_TIME);
            }
        }
        let is_complete = inspection.owed.is_empty() || inspection.agents_due <= now;
        let Some(table) = inspection.table.take_if(|_| is_complete) else { return Some(inspection) };
        let mut stacks = Vec::from_iter(inspection.stacks.into_iter().map(|(text, ranks)| Stack::new(ranks, text)));
        stacks.sort_by_key(|stack| stack.ranks[0]);
        let command = self.job.programs.iter().map(Program::command_line).collect::<Vec<_>>().join(" : ");
        let seconds = (now - self.began).as_secs_f64();
        let snapshot = Snapshot { job: std::process::id(), command, seconds, table, stacks };
        self.ps_server.answer(&snapshot);
        if let Some(limit) = inspection.time_limit {
            let message = format!("the job reached its time limit of {} s\n{snapshot}", limit.as_secs_f64());
            self.stop_gracefully(Signal::SIGTERM, Error::with_status(TIME_LIMIT_STATUS, message));
        }
        None
    }
}
