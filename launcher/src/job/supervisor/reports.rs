//! What the launcher does with the news that comes up the tree.

use std::time::Instant;

use nix::sys::signal::Signal;
use ringmesh_bootstrap::Up;
use ringmesh_bootstrap::coordinator::{Event, Exit};

use super::Supervisor;
use super::requests::Asker;
use crate::job::nodes::State;
use crate::job::pmi::{Outcome, PmiWorld};
use crate::link::{Frame, FromAgent, LostBranch, NodeId, RankNews, ToAgent};
use crate::tree::Arrival;
use crate::{Error, RankSet};

/// The most hosts that one message names.
const HOSTS_SHOWN: usize = 8;

impl Supervisor<'_> {
    pub(super) fn on_arrival(&mut self, arrival: Arrival, now: Instant) {
        match arrival {
            Arrival::Frame(frame) => self.on_frame(&frame, now),
            Arrival::Lost(branch) => self.on_branch_lost(branch, now),
        }
    }

    fn on_frame(&mut self, frame: &Frame, now: Instant) {
        let node = frame.node();
        let Ok(message) = frame.message() else {
            return self.fail(Error::new(format!("the agent on {} sent a malformed message", self.nodes[node].host())));
        };
        match message {
            FromAgent::Rank(rank, news) if self.nodes.node_of(rank) == Some(node) => {
                self.on_rank_news(rank, news, frame.payload(), now);
            }
            FromAgent::Rank(..) => {}
            FromAgent::Ready(facts) => self.on_ready(node, facts),
            FromAgent::BranchLost(branch) => self.on_relay_lost_branch(node, branch, now),
            FromAgent::Note(text) => self.output.note(&text),
            FromAgent::Failed(error) => self.fail(error),
            FromAgent::Signalled(number) => {
                let host = self.nodes[node].host().to_owned();
                self.on_agent_signalled(&host, Signal::try_from(number).unwrap_or(Signal::SIGTERM), now);
            }
            FromAgent::Inspected => self.inspection.iter_mut().for_each(|inspection| inspection.on_answer(node)),
            FromAgent::Finished => self.nodes[node].state = State::Finished,
        }
    }

    fn on_rank_news(&mut self, rank: u32, news: RankNews, payload: &[u8], now: Instant) {
        match news {
            RankNews::Started { pid } => self.processes[rank as usize].pid = Some(pid),
            RankNews::Bound { place, reason } => {
                let line = format!("rank {rank} on {} {place}", self.nodes.host_of(rank));
                tracing::debug!("{line}, because {reason}");
                if self.job.reports_bindings(self.planner) {
                    self.output.note(&line);
                }
            }
            RankNews::NotStarted(error) => {
                if !self.coordinator.cancel_spawn(now, rank, error.message.clone()) {
                    self.fail(error);
                }
            }
            RankNews::Output(stream) => self.output.print(rank, stream, payload.to_vec()),
            RankNews::InputTaken(count) => self.input.iter_mut().for_each(|input| input.on_taken(rank, count)),
            RankNews::InputClosed => _ = self.input.take_if(|input| !input.on_closed(rank)),
            RankNews::Stack => self.inspection.iter_mut().for_each(|inspection| inspection.on_stack(rank, payload)),
            RankNews::Pmi(event) => self.with_pmi_world(rank, |world| world.handle(now, rank, event)),
            RankNews::Event(Event::Up(Up::Trace(events))) => {
                if let Some(trace) = &mut self.trace {
                    trace.record(rank, events);
                }
            }
            RankNews::Event(Event::Up(Up::Ask(number, ask))) => self.on_request(Asker::Rank(rank, number), ask),
            RankNews::Event(event) => {
                if let Event::Exited(exit) = event {
                    self.processes[rank as usize].exit = Some(exit);
                    self.output.retire(rank);
                    if exit == Exit::Code(0) {
                        self.with_pmi_world(rank, |world| world.on_success(rank));
                    }
                }
                self.coordinator.handle(now, rank, event);
            }
        }
    }

    /// Hosts often let only the launcher's host log in, so what an agent cannot reach is tried again from here.
    fn on_relay_lost_branch(&mut self, relay: NodeId, mut branch: LostBranch, now: Instant) {
        branch.nodes.retain(|&node| (node as usize) < self.nodes.iter().len());
        if branch.was_reached || branch.nodes.is_empty() || self.ending.is_under_way() {
            return self.on_branch_lost(branch, now);
        }
        if !std::mem::replace(&mut self.noted_flat_start, true) {
            let (from, to, why) = (self.nodes[relay].host(), self.nodes[branch.nodes[0]].host(), &branch.error);
            self.output.note(&format!(
                "note: {from} cannot start {to}, so such hosts are started from here, which is slower: {why}"
            ));
        }
        self.children.start_directly(branch.nodes.iter().map(|&node| self.nodes[node].target.clone()).collect());
    }

    fn on_branch_lost(&mut self, LostBranch { nodes, was_reached, error }: LostBranch, now: Instant) {
        let Some(&child) = nodes.first() else { return };
        let name = self.nodes[child].target.name.clone();
        let mut ranks = Vec::new();
        for &node in &nodes {
            if std::mem::replace(&mut self.nodes[node].state, State::Lost) != State::Finished {
                ranks.extend_from_slice(&self.nodes[node].ranks);
            }
        }
        let which = if ranks.is_empty() {
            String::new()
        } else {
            format!(" ({})", RankSet::from_iter(ranks.iter().copied()).with_noun())
        };
        let others = match nodes.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more that it had started"),
        };
        let message = match was_reached {
            true => format!("lost host {name}{others}{which}: {error}"),
            // The error of a missing remote shell names the host itself, and has a status of its own.
            false if error.status != 1 => error.message.clone(),
            false => format!("cannot start on {name}: {error}"),
        };
        let failure = Error::with_status(error.status, message);
        self.fail_pending_worlds(&nodes, &failure);
        if ranks.is_empty() {
            return;
        }
        // A host on which spawned ranks have all ended, or never started, is no loss to the job.
        let matters = |&rank: &u32| !self.coordinator.is_gone(rank) && !self.coordinator.is_being_spawned(rank);
        if (!was_reached || !self.job.options.keep_going) && ranks.iter().any(matters) {
            return self.fail(failure);
        }
        for rank in ranks {
            self.input.take_if(|input| !input.on_closed(rank));
            self.coordinator.handle(now, rank, Event::Vanished { why: error.message.clone() });
        }
    }

    pub(super) fn note_hosts_in(&mut self, state: State, words: &str) {
        let names = Vec::from_iter(self.nodes.in_state(state).map(|node| node.target.name.as_str()));
        let more =
            if names.len() > HOSTS_SHOWN { format!(" and {} more", names.len() - HOSTS_SHOWN) } else { String::new() };
        if !names.is_empty() {
            self.output.note(&format!("{words} {}{more}", names[..names.len().min(HOSTS_SHOWN)].join(", ")));
        }
    }

    pub(super) fn advance_pmi(&mut self, now: Instant) {
        for index in 0..self.pmi.len() {
            self.with_pmi_world(self.pmi[index].ranks.start, |world| world.advance(now));
        }
    }

    fn with_pmi_world(&mut self, rank: u32, step: impl FnOnce(&mut PmiWorld) -> Option<Outcome>) {
        let index = self.pmi.partition_point(|world| world.ranks.end <= rank);
        let ranks = self.pmi[index].ranks.clone();
        match step(&mut self.pmi[index]) {
            None => {}
            Some(Outcome::Note(text)) => self.output.note(&text),
            Some(Outcome::Release(pairs)) => {
                let first = ranks.start;
                let order = |_| ToAgent::PmiBarrierDone { first, pairs: pairs.clone() };
                self.send(&self.nodes.frames_for(ranks.collect(), order, &[]));
            }
            Some(Outcome::Fail { rank, status, words }) => {
                self.fail(Error::with_status(status, format!("rank {rank} on {} {words}", self.nodes.host_of(rank))));
            }
        }
    }
}
