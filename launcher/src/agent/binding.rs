//! Shares a host's cores among its ranks.

use std::collections::HashMap;
use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// The CPUs of each of `ranks` ranks, or nothing where there is nothing to divide or too little.
pub(super) fn core_shares(ranks: usize, usable_cores: u32) -> Option<Vec<Vec<usize>>> {
    if ranks < 2 || ranks > usable_cores as usize {
        return None;
    }
    let allowed = sched_getaffinity(Pid::from_raw(0)).ok()?;
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    divide(physical_cores(cpus), ranks)
}

pub(super) fn as_set(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        let _ = set.set(cpu);
    }
    set
}

/// The hardware threads of each core, with the cores of one socket together.
fn physical_cores(cpus: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut cores: HashMap<(Option<String>, String), Vec<usize>> = HashMap::new();
    for cpu in cpus {
        let read = |name: &str| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}")).ok();
        let core = read("thread_siblings_list").unwrap_or_else(|| cpu.to_string());
        cores.entry((read("physical_package_id"), core)).or_default().push(cpu);
    }
    let mut cores: Vec<_> = cores.into_iter().map(|((socket, _), threads)| (socket, threads)).collect();
    cores.sort();
    cores.into_iter().map(|(_, threads)| threads).collect()
}

/// Ranks share a core only when there are more of them than cores.
fn divide(mut cores: Vec<Vec<usize>>, ranks: usize) -> Option<Vec<Vec<usize>>> {
    if cores.len() < ranks {
        cores = cores.concat().into_iter().map(|thread| vec![thread]).collect();
    }
    let boundary = |rank: usize| rank * cores.len() / ranks;
    (cores.len() >= ranks).then(|| (0..ranks).map(|rank| cores[boundary(rank)..boundary(rank + 1)].concat()).collect())
}

#[cfg(test)]
mod tests {
    use super::divide;

    #[test]
    fn ranks_get_whole_cores_while_there_are_enough() {
        let cores = || vec![vec![0, 4], vec![1, 5], vec![2, 6], vec![3, 7]];
        assert_eq!(divide(cores(), 2).unwrap(), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(divide(cores(), 3).unwrap(), [vec![0, 4], vec![1, 5], vec![2, 6, 3, 7]]);
        assert_eq!(divide(cores(), 8).unwrap().concat(), [0, 4, 1, 5, 2, 6, 3, 7]);
        assert_eq!(divide(cores(), 9), None);
    }
}
