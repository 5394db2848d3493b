//! Where the ranks are.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::choice::cost::{self, Link};

/// Up to this many ranks of one cache all meet at one leader's slots.
const MOST_UNDIVIDED: usize = 16;
/// Beyond, they form groups of about the square root of their host's ranks, or this many if that is more.
const USUAL_GROUP: usize = 8;
/// The chunks of more ranks than this do not stay in the cache of a core that they share.
const MOST_IN_CORE_CACHE: usize = 16;

/// Which ranks of a communicator share memory and which share a host. All its ranks must give the same one.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) ranks: usize,
    pub(crate) ranks_per_core: u32,
    /// The slowest link between two ranks.
    pub(crate) link: Link,
    /// `None` where no hierarchy helps: there is one group, or each rank is alone in its own.
    pub(crate) groups: Option<Groups>,
    /// The same for a call through slots, where a host is divided further so that no rank has many slots to read.
    pub(crate) slot_groups: Option<Groups>,
    /// The ranks of a single host by the core that they share.
    pub(crate) core_groups: Option<Groups>,
}

/// The ranks by host or, on a single host, by shared-memory domain, by cache or by core.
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
    /// Empty, or for each group its slowest link and how it is divided. There, `positions` go by the index in the group.
    pub inner: Vec<(Link, Option<Groups>)>,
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
        Topology { ranks: hosts.len(), ranks_per_core, link, slot_groups: groups.clone(), groups, core_groups: None }
    }

    /// Groups the ranks of a host that have equal `caches`: a last-level cache, or a NUMA node.
    pub fn with_caches(mut self, caches: &[u32]) -> Topology {
        if self.link.multicasts {
            self.groups = Groups::new(caches, cost::SHARED_MEMORY);
            (self.link, self.slot_groups) = divide_host(&Vec::from_iter(0..self.size()), caches);
        } else if let Some(hosts) = self.slot_groups.as_mut().filter(|hosts| hosts.link.multicasts) {
            hosts.inner = hosts.members.iter().map(|ranks| divide_host(ranks, caches)).collect();
        }
        self
    }

    /// Groups the ranks that have equal `cores`, if all share memory.
    pub fn with_cores(mut self, cores: &[u32]) -> Topology {
        if self.link.multicasts && self.ranks_per_core > 1 {
            self.core_groups =
                Groups::new(cores, cost::SAME_CORE).filter(|groups| groups.largest <= MOST_IN_CORE_CACHE);
        }
        self
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.ranks as u32
    }
}

/// The slowest link between these ranks of one host, and the groups in which they read each other's slots.
fn divide_host(ranks: &[u32], caches: &[u32]) -> (Link, Option<Groups>) {
    let caches = Vec::from_iter(ranks.iter().map(|&rank| caches[rank as usize]));
    let by_cache = Groups::new(&caches, cost::SHARED_MEMORY);
    let labels = Vec::from_iter((0..ranks.len()).map(|member| {
        let (cache, index) = by_cache.as_ref().map_or((0, member), |groups| groups.positions[member]);
        let sharers = by_cache.as_ref().map_or(ranks.len(), |groups| groups.members[cache].len());
        let parts = if sharers > MOST_UNDIVIDED { sharers.div_ceil(ranks.len().isqrt().max(USUAL_GROUP)) } else { 1 };
        (cache, index * parts / sharers)
    }));
    let mut groups = Groups::new(&labels, cost::SHARED_MEMORY);
    let members = groups.iter_mut().flat_map(|groups| &mut groups.members).flatten();
    members.for_each(|member| *member = ranks[*member as usize]);
    (if by_cache.is_some() { cost::BETWEEN_CACHES } else { cost::SHARED_MEMORY }, groups)
}

impl Groups {
    fn new(labels: &[impl Eq + Hash], link: Link) -> Option<Groups> {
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
            inner: Vec::new(),
        })
    }
}
