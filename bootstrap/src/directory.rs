//! Which rank runs on which host: all that a rank needs to know of peers that it has not talked to.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::Card;
use crate::join::MOST_RANKS;

/// A host of a job. Its ranks share a kernel and a network namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its name, for messages.
    pub name: String,
    /// The cores that the job may use there.
    pub cores: u32,
    /// How many ranks run there.
    pub ranks: u32,
}

/// A [`Directory`] as it is sent. Its size grows with the hosts, not with the ranks, if these are placed regularly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Each host's name and cores.
    hosts: Vec<(String, u32)>,
    blocks: Vec<Block>,
    /// See [`Directory::cache_domain`]. Empty if that is 0 for all ranks.
    cache_domains: Vec<u32>,
}

/// Consecutive ranks: so many on each of consecutive hosts, and all that so many times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Block {
    #[serde(rename = "f")]
    first_host: u32,
    #[serde(rename = "h")]
    hosts: u32,
    #[serde(rename = "r")]
    ranks_each: u32,
    #[serde(rename = "t")]
    times: u32,
    #[serde(rename = "s")]
    shares_memory: bool,
}

impl Layout {
    /// From the card of each rank. Hosts are numbered in the order of their first ranks.
    pub fn of(cards: &[Card]) -> Layout {
        let (mut hosts, mut numbers) = (Vec::<(String, u32)>::new(), HashMap::new());
        let mut blocks = Vec::<Block>::new();
        let kind = |card: &Card| (card.host_key, card.local_socket.is_some());
        for run in cards.chunk_by(|left, right| kind(left) == kind(right)) {
            let (key, shares_memory) = kind(&run[0]);
            let first_host = *numbers.entry(key).or_insert_with(|| {
                hosts.push((run[0].host.clone(), 0));
                hosts.len() as u32 - 1
            });
            let cores = &mut hosts[first_host as usize].1;
            *cores = run.iter().map(|card| card.cores).fold(*cores, u32::max);
            let block = Block { first_host, hosts: 1, ranks_each: run.len() as u32, times: 1, shares_memory };
            match blocks.last_mut() {
                Some(last) if block == (Block { first_host: last.first_host + last.hosts, hosts: 1, ..*last }) => {
                    last.hosts += 1;
                }
                _ => blocks.push(block),
            }
        }
        let repeats = blocks.chunk_by(|left, right| left == right);
        let blocks = repeats.map(|same| Block { times: same.len() as u32, ..same[0] }).collect();
        let differ = hosts.len() == 1 && cards.iter().any(|card| card.cache_domain != cards[0].cache_domain);
        let cache_domains = cards.iter().map(|card| card.cache_domain.filter(|_| differ)).collect::<Option<_>>();
        Layout { hosts, blocks, cache_domains: cache_domains.unwrap_or_default() }
    }
}

/// The core of the rank at `place` on a host that has more `ranks` than `cores`. Consecutive ranks share one.
pub fn shared_core(place: u32, ranks: u32, cores: u32) -> u32 {
    (u64::from(place) * u64::from(cores) / u64::from(ranks)) as u32
}

/// The hosts of a job's ranks, and the cards that came with them. Other cards are asked for by
/// [`Up::LookUp`](crate::Up::LookUp). Every rank of a job has the same hosts.
///
/// Methods that take a rank panic if the job has no such rank.
#[derive(Clone, Debug)]
pub struct Directory {
    hosts: Vec<Host>,
    /// For each rank, twice its host's number, plus one if it offers shared memory.
    places: Vec<u32>,
    /// Each rank's [`Directory::local_rank`]. It is made on first use, since most jobs never ask.
    places_on_host: OnceLock<Vec<u32>>,
    cache_domains: Vec<u32>,
    /// The cards of the ranks from `first_card` on.
    cards: Vec<Card>,
    first_card: u32,
}

impl Directory {
    /// One that has every rank's card.
    pub fn from_cards(cards: Vec<Card>) -> Directory {
        Directory::new(Layout::of(&cards), 0, cards).expect("a layout fits the cards that it was made from")
    }

    /// Nothing if the layout makes no sense.
    pub(crate) fn new(layout: Layout, first_card: u32, cards: Vec<Card>) -> Option<Directory> {
        let mut hosts: Vec<Host> =
            layout.hosts.into_iter().map(|(name, cores)| Host { name, cores, ranks: 0 }).collect();
        let mut places = Vec::new();
        for Block { first_host, hosts: count, ranks_each, times, shares_memory } in layout.blocks {
            let ranks = count.checked_mul(ranks_each)?.checked_mul(times)?;
            if ranks == 0 || places.len() + ranks as usize > MOST_RANKS as usize {
                return None;
            }
            for host in (first_host..first_host.checked_add(count)?).cycle().take((count * times) as usize) {
                hosts.get_mut(host as usize)?.ranks += ranks_each;
                places.extend(std::iter::repeat_n(2 * host + u32::from(shares_memory), ranks_each as usize));
            }
        }
        let (places_on_host, cache_domains) = (OnceLock::new(), layout.cache_domains);
        Some(Directory { hosts, places, places_on_host, cache_domains, cards, first_card })
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> u32 {
        self.places.len() as u32
    }

    /// All hosts, in the order of their first ranks.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The position of a rank's host in [`Directory::hosts`].
    #[inline]
    pub fn host_index(&self, rank: u32) -> u32 {
        self.places[rank as usize] / 2
    }

    /// A rank's host.
    #[inline]
    pub fn host(&self, rank: u32) -> &Host {
        &self.hosts[self.host_index(rank) as usize]
    }

    /// Whether a rank offers shared memory to the others of its host.
    #[inline]
    pub fn shares_memory(&self, rank: u32) -> bool {
        self.places[rank as usize] % 2 == 1
    }

    /// A rank's [`Card::cache_domain`], in a job on one host where all ranks have one. Otherwise it is 0.
    pub fn cache_domain(&self, rank: u32) -> u32 {
        self.cache_domains.get(rank as usize).copied().unwrap_or(0)
    }

    /// How many ranks of the same host come before this one.
    pub fn local_rank(&self, rank: u32) -> u32 {
        let count = || {
            let mut counts = vec![0..; self.hosts.len()];
            (0..self.size()).flat_map(|rank| counts[self.host_index(rank) as usize].next()).collect()
        };
        self.places_on_host.get_or_init(count)[rank as usize]
    }

    /// A rank's [`shared_core`], if its host has fewer cores than ranks.
    #[inline]
    pub fn shared_core(&self, rank: u32) -> Option<u32> {
        let Host { cores, ranks, .. } = *self.host(rank);
        (cores < ranks).then(|| shared_core(self.local_rank(rank), ranks, cores))
    }

    /// A rank's card, if it came at the start. This rank's own always has.
    pub fn card(&self, rank: u32) -> Option<&Card> {
        self.cards.get(rank.checked_sub(self.first_card)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn card(host: u64, shares_memory: bool) -> Card {
        let local_socket = shares_memory.then(String::new);
        Card { host: format!("n{host}"), host_key: host, local_socket, ..Card::default() }
    }

    #[test]
    fn regular_placements_take_one_block() {
        let placements: [fn(u64) -> u64; 3] = [|rank| rank / 100, |rank| rank % 50, |rank| rank / 4 % 50];
        for host_of in placements {
            let cards: Vec<Card> = (0..5000).map(|rank| card(host_of(rank), true)).collect();
            assert_eq!(Layout::of(&cards).blocks.len(), 1);
        }
    }

    #[test]
    fn cache_domains_count_on_one_host_if_every_rank_has_one() {
        let domains = |places: [(u64, Option<u32>); 2]| {
            let cards = places.map(|(host, cache_domain)| Card { cache_domain, ..card(host, true) });
            let directory = Directory::from_cards(cards.to_vec());
            [0, 1].map(|rank| directory.cache_domain(rank))
        };
        assert_eq!(domains([(0, Some(4)), (0, Some(8))]), [4, 8]);
        assert_eq!(domains([(0, Some(4)), (0, None)]), [0, 0]);
        assert_eq!(domains([(0, Some(4)), (1, Some(8))]), [0, 0]);
    }

    #[test]
    fn a_layout_that_makes_no_sense_is_refused() {
        let good = Layout::of(&[card(0, true)]);
        let block = good.blocks[0];
        for bad in [Block { first_host: 1, ..block }, Block { times: u32::MAX, ..block }, Block { hosts: 0, ..block }] {
            assert!(Directory::new(Layout { blocks: vec![bad], ..good.clone() }, 0, Vec::new()).is_none());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_placement_survives_the_encoding(places in prop::collection::vec((0..3u64, prop::bool::weighted(0.9)), 1..40)) {
            let directory = Directory::from_cards(places.iter().map(|&(host, shares)| card(host, shares)).collect());
            prop_assert_eq!(directory.size() as usize, places.len());
            for (rank, &(host, shares)) in (0..).zip(&places) {
                let on_host = |places: &[(u64, bool)]| places.iter().filter(|place| place.0 == host).count() as u32;
                prop_assert_eq!(&directory.host(rank).name, &format!("n{host}"));
                prop_assert_eq!(directory.host(rank).ranks, on_host(&places));
                prop_assert_eq!(directory.local_rank(rank), on_host(&places[..rank as usize]));
                prop_assert_eq!(directory.shares_memory(rank), shares);
            }
        }
    }
}
