//! The hosts of the Slurm allocation that we run in.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use ringmesh_bootstrap::hardware::parse_cpu_list;

use super::ranges::{expand_ranges, whole_number};
use super::schedulers::{Allocation, Scheduler};
use super::{Entry, Host, MAX_HOSTS, MAX_RANKS, variable};
use crate::tree::SlurmShare;
use crate::{Error, Result};

/// With these requests, a step of one task does not get its node's GPUs unless it asks for their number.
const GPU_REQUESTS: [&str; 5] =
    ["SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU", "SLURM_TRES_PER_TASK"];

/// What `salloc` or `sbatch` gave us, if we run under either. A heterogeneous job has its variables once for each
/// component, with a suffix.
pub(super) fn current_allocation() -> Result<Option<Allocation>> {
    let components = variable("SLURM_HET_SIZE").and_then(|count| whole_number(&count)).filter(|&count| count > 1);
    let (mut entries, mut shares) = (Vec::new(), HashMap::new());
    for group in 0..components.unwrap_or(1) {
        let suffix = components.map(|_| format!("_HET_GROUP_{group}")).unwrap_or_default();
        let first_of = |names: [&str; 2]| names.iter().find_map(|name| variable(&format!("{name}{suffix}")));
        let Some(nodes) = first_of(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) else { break };
        let tasks = first_of(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]);
        let has_request = GPU_REQUESTS.iter().any(|name| variable(&format!("{name}{suffix}")).is_some());
        let gpus = first_of(["SLURM_JOB_ID", "SLURM_JOBID"])
            .filter(|_| has_request)
            .map(|job| gpus_by_node(&job))
            .unwrap_or_default();
        for Host { name, slots } in parse_allocation(&nodes, tasks.as_deref())? {
            let gpus = gpus.get(&name).copied();
            shares.entry(name.clone()).or_insert(SlurmShare { group: components.map(|_| group), gpus });
            entries.push(Entry { name, slots: Some(slots), ..Entry::default() });
        }
    }
    Ok((!entries.is_empty()).then_some(Allocation { scheduler: Scheduler::Slurm, entries, shares }))
}

/// No variable says how a job's GPUs are spread. If Slurm does not either, `srun` will complain.
fn gpus_by_node(job: &str) -> HashMap<String, u32> {
    let output = Command::new("scontrol").args(["--details", "show", "job", job]).stdin(Stdio::null()).output();
    output.map(|output| parse_gpus(&String::from_utf8_lossy(&output.stdout))).unwrap_or_default()
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,3)`. Empty if the job has no GPU.
fn parse_gpus(details: &str) -> HashMap<String, u32> {
    let mut gpus = HashMap::new();
    for line in details.lines().filter_map(|line| line.trim_start().strip_prefix("Nodes=")) {
        let (nodes, rest) = line.split_once(' ').unwrap_or((line, ""));
        let resources =
            rest.split_once("GRES").map_or("", |(_, list)| list.trim_start_matches("_IDX").trim_start_matches('='));
        let count = |resource: &str| {
            let (name, indices) = resource.trim_start_matches(',').split_once("(IDX:")?;
            parse_cpu_list(indices)
                .filter(|_| name.split(':').next() == Some("gpu"))
                .map(|indices| indices.len() as u32)
        };
        let count: u32 = resources.split(')').filter_map(count).sum();
        gpus.extend(expand_ranges(nodes).into_iter().flatten().map(|node| (node, count)));
    }
    if gpus.values().any(|&count| count > 0) { gpus } else { HashMap::new() }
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

#[cfg(test)]
mod tests {
    use super::parse_gpus;

    #[test]
    fn each_nodes_gpus_are_counted_whatever_their_types() {
        let details = "JobId=7\n   NumNodes=4\n     Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0-1)
     Nodes=n3 CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0),gpu:t4:1(IDX:4)\n     Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        assert_eq!(["n1", "n2", "n3", "n4"].map(|node| parse_gpus(details)[node]), [2, 2, 3, 0]);
        assert!(parse_gpus("     Nodes=n4 CPU_IDs=0 Mem=0 GRES=").is_empty());
    }
}
