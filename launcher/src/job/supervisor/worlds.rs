//! Starting a world: the job's first, or one that is added while it runs.
//!
//! Each of its hosts gets an agent unless it has one. Once those that matter have answered, the ranks are placed and started.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use ringmesh_bootstrap::control::Welcome;
use ringmesh_bootstrap::coordinator::Coordinator;
use ringmesh_bootstrap::dynamic::{self, Answer, Introduction};

use super::Supervisor;
use crate::error::Context;
use crate::job::input::{Input, is_in_background};
use crate::job::nodes::State;
use crate::job::pmi::{PmiWorld, process_mapping};
use crate::job::{Program, world};
use crate::link::{Assignment, EVERY_NODE, Frame, HostFacts, NodeId, ToAgent, World};
use crate::placement::{Binding, Plan, Shape};
use crate::tree::Access;
use crate::{Error, RankSet, Result};

/// A host's name, and how it is reached.
type HostAccess = (String, Access);

/// After this long, the user is told which hosts have not answered.
const SLOW_START: Duration = Duration::from_secs(10);

/// Ranks that are to start together.
pub(super) struct WorldRequest {
    pub programs: Vec<Program>,
    /// None for the world of the command line.
    pub spawn: Option<Spawn>,
}

pub(super) struct Spawn {
    pub parents: Introduction,
    /// The parents and the new ranks all share one host.
    pub is_on_one_host: bool,
}

pub(super) struct PendingWorld {
    request: WorldRequest,
    /// The hosts that must answer first.
    nodes: Vec<NodeId>,
    /// None if it depends on what they say.
    plan: Option<Plan>,
}

impl Supervisor<'_> {
    /// Without a `plan`, the job's policy makes one.
    pub(super) fn launch(&mut self, request: WorldRequest, plan: Option<Plan>) {
        let now = Instant::now();
        let (hosts, plan) = match self.hosts_to_start(&request.programs, plan) {
            Ok(found) => found,
            Err(error) => return self.fail_world(&request, error),
        };
        let mut unstarted = Vec::new();
        let nodes = hosts.iter().map(|(name, access)| self.nodes.find_or_add(name, *access, &mut unstarted));
        let mut nodes: Vec<NodeId> = nodes.collect();
        // Orders wait in the links of our own children. One that an agent is to start may need them sent again.
        if plan.is_some() && request.spawn.is_none() && self.children.would_start_directly(&unstarted) {
            nodes.truncate(usize::from(self.survey.wants_port));
        }
        for target in &unstarted {
            match target.access {
                // We know our own host as well as its agent does.
                Access::Local => self.on_ready(target.node, self.survey.take()),
                _ => self.slow_start_at = Some(now + SLOW_START),
            }
        }
        self.children.start(unstarted);
        self.pending.push(PendingWorld { request, nodes, plan });
        self.advance_worlds(now);
    }

    pub(super) fn on_ready(&mut self, node: NodeId, facts: HostFacts) {
        (self.nodes[node].state, self.nodes[node].facts) = (State::Running, facts);
    }

    /// Those of the plan, or all that it may use if it depends on their shapes.
    fn hosts_to_start(&self, programs: &[Program], plan: Option<Plan>) -> Result<(Vec<HostAccess>, Option<Plan>)> {
        let surveyed = if plan.is_some() { Vec::new() } else { self.planner.hosts_to_survey(programs)? };
        if !surveyed.is_empty() {
            return Ok((surveyed, None));
        }
        let plan = plan.map_or_else(|| self.planner.plan(programs, &|_, _| Shape::default()), Ok)?;
        Ok((plan.hosts.iter().map(|host| (host.name.clone(), host.access)).collect(), Some(plan)))
    }

    pub(super) fn advance_worlds(&mut self, now: Instant) {
        if self.slow_start_at.take_if(|due| *due <= now).is_some() {
            self.note_hosts_in(State::Connecting, "still waiting for an answer from");
        }
        for world in std::mem::take(&mut self.pending) {
            let unready = world.nodes.iter().map(|&node| &self.nodes[node]).find(|node| node.state != State::Running);
            match unready.map(|node| (node.state, node.host())) {
                None => self
                    .start_world(&world.request, world.plan, now)
                    .unwrap_or_else(|it| self.fail_world(&world.request, it)),
                Some((State::Connecting, _)) => self.pending.push(world),
                Some((_, host)) => {
                    self.fail_world(&world.request, Error::new(format!("the job has lost the host {host}")))
                }
            }
        }
    }

    /// Gives up the worlds that wait for one of the `lost` hosts.
    pub(super) fn fail_pending_worlds(&mut self, lost: &[NodeId], error: &Error) {
        let needs_lost = |world: &mut PendingWorld| world.nodes.iter().any(|node| lost.contains(node));
        for world in Vec::from_iter(self.pending.extract_if(.., needs_lost)) {
            self.fail_world(&world.request, error.clone());
        }
    }

    /// For a world none of whose ranks has started.
    fn fail_world(&mut self, request: &WorldRequest, error: Error) {
        match &request.spawn {
            Some(spawn) => self.settle_spawn(spawn.parents.nonce, Answer::Refused(error.message)),
            None => self.fail(error),
        }
    }

    fn start_world(&mut self, request: &WorldRequest, plan: Option<Plan>, now: Instant) -> Result<()> {
        let plan = match plan {
            Some(plan) => plan,
            None => self.planner.plan(&request.programs, &|name, access| self.nodes.shape_of(name, access))?,
        };
        let nodes = plan.hosts.iter().map(|host| self.nodes.find_or_add(&host.name, host.access, &mut Vec::new()));
        let nodes: Vec<NodeId> = nodes.collect();
        let (first, rank_nodes) =
            (self.nodes.rank_count(), Vec::from_iter(plan.host_of.iter().map(|&it| nodes[it as usize])));
        let hosts = Vec::from_iter(rank_nodes.iter().map(|&node| self.nodes[node].host().to_owned()));
        let mut world = self.describe_world(request, &plan, &nodes)?;
        let files = if request.spawn.is_none() { world::files_to_copy(self.job, &plan)? } else { Vec::new() };
        self.output.add_ranks(&hosts, &rank_nodes)?;
        if request.spawn.is_none() {
            if self.job.options.foreign.shows_map {
                self.output.note(&format!(
                    "the ranks and their hosts:\n{}",
                    plan.describe(&self.planner.hosts, &request.programs)
                ));
            }
            self.open_input(&mut world, &rank_nodes)?;
        }

        self.nodes.add_ranks(&rank_nodes);
        let ranks = first..self.nodes.rank_count();
        self.processes.resize(ranks.end as usize, Default::default());
        self.pmi.push(PmiWorld::new(ranks));
        self.trace.iter_mut().for_each(|trace| trace.add_ranks(&hosts));
        match &request.spawn {
            None => self.coordinator = Coordinator::new(hosts, self.job.options.keep_going),
            Some(spawn) => {
                self.coordinator.add_world(now, hosts, self.settings.join_timeout);
                self.requests.starting.insert(first, spawn.parents.nonce);
            }
        }

        self.send(&files);
        let world = ToAgent::World(Box::new(world));
        let addresses = if first == 0 { &[EVERY_NODE][..] } else { &nodes };
        addresses.iter().for_each(|&address| self.children.send(&Frame::new(address, &world, &[])));
        for ((host_index, host), &node) in (0..).zip(plan.hosts).zip(&nodes) {
            tracing::debug!("{} is started by {}", host.name, self.planner.hosts.starter_name(host.access));
            self.children.send(&Frame::new(
                node,
                &ToAgent::Start(Assignment { host_index, ranks: host.ranks, slots: host.slots }),
                &[],
            ));
        }
        Ok(())
    }

    /// All but its input. `nodes` are the plan's hosts.
    fn describe_world(&self, request: &WorldRequest, plan: &Plan, nodes: &[NodeId]) -> Result<World> {
        let (job, foreign, first) = (self.job, &self.job.options.foreign, self.nodes.rank_count());
        let is_remote = plan.hosts.iter().any(|host| host.access != Access::Local);
        let is_on_one_host = request.spawn.as_ref().map_or(nodes.len() == 1, |spawn| spawn.is_on_one_host);
        let mut environment = world::environment(job);
        if job.sets_torch_variables {
            world::add_torch_master(&mut environment, &self.nodes[nodes[0]], nodes.len());
        }
        Ok(World {
            welcome: Welcome {
                id: self.id,
                size: plan.host_of.len() as u32,
                cores: 0,
                loopback_only: is_on_one_host,
                keep_going: job.options.keep_going,
                program_index: 0,
                world: dynamic::World {
                    first,
                    slots: foreign.universe_size.unwrap_or(plan.slots),
                    parents: request.spawn.as_ref().map(|spawn| spawn.parents.clone()),
                },
            },
            programs: world::invocations(job, &request.programs, request.spawn.is_none())?,
            launcher_environment: if is_remote { world::launcher_environment(job) } else { Vec::new() },
            // Our own commands need no directory, so they need no shared disk.
            launcher_directory: (is_remote && !job.runs_ringmesh)
                .then(world::working_directory)
                .transpose()?
                .map(Into::into),
            environment,
            unset: foreign.unset.clone(),
            search_path: foreign.search_path.clone(),
            keeps_mpi_library: job.options.keep_mpi_library,
            sets_torch_variables: job.sets_torch_variables,
            pmi_name: format!("ringmesh_{}_{:x}_{first}", std::process::id(), getrandom::u32().unwrap_or(0)),
            process_mapping: process_mapping(&plan.host_of),
            binding: Binding {
                is_reported: job.reports_bindings(self.planner) || self.settings.debug_log,
                ..if request.spawn.is_some() { Binding::none() } else { self.planner.policy.binding.clone() }
            },
            gpus_per_rank: foreign.gpus_per_rank,
            capturing: self.output.capturing(),
            readers: RankSet::default(),
            relays_input: false,
            relays_keys: false,
            debugged: None,
        })
    }

    /// Only the first world reads our input.
    fn open_input(&mut self, world: &mut World, rank_nodes: &[NodeId]) -> Result<()> {
        let (options, size) = (&self.job.options, rank_nodes.len() as u32);
        let named = options.gdb.or(options.stdin.runs().first().map(|&(first, _)| first));
        if let Some(rank) = named.filter(|&rank| rank >= size) {
            let flag = if options.gdb.is_some() { "--gdb" } else { "--stdin" };
            return Err(Error::usage(format!("{flag} names rank {rank}, but the ranks are 0 to {}", size - 1)));
        }
        world.debugged = options.gdb;
        world.readers = options.gdb.map_or_else(|| options.stdin.clone(), |rank| [rank].into_iter().collect());
        let has_terminal =
            || io::stdin().is_terminal() && world.capturing.terminals[0].is_some() && !is_in_background();
        world.relays_keys = options.gdb.is_some() && has_terminal();
        world.relays_input = match Vec::from_iter(world.readers.below(size).take(2))[..] {
            [] => false,
            [rank] => {
                self.nodes[rank_nodes[rank as usize]].target.access != Access::Local
                    || world.relays_keys
                    || is_in_background()
            }
            _ => true,
        };
        if world.relays_input {
            let input = self.input.insert(Input::open(world.readers.below(size)).context("cannot use our input")?);
            world.relays_keys.then(|| input.read_keys()).transpose().context("cannot use our terminal")?;
        }
        Ok(())
    }
}
