//! Ordered sets of peers.

use std::sync::{Arc, OnceLock};

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_transport::AddressBook;

use crate::{Error, ErrorKind, Result};

/// The members of a communicator, and this rank's place among them.
#[derive(Default)]
pub(crate) struct Group {
    pub peers: Box<[u32]>,
    pub rank: u32,
    /// A hash of who the members are. It is equal in all their processes, although their indices may not be.
    pub digest: u64,
    /// A hash of [`Group::places`] and of this rank's place in them.
    pub placement: u64,
    inverse: OnceLock<FxHashMap<u32, u32>>,
}

/// Where a member runs.
pub(crate) struct Place {
    /// Equal for the members on one host.
    pub host: u32,
    pub shares_memory: bool,
    pub cache_domain: u32,
    pub ranks_per_core: u32,
    /// Equal for the members of one host that share a core, and for all if there are cores enough. Under a quota, a
    /// core is only a share of processor time.
    pub core: u32,
}

impl Group {
    pub fn new(peers: impl Into<Box<[u32]>>, rank: u32, book: &AddressBook) -> Arc<Self> {
        let peers = peers.into();
        let digest = hash(peers.iter().map(|&peer| book.id(peer)).flat_map(|id| [id.job, id.rank.into()]));
        let group = Self { peers, rank, digest, placement: 0, inverse: OnceLock::new() };
        let words = |Place { host, shares_memory, cache_domain, ranks_per_core, core }| {
            [[host, cache_domain], [ranks_per_core, core << 1 | u32::from(shares_memory)]].map(bytemuck::cast::<_, u64>)
        };
        Arc::new(Self { placement: hash(group.places(book).flat_map(words).chain([rank.into()])), ..group })
    }

    /// Each member's place, as all members see it. Of other worlds they all know only whether they share memory.
    pub fn places(&self, book: &AddressBook) -> impl Iterator<Item = Place> + Clone {
        let world = book.world();
        let is_one_world = self.peers.iter().all(|&peer| peer < world.size());
        let is_one_host = !is_one_world && self.peers.iter().all(|&peer| book.shares_memory(peer));
        (0..).zip(&self.peers).map(move |(rank, &peer)| match is_one_world {
            true => Place {
                host: world.host_index(peer),
                shares_memory: world.shares_memory(peer),
                cache_domain: world.cache_domain(peer),
                ranks_per_core: world.host(peer).ranks.div_ceil(world.host(peer).cores.max(1)),
                core: world.shared_core(peer).unwrap_or(0),
            },
            false => Place {
                host: if is_one_host { 0 } else { rank },
                shares_memory: is_one_host,
                cache_domain: 0,
                ranks_per_core: 1,
                core: 0,
            },
        })
    }

    /// For each member, the first rank with which it shares memory.
    pub fn domains(&self, book: &AddressBook) -> impl Iterator<Item = u32> {
        let mut firsts = FxHashMap::default();
        let first = move |(rank, place): (u32, Place)| {
            if place.shares_memory { *firsts.entry(place.host).or_insert(rank) } else { rank }
        };
        (0..).zip(self.places(book)).map(first)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    pub fn rank_of(&self, peer: u32) -> Option<u32> {
        if self.peers.get(peer as usize) == Some(&peer) {
            return Some(peer);
        }
        self.inverse.get_or_init(|| self.peers.iter().copied().zip(0..).collect()).get(&peer).copied()
    }

    pub fn contains(&self, peer: u32) -> bool {
        self.rank_of(peer).is_some()
    }
}

/// A hash that is the same in every process. Each word passes through SplitMix64's finalizer.
pub(crate) fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |state: u64, word| {
        let mut mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

#[inline(always)]
pub(crate) fn check_rank(role: &str, rank: u32, size: usize) -> Result<()> {
    #[cold]
    fn out_of_range(role: &str, rank: u32, size: usize) -> Error {
        let text = format!("{role} {rank} is out of range: the communicator has ranks 0 to {}", size - 1);
        Error::new(ErrorKind::InvalidRank, text)
    }
    if (rank as usize) < size { Ok(()) } else { Err(out_of_range(role, rank, size)) }
}
