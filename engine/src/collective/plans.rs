//! Chooses and keeps programs. Communicators whose ranks are placed alike share them, so a new one starts warm.

use std::sync::Arc;
use std::time::Duration;

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_collectives::{Algorithm, Kind, Plan, Shape, Topology, estimate, plan, size_class, template};
use ringmesh_transport::AddressBook;

use super::program::Program;
use crate::membership::Group;

/// All is forgotten once it has this many instructions, or its topologies this many ranks.
const MOST_KEPT: usize = 1 << 15;

/// Tells apart all calls that may need different programs, and is quicker to make and compare than a `Shape`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct PlanKey {
    pub placement: u64,
    /// The kind, the root and the flags.
    pub call: u64,
    pub element_size: usize,
    pub count: usize,
}

impl PlanKey {
    /// For a call with two buffers and no operation. No other key has these flags.
    pub fn of_bytes(placement: u64, kind: Kind, root: u32, count: usize) -> Self {
        Self { placement, call: u64::from(root) << 32 | 0xff << 8 | kind as u64, element_size: 1, count }
    }
}

#[derive(Default)]
pub(super) struct Plans {
    forced: Option<Algorithm>,
    topologies: FxHashMap<u64, Topology>,
    /// By size class. `None` where each count needs a program of its own.
    templates: FxHashMap<PlanKey, Option<Arc<Program>>>,
    exact: FxHashMap<PlanKey, Arc<Program>>,
    kept: usize,
}

impl Plans {
    pub fn new(forced: Option<Algorithm>) -> Self {
        Self { forced, ..Self::default() }
    }

    /// The program for a call, and the scale at which to run it.
    #[inline]
    pub fn find(
        &mut self,
        key: PlanKey,
        shape: impl FnOnce() -> Shape,
        group: &Group,
        book: &AddressBook,
    ) -> (&Arc<Program>, usize) {
        let class = PlanKey { count: size_class(key.count), ..key };
        if self.templates.get(&class).is_none_or(|template| template.is_none() && !self.exact.contains_key(&key)) {
            self.add(key, class, shape(), group, book);
        }
        self.templates[&class].as_ref().map_or_else(|| (&self.exact[&key], 1), |template| (template, key.count))
    }

    pub fn estimate(&self, shape: &Shape, group: &Group, book: &AddressBook) -> Duration {
        estimate(shape, &topology_of(group, book), self.forced)
    }

    #[cold]
    fn add(&mut self, key: PlanKey, class: PlanKey, shape: Shape, group: &Group, book: &AddressBook) {
        if self.kept > MOST_KEPT.max(4 * group.size()) {
            *self = Self::new(self.forced);
        }
        let (kept, forced) = (&mut self.kept, self.forced);
        let topology = self.topologies.entry(key.placement).or_insert_with(|| {
            *kept += group.size();
            topology_of(group, book)
        });
        let mut compile = |plan: Plan, count: usize| {
            let why = if forced == Some(plan.algorithm) {
                "RINGMESH_ALGORITHM names it"
            } else {
                "the cost model finds it cheapest"
            };
            let (kind, bytes, ranks) = (shape.kind, count * shape.element_size, group.size());
            tracing::debug!(
                "rank {}: {kind:?} of {bytes} bytes among {ranks} ranks takes the {} algorithm: {why}",
                book.own(),
                plan.algorithm
            );
            *kept += plan.steps.len() + 1;
            Arc::new(Program::compile(&plan, shape.element_size))
        };
        let template = self.templates.entry(class).or_insert_with(|| {
            template(&Shape { count: class.count, ..shape }, topology, group.rank, forced)
                .map(|plan| compile(plan, key.count))
        });
        if template.is_none() {
            self.exact.insert(key, compile(plan(&shape, topology, group.rank, forced), key.count));
        }
    }
}

/// From what all members know alike, so that they come to the same plan.
fn topology_of(group: &Group, book: &AddressBook) -> Topology {
    let places = group.places(book);
    let mut firsts: FxHashMap<u32, u32> = FxHashMap::default();
    let domains = (0..)
        .zip(places.clone())
        .map(|(rank, place)| if place.shares_memory { *firsts.entry(place.host).or_insert(rank) } else { rank });
    let ranks_per_core = places.clone().map(|place| place.ranks_per_core).max().unwrap_or(1);
    let caches = Vec::from_iter(places.clone().map(|place| place.cache_domain));
    Topology::new(domains.collect(), places.map(|place| place.host).collect(), ranks_per_core).with_caches(&caches)
}
