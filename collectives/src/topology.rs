//! Where the ranks are.

use std::collections::{HashMap, HashSet};

use crate::choice::cost::{self, Link};

/// Which ranks of a communicator share memory and which share a host. All its ranks must give the same one.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) ranks: usize,
    pub(crate) ranks_per_core: u32,
    /// The slowest link between two ranks.
    pub(crate) link: Link,
    /// `None` where no hierarchy helps: there is one group, or each rank is alone in its own.
    pub(crate) groups: Option<Groups>,
}

/// The ranks by host or, on a single host, by shared-memory domain or by cache.
#[derive(Clone, Debug)]
pub(crate) struct Groups {
    /// In the order of their lowest ranks, each ascending.
    pub members: Vec<Vec<u32>>,
    /// Each rank's group and its index there.
    pub positions: Vec<(usize, usize)>,
    pub smallest: usize,
    pub largest: usize,
    /// Whether each group is a run of ranks, so that reducing group by group keeps rank order.
    pub consecutive: bool,
    /// The slowest link within a group.
    pub link: Link,
}

impl Topology {
    /// Ranks with equal `shm_domains` share memory and those with equal `hosts` a machine. `ranks_per_core` is the most
    /// ranks that have to share one core.
    ///
    /// # Panics
    ///
    /// If the lists are empty or differ in length.
    pub fn new(shm_domains: Vec<u32>, hosts: Vec<u32>, ranks_per_core: u32) -> Topology {
        assert!(
            !hosts.is_empty() && shm_domains.len() == hosts.len(),
            "each rank needs one shared-memory domain and one host"
        );
        let domain_count = hosts.iter().zip(&shm_domains).collect::<HashSet<_>>().len();
        let host_count = hosts.iter().collect::<HashSet<_>>().len();
        let within_host = if domain_count == host_count { cost::SHARED_MEMORY } else { cost::LOOPBACK };
        let (link, groups) = match host_count {
            1 => (within_host, Groups::new(&shm_domains, cost::SHARED_MEMORY)),
            _ => (cost::NETWORK, Groups::new(&hosts, within_host)),
        };
        Topology { ranks: hosts.len(), ranks_per_core, link, groups }
    }

    /// Where all ranks share memory, groups those with equal `caches`: a last-level cache, or a NUMA node.
    pub fn with_caches(self, caches: &[u32]) -> Topology {
        match Groups::new(caches, cost::SHARED_MEMORY).filter(|_| self.link.multicasts) {
            Some(groups) => Topology { link: cost::BETWEEN_CACHES, groups: Some(groups), ..self },
            None => self,
        }
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.ranks as u32
    }
}

impl Groups {
    fn new(labels: &[u32], link: Link) -> Option<Groups> {
        let mut numbers = HashMap::new();
        let mut members: Vec<Vec<u32>> = Vec::new();
        let mut positions = Vec::with_capacity(labels.len());
        for (rank, label) in labels.iter().enumerate() {
            let group = *numbers.entry(label).or_insert(members.len());
            if group == members.len() {
                members.push(Vec::new());
            }
            positions.push((group, members[group].len()));
            members[group].push(rank as u32);
        }
        let smallest = members.iter().map(Vec::len).min()?;
        let largest = members.iter().map(Vec::len).max()?;
        let consecutive = positions.is_sorted();
        (members.len() > 1 && largest > 1).then_some(Groups {
            members,
            positions,
            smallest,
            largest,
            consecutive,
            link,
        })
    }
}
