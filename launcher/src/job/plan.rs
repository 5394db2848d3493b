//! From the user's programs and hosts to the rank that runs where.

use std::fmt::Write;
use std::fs;

use ringmesh_bootstrap::{host_name, usable_cores};

use super::Program;
use crate::error::explain;
use crate::hosts::{self, Host, HostList, MAX_RANKS};
use crate::{Error, HostOptions, JobOptions, Result};

/// How a host's agent is started.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Local,
    RemoteShell,
    Slurm,
}

/// A host that has ranks.
pub(crate) struct Node {
    pub host: Host,
    pub access: Access,
    /// Each rank, with the position of its program.
    pub ranks: Vec<(u32, usize)>,
}

pub(crate) struct Plan {
    pub nodes: Vec<Node>,
    /// For each rank, its position in `nodes`.
    pub node_of: Vec<usize>,
}

impl Plan {
    pub(crate) fn make(options: &JobOptions, programs: &[Program]) -> Result<Plan> {
        let allocation = hosts::current_allocation()?;
        let shared = chosen_hosts(&options.hosts, allocation.as_deref())?;
        let mut placed: Vec<(Host, usize)> = Vec::new();
        // Programs with no hosts of their own follow each other through the same slots.
        let counts_shared = programs.iter().filter(|program| program.hosts.is_empty());
        let default_ranks = |hosts: &[Host]| slots(options, hosts).iter().map(|&slots| u64::from(slots)).sum::<u64>();
        let ranks_of = |program: &Program, hosts: &[Host]| match program.ranks {
            Some(ranks) => u64::from(ranks),
            None if programs.len() > 1 && program.hosts.is_empty() => 1,
            None => default_ranks(hosts),
        };
        let shared_ranks = counts_shared.map(|program| ranks_of(program, &shared)).sum();
        let mut shared_places = place(options, &shared, shared_ranks)?.into_iter();
        for (index, program) in programs.iter().enumerate() {
            let hosts: Vec<Host> = if program.hosts.is_empty() {
                shared_places.by_ref().take(ranks_of(program, &shared) as usize).collect()
            } else {
                let own = hosts::parse_list(&program.hosts.join(","))?;
                place(options, &own, ranks_of(program, &own))?
            };
            placed.extend(hosts.into_iter().map(|host| (host, index)));
        }
        Plan::group(placed, options, allocation.as_deref())
    }

    /// One node for each machine, however many names this one goes by.
    fn group(placed: Vec<(Host, usize)>, options: &JobOptions, allocation: Option<&[Host]>) -> Result<Plan> {
        let mut plan = Plan { nodes: Vec::new(), node_of: Vec::new() };
        let (mut names, mut node_of_name) = (HostList::default(), Vec::new());
        for (rank, (host, program)) in placed.into_iter().enumerate() {
            let name = names.add(host.clone()).map_err(Error::usage)?;
            if name == node_of_name.len() {
                let access = access_to(&host, &options.hosts, allocation);
                let local = plan.nodes.iter().position(|node| access == Access::Local && node.access == access);
                node_of_name.push(local.unwrap_or(plan.nodes.len()));
                plan.nodes.extend(local.is_none().then(|| Node { host, access, ranks: Vec::new() }));
            }
            plan.node_of.push(node_of_name[name]);
            plan.nodes[node_of_name[name]].ranks.push((rank as u32, program));
        }
        Ok(plan)
    }

    /// The name of each rank's host.
    pub(crate) fn rank_hosts(&self) -> Vec<&str> {
        self.node_of.iter().map(|&node| self.nodes[node].host.bare_name()).collect()
    }

    /// What `--dry-run` prints.
    pub(crate) fn describe(&self, options: &JobOptions, programs: &[Program]) -> String {
        let mut rows = vec![["RANKS", "HOST", "STARTED BY", "COMMAND"].map(str::to_owned)];
        for node in &self.nodes {
            let starter = match node.access {
                Access::Local => "this process",
                Access::RemoteShell => options.hosts.remote_shell(),
                Access::Slurm => "srun",
            };
            for run in node.ranks.chunk_by(|left, right| left.1 == right.1) {
                let command = programs[run[0].1].command_line();
                let ranks = rank_list(run.iter().map(|&(rank, _)| rank));
                rows.push([ranks, node.host.name.clone(), starter.to_owned(), command]);
            }
        }
        crate::table::align(&rows)
    }
}

/// The hosts that the user names, or else Slurm's, or else this one with a slot for each core.
pub(crate) fn chosen_hosts(options: &HostOptions, allocation: Option<&[Host]>) -> Result<Vec<Host>> {
    let listed = (!options.host.is_empty()).then(|| hosts::parse_list(&options.host.join(","))).transpose()?;
    let from_file = options.hostfile.as_ref().map(|path| {
        let name = path.display().to_string();
        let contents = fs::read(path).map_err(|error| Error::usage(format!("cannot read {name}: {}", explain(&error))));
        hosts::parse_hostfile(&name, &contents?)
    });
    match (listed, from_file) {
        (Some(_), Some(_)) => Err(Error::usage("give either --host or --hostfile, not both")),
        (Some(hosts), None) => Ok(hosts),
        (None, Some(hosts)) => hosts,
        (None, None) => Ok(match allocation {
            Some(hosts) => hosts.to_vec(),
            None => vec![Host { name: host_name(), slots: usable_cores() }],
        }),
    }
}

pub(crate) fn access_to(host: &Host, options: &HostOptions, allocation: Option<&[Host]>) -> Access {
    let allocation = allocation.filter(|_| options.remote_shell.is_none()).unwrap_or_default();
    let allocated = allocation.iter().any(|node| node.name == host.name);
    match host.is_local() {
        // The script of a one-node batch job already runs where its ranks belong.
        true if !allocated || allocation.len() == 1 => Access::Local,
        _ if allocated => Access::Slurm,
        _ => Access::RemoteShell,
    }
}

fn slots(options: &JobOptions, hosts: &[Host]) -> Vec<u32> {
    hosts.iter().map(|host| options.per_host.filter(|_| host.slots > 0).unwrap_or(host.slots)).collect()
}

/// The host of each of so many ranks.
fn place(options: &JobOptions, hosts: &[Host], ranks: u64) -> Result<Vec<Host>> {
    let slots = slots(options, hosts);
    if ranks > u64::from(MAX_RANKS) {
        return Err(Error::usage(format!("a job has from 1 to {MAX_RANKS} ranks, not {ranks}")));
    }
    if slots.iter().all(|&slots| slots == 0) {
        return Err(Error::usage("no host has a slot"));
    }
    Ok(options.placement.place(&slots, ranks as usize).into_iter().map(|host| hosts[host].clone()).collect())
}

/// `0-3,8`, from rising numbers.
pub(crate) fn rank_list(ranks: impl IntoIterator<Item = u32>) -> String {
    let mut text = String::new();
    for run in ranks.into_iter().collect::<Vec<_>>().chunk_by(|left, right| left + 1 == *right) {
        let _ = match run {
            [first, .., last] => write!(text, ",{first}-{last}"),
            _ => write!(text, ",{}", run[0]),
        };
    }
    text.trim_start_matches(',').to_owned()
}
