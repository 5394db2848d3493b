//! What ranks ask of the launcher: to spawn a world, or to keep a published name.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ringmesh_bootstrap::Down;
use ringmesh_bootstrap::control::ToRank;
use ringmesh_bootstrap::coordinator::Spawned;
use ringmesh_bootstrap::dynamic::{Answer, Ask, Contact, Introduction, SpawnProgram, SpawnRequest};

use super::Supervisor;
use super::worlds::{Spawn, WorldRequest};
use crate::cli::Variable;
use crate::hosts::MAX_RANKS;
use crate::job::Program;
use crate::job::nodes::State;
use crate::job::parent::Parent;
use crate::link::ToAgent;
use crate::placement::Plan;
use crate::tree::Access;
use crate::{Error, Result};

/// How long ranks outlive a parent that has failed. It may have failed because one of them did, whose status is then on
/// its way here and names the first cause.
const ORPHAN_TIME: Duration = Duration::from_millis(500);

/// Who waits for an answer.
#[derive(Clone, Copy)]
pub(super) enum Asker {
    /// A rank, with the number of its request.
    Rank(u32, u64),
    Parent,
}

enum SpawnState {
    Awaited(Vec<Asker>),
    Answered(Answer),
}

#[derive(Default)]
pub(super) struct Requests {
    /// Until it has finalized.
    pub parent: Option<Parent>,
    /// When the ranks of a parent that has failed are ended.
    pub end_orphans_at: Option<Instant>,
    /// The first rank of each world whose ranks have not all joined, and the nonce of its parents.
    pub starting: HashMap<u32, u64>,
    /// By that nonce.
    spawns: HashMap<u64, SpawnState>,
    ports: HashMap<String, String>,
}

impl Supervisor<'_> {
    pub(super) fn on_request(&mut self, asker: Asker, ask: Ask) {
        let ports = &mut self.requests.ports;
        let before = match ask {
            Ask::Spawn(request) => return self.spawn(asker, request),
            Ask::RecallSpawn(nonce) => return self.recall_spawn(asker, nonce),
            Ask::Publish { service, .. } | Ask::LookUp { service } if ports.contains_key(&service) => {
                ports.get(&service).cloned()
            }
            Ask::Publish { service, port } => ports.insert(service, port),
            Ask::Unpublish { service, port } if ports.get(&service) == Some(&port) => ports.remove(&service),
            Ask::Unpublish { .. } | Ask::LookUp { .. } | Ask::Connect(_) | Ask::Confirm => None,
        };
        self.answer(asker, Answer::Port(before));
    }

    fn answer(&mut self, asker: Asker, answer: Answer) {
        match asker {
            Asker::Rank(rank, number) => {
                self.send(&self.nodes.control_frames(vec![rank], &ToRank::Down(Down::Answer(number, answer))));
            }
            Asker::Parent => {
                self.requests.parent.iter_mut().for_each(|parent| parent.answer(answer.clone()));
                if self.nodes.rank_count() == 0 {
                    self.end(0);
                }
            }
        }
    }

    fn recall_spawn(&mut self, asker: Asker, nonce: u64) {
        match self.requests.spawns.entry(nonce).or_insert(SpawnState::Answered(Answer::GivenUp)) {
            SpawnState::Awaited(askers) => askers.push(asker),
            SpawnState::Answered(answer) => {
                let answer = answer.clone();
                self.answer(asker, answer);
            }
        }
    }

    pub(super) fn settle_spawn(&mut self, nonce: u64, answer: Answer) {
        if let Some(SpawnState::Awaited(askers)) =
            self.requests.spawns.insert(nonce, SpawnState::Answered(answer.clone()))
        {
            askers.into_iter().for_each(|asker| self.answer(asker, answer.clone()));
        }
    }

    fn spawn(&mut self, asker: Asker, SpawnRequest { programs, parents, outward }: SpawnRequest) {
        if self.requests.spawns.contains_key(&parents.nonce) {
            return self.recall_spawn(asker, parents.nonce);
        }
        let plan = match self.plan_spawn(&programs) {
            Ok(plan) => plan,
            Err(error) => return self.answer(asker, Answer::Refused(error.message)),
        };
        let is_askers = |name: &str, access| match asker {
            Asker::Rank(rank, _) => self.nodes.find(name, access) == self.nodes.node_of(rank),
            Asker::Parent => access == Access::Local,
        };
        let is_on_one_host = plan.hosts.iter().all(|host| is_askers(&host.name, host.access))
            && parents.members.windows(2).all(|pair| pair[0].card.host_key == pair[1].card.host_key);
        if !is_on_one_host && !outward {
            return self.answer(asker, Answer::NeedsNetwork);
        }
        self.requests.spawns.insert(parents.nonce, SpawnState::Awaited(vec![asker]));
        let spawn = Some(Spawn { parents, is_on_one_host });
        self.launch(WorldRequest { programs: programs.into_iter().map(program).collect(), spawn }, Some(plan));
    }

    fn plan_spawn(&self, programs: &[SpawnProgram]) -> Result<Plan> {
        let ranks = programs.iter().map(|program| u64::from(program.ranks)).sum::<u64>();
        let room = MAX_RANKS.saturating_sub(self.nodes.rank_count());
        if !(1..=room.into()).contains(&ranks) || programs.iter().any(|program| program.command.is_empty()) {
            return Err(Error::new(format!("a spawn needs a command and 1 to {room} ranks, but asks for {ranks}")));
        }
        if self.ending.is_under_way() {
            return Err(Error::new("the job is ending"));
        }
        let running = |name: &str, access| match self.nodes.find(name, access).map(|node| &self.nodes[node]) {
            None => Some(0),
            Some(node) if node.state == State::Lost => None,
            Some(node) => Some(node.ranks.iter().filter(|&&rank| !self.coordinator.is_gone(rank)).count() as u32),
        };
        self.planner.plan_spawn(programs, &|name, access| self.nodes.shape_of(name, access), &running)
    }

    /// Answers for the worlds that have started, and ends those that cannot.
    pub(super) fn answer_spawns(&mut self) {
        for Spawned { ranks, outcome } in self.coordinator.take_spawned() {
            let (secret, nonce) = (self.id.secret(), self.requests.starting.remove(&ranks.start));
            let answer = match outcome {
                Ok(cards) => {
                    let contact = |(rank, card)| Contact { job: secret.job(), rank, card, secret: secret.clone() };
                    Answer::Group(Introduction { members: ranks.zip(cards).map(contact).collect(), nonce: 0 })
                }
                Err(why) => {
                    let kill = |ranks| ToAgent::Signal { ranks, signal: Signal::SIGKILL as i32 };
                    self.send(&self.nodes.frames_for(ranks.collect(), kill, &[]));
                    Answer::Refused(why)
                }
            };
            nonce.into_iter().for_each(|nonce| self.settle_spawn(nonce, answer.clone()));
        }
    }

    pub(super) fn on_parent_readable(&mut self, now: Instant) {
        if self.requests.parent.take().is_some_and(|parent| !parent.has_finalized()) {
            self.requests.end_orphans_at = Some(now + ORPHAN_TIME);
        }
    }

    pub(super) fn advance_orphans(&mut self, now: Instant) {
        if self.requests.end_orphans_at.take_if(|due| *due <= now).is_some() {
            self.fail(Error::new("the spawned ranks were ended, since their parent exited without finalizing"));
        }
    }
}

fn program(SpawnProgram { command, ranks, directory, environment, .. }: SpawnProgram) -> Program {
    let environment = environment.into_iter().map(|(name, value)| Variable::set(name, value)).collect();
    Program { command, ranks: Some(ranks), directory: Some(directory), environment, ..Program::default() }
}
