//! From the user's programs, hosts and policy to the rank that runs where. Nothing here starts a process.
//!
//! The launcher deals ranks to hosts. Each agent then binds its own, since it alone knows its host's CPUs.

mod binding;
mod dealing;
#[cfg(test)]
mod machine_tests;
mod policy;
mod rankfile;
mod shares;
mod spawned;

use std::collections::HashMap;

use ringmesh_bootstrap::hardware::Unit;

pub(crate) use binding::{Binding, Bound, describe};
use policy::Mapping;
pub(crate) use policy::{Policy, complete};
pub(crate) use rankfile::Slots;

use crate::hosts::{self, Entry, JobHosts};
use crate::job::Program;
use crate::tree::Access;
use crate::{Error, JobOptions, RankSet, Result};

/// How many of each `Unit` the job may use on a host.
pub(crate) type Shape = [u32; Unit::ALL.len()];
/// Gives the shape of a host, by its name.
pub(crate) type Shapes<'a> = &'a dyn Fn(&str, Access) -> Shape;

/// A host that has ranks.
pub(crate) struct PlannedHost {
    pub name: String,
    pub access: Access,
    /// Each rank, with the position of its program.
    pub ranks: Vec<(u32, usize)>,
    /// For each of those, if a rank file gives them.
    pub slots: Vec<Slots>,
}

/// The places of one world's ranks.
pub(crate) struct Plan {
    /// In the order of their first ranks.
    pub hosts: Vec<PlannedHost>,
    /// For each rank, its position in `hosts`.
    pub host_of: Vec<u32>,
    /// How many ranks the job's hosts are meant for.
    pub slots: u32,
}

/// What holds for all worlds of a job.
pub(crate) struct Planner {
    pub hosts: JobHosts,
    pub policy: Policy,
    per_host: Option<u32>,
    /// Hydra's way: the list is followed entry by entry, and again from its start.
    wraps: bool,
    /// Open MPI's way with more ranks than slots.
    spreads_surplus: bool,
    /// The host and cores of each rank of the first world, where the user lists them.
    listed: Vec<(String, Option<Slots>)>,
}

impl Planner {
    pub(crate) fn new(options: &JobOptions) -> Result<Planner> {
        let (policy, foreign) = (Policy::new(options)?, &options.foreign);
        let mut hosts = JobHosts::new(&options.hosts, foreign)?;
        let file = policy.file.as_deref().map(|path| Ok::<_, Error>((path.display().to_string(), hosts::read(path)?)));
        let named = hosts::merge(&hosts.entries);
        let listed = match (&policy.mapping, file.transpose()?) {
            (Mapping::Rankfile, Some((name, contents))) => rankfile::parse(&name, &contents, &named)?
                .into_iter()
                .map(|(host, slots)| (host, Some(slots)))
                .collect(),
            (Mapping::Sequence, Some((name, contents))) => {
                hosts.entries = hosts::hostfile_entries(&name, &contents)?;
                Vec::new()
            }
            _ => {
                let absent = |index| {
                    Error::usage(format!("-rankmap names host {index}, but the hosts are 0 to {}", named.len() - 1))
                };
                let host = |&index: &usize| Ok((named.get(index).ok_or_else(|| absent(index))?.name.clone(), None));
                foreign.rank_map.iter().map(host).collect::<Result<_>>()?
            }
        };
        Ok(Planner {
            hosts,
            policy,
            per_host: options.per_host,
            wraps: foreign.follows_hydra(),
            spreads_surplus: foreign.is_open_mpi,
            listed,
        })
    }

    /// The hosts whose shapes the plan for `programs` depends on. Usually there are none.
    pub(crate) fn hosts_to_survey(&self, programs: &[Program]) -> Result<Vec<(String, Access)>> {
        let mut entries = Vec::new();
        for program in programs {
            entries.extend(self.entries_of(program)?.into_iter().filter(|entry| entry.slots != Some(0)));
        }
        let surveyed =
            if self.listed.is_empty() && self.needs_shapes(&entries) { hosts::merge(&entries) } else { Vec::new() };
        Ok(surveyed.into_iter().map(|entry| (entry.name.clone(), self.hosts.access(&entry.name))).collect())
    }

    pub(crate) fn plan(&self, programs: &[Program], shapes: Shapes) -> Result<Plan> {
        let shared = match programs.iter().find(|program| program.hosts.is_empty()).filter(|_| self.listed.is_empty()) {
            Some(program) => self.capacities(&self.entries_of(program)?, shapes),
            None => Vec::new(),
        };
        let total = |hosts: &[(Entry, u32)]| hosts.iter().map(|&(_, slots)| u64::from(slots)).sum::<u64>();
        let ranks_of = |program: &Program, slots: u64| match program.ranks {
            Some(ranks) => u64::from(ranks),
            None if programs.len() > 1 && program.hosts.is_empty() => 1,
            None => slots,
        };
        let mut plan = PlanBuilder::new(&self.hosts, total(&shared));
        if !self.listed.is_empty() {
            let ranks = programs.iter().enumerate().flat_map(|(index, program)| {
                std::iter::repeat_n(index, ranks_of(program, self.listed.len() as u64) as usize)
            });
            for (rank, program) in ranks.enumerate() {
                // Hydra's map is repeated as often as it takes.
                let at = if self.policy.mapping == Mapping::Rankfile { rank } else { rank % self.listed.len() };
                let (host, slots) = self
                    .listed
                    .get(at)
                    .ok_or_else(|| Error::usage(format!("the rank file has no line for rank {rank}")))?;
                plan.add(host, program, slots.clone());
            }
            return Ok(plan.finish());
        }
        // Programs with no hosts of their own follow each other through the same slots.
        let sharing = programs.iter().filter(|program| program.hosts.is_empty());
        let shared_ranks = sharing.map(|program| ranks_of(program, total(&shared))).sum();
        let needs_shared = programs.iter().any(|program| program.hosts.is_empty());
        let mut dealt =
            needs_shared.then(|| self.deal(&shared, shared_ranks, shapes)).transpose()?.into_iter().flatten();
        for (index, program) in programs.iter().enumerate() {
            if program.hosts.is_empty() {
                let ranks = ranks_of(program, total(&shared)) as usize;
                dealt.by_ref().take(ranks).for_each(|host| plan.add(&shared[host].0.name, index, None));
            } else {
                let own = self.capacities(&self.entries_of(program)?, shapes);
                plan.slots += total(&own);
                self.deal(&own, ranks_of(program, total(&own)), shapes)?
                    .into_iter()
                    .for_each(|host| plan.add(&own[host].0.name, index, None));
            }
        }
        Ok(plan.finish())
    }

    fn entries_of(&self, program: &Program) -> Result<Vec<Entry>> {
        let mut entries =
            if program.hosts.is_empty() { self.hosts.entries.clone() } else { self.hosts.select(&program.hosts)? };
        entries.retain(|entry| !(self.policy.avoids_this_host && self.hosts.is_local(&entry.name)));
        Ok(entries)
    }
}

struct PlanBuilder<'a> {
    job_hosts: &'a JobHosts,
    hosts: Vec<PlannedHost>,
    host_of: Vec<u32>,
    slots: u64,
    positions: HashMap<String, u32>,
}

impl<'a> PlanBuilder<'a> {
    fn new(job_hosts: &'a JobHosts, slots: u64) -> Self {
        PlanBuilder { job_hosts, hosts: Vec::new(), host_of: Vec::new(), slots, positions: HashMap::new() }
    }

    /// Adds the next rank. This machine is one host, however many names it goes by.
    fn add(&mut self, name: &str, program: usize, slots: Option<Slots>) {
        let position = *self.positions.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            let access = self.job_hosts.access(name);
            let is_local = |host: &PlannedHost| host.access == Access::Local;
            (access == Access::Local).then(|| self.hosts.iter().position(is_local)).flatten().unwrap_or_else(|| {
                self.hosts.push(PlannedHost { name: name.to_owned(), access, ranks: Vec::new(), slots: Vec::new() });
                self.hosts.len() - 1
            }) as u32
        });
        let host = &mut self.hosts[position as usize];
        host.ranks.push((self.host_of.len() as u32, program));
        host.slots.extend(slots);
        self.host_of.push(position);
    }

    fn finish(self) -> Plan {
        Plan { hosts: self.hosts, host_of: self.host_of, slots: self.slots.min(u64::from(hosts::MAX_RANKS)) as u32 }
    }
}

impl Plan {
    /// What `--dry-run` prints.
    pub(crate) fn describe(&self, hosts: &JobHosts, programs: &[Program]) -> String {
        let mut rows = vec![["RANKS", "HOST", "STARTED BY", "COMMAND"].map(str::to_owned)];
        for host in &self.hosts {
            for run in host.ranks.chunk_by(|left, right| left.1 == right.1) {
                let ranks = RankSet::from_iter(run.iter().map(|&(rank, _)| rank)).to_string();
                rows.push([
                    ranks,
                    host.name.clone(),
                    hosts.starter_name(host.access),
                    programs[run[0].1].command_line(),
                ]);
            }
        }
        crate::table::align(&rows)
    }
}
