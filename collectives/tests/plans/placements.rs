//! Ways to place ranks.

use ringmesh_collectives::Topology;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    OneHost,
    /// One host with two cores.
    Oversubscribed,
    /// One host, and no shared memory.
    Tcp,
    /// One host, where the last rank shares no memory.
    OneOnTcp,
    /// One host, where so many consecutive ranks share a cache.
    Caches(u32),
    HostPerRank,
    /// Hosts of so many consecutive ranks; the last may have fewer.
    Blocks(u32),
    /// The same, and on each host the ranks go round so many caches.
    Sockets(u32, u32),
    /// Round-robin over so many hosts.
    Cyclic(u32),
    /// Hosts of 2, 3, 4, … consecutive ranks.
    Growing,
    /// Three hosts of unequal sizes, in no order.
    Scattered,
}

impl Placement {
    pub fn host(self, rank: u32) -> u32 {
        match self {
            Placement::OneHost
            | Placement::Oversubscribed
            | Placement::Tcp
            | Placement::OneOnTcp
            | Placement::Caches(_) => 0,
            Placement::HostPerRank => rank,
            Placement::Blocks(size) | Placement::Sockets(size, _) => rank / size,
            Placement::Cyclic(hosts) => rank % hosts,
            Placement::Growing => (8 * (rank + 1) + 1).isqrt().div_ceil(2),
            Placement::Scattered => [7, 2, 7, 7, 5, 2, 7][rank as usize % 7],
        }
    }

    pub fn topology(self, ranks: usize) -> Topology {
        let shm_domain = |rank| match self {
            Placement::Tcp => rank,
            Placement::OneOnTcp => u32::from(rank + 1 == ranks as u32),
            _ => self.host(rank),
        };
        let ranks_per_core = if self == Placement::Oversubscribed { ranks.div_ceil(2) as u32 } else { 1 };
        let ranks = 0..ranks as u32;
        let hosts = ranks.clone().map(|rank| self.host(rank)).collect();
        let caches = Vec::from_iter(ranks.clone().map(|rank| match self {
            Placement::Caches(size) => rank / size,
            Placement::Sockets(_, caches) => rank % caches,
            _ => 0,
        }));
        let cores = Vec::from_iter(ranks.clone().map(|rank| rank / ranks_per_core));
        Topology::new(ranks.map(shm_domain).collect(), hosts, ranks_per_core).with_caches(&caches).with_cores(&cores)
    }
}
