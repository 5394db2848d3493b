//! The hosts of the Slurm allocation that we run in.

use std::collections::HashMap;

use super::ranges::{expand_ranges, whole_number};
use super::schedulers::{Allocation, Scheduler};
use super::{Entry, Host, MAX_HOSTS, MAX_RANKS, variable};
use crate::{Error, Result};

/// What `salloc` or `sbatch` gave us, if we run under either. A heterogeneous job has its variables once for each
/// component, with a suffix.
pub(super) fn current_allocation() -> Result<Option<Allocation>> {
    let components = variable("SLURM_HET_SIZE").and_then(|count| whole_number(&count)).filter(|&count| count > 1);
    let (mut entries, mut groups) = (Vec::new(), HashMap::new());
    for group in 0..components.unwrap_or(1) {
        let suffix = components.map(|_| format!("_HET_GROUP_{group}")).unwrap_or_default();
        let first_of = |names: [&str; 2]| names.iter().find_map(|name| variable(&format!("{name}{suffix}")));
        let Some(nodes) = first_of(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) else { break };
        let tasks = first_of(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]);
        for Host { name, slots } in parse_allocation(&nodes, tasks.as_deref())? {
            if components.is_some() {
                groups.entry(name.clone()).or_insert(group);
            }
            entries.push(Entry { name, slots: Some(slots), most: None });
        }
    }
    Ok((!entries.is_empty()).then_some(Allocation { scheduler: Scheduler::Slurm, entries, groups }))
}

/// Pairs a node list such as `n[1-3]` with counts such as `2(x2),1`. With no counts, each node has one slot.
pub fn parse_allocation(nodes: &str, tasks: Option<&str>) -> Result<Vec<Host>> {
    let names = expand_ranges(nodes).map_err(|why| Error::usage(format!("bad SLURM_JOB_NODELIST: {why}")))?;
    let Some(tasks) = tasks else { return Ok(names.into_iter().map(|name| Host { name, slots: 1 }).collect()) };
    let counts = parse_counts(tasks)
        .ok_or_else(|| Error::usage(format!("bad SLURM_TASKS_PER_NODE: '{tasks}' is not a list such as 2(x3),1")))?;
    if counts.len() != names.len() {
        return Err(Error::usage(format!(
            "SLURM_JOB_NODELIST '{nodes}' has {} nodes, but SLURM_TASKS_PER_NODE '{tasks}' has {}",
            names.len(),
            counts.len()
        )));
    }
    Ok(names.into_iter().zip(counts).map(|(name, slots)| Host { name, slots }).collect())
}

fn parse_counts(tasks: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in tasks.split(',') {
        let (count, repeats) = match item.split_once("(x") {
            Some((count, repeats)) => (count, whole_number(repeats.strip_suffix(')')?)? as usize),
            None => (item, 1),
        };
        let count = whole_number(count).filter(|&count| count <= MAX_RANKS && counts.len() + repeats <= MAX_HOSTS)?;
        counts.extend(std::iter::repeat_n(count, repeats));
    }
    Some(counts)
}
