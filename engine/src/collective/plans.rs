//! Chooses and keeps programs. Communicators whose ranks are placed alike share them, so a new one starts warm.

use std::sync::Arc;
use std::time::Duration;

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_collectives::{Algorithm, Plan, Shape, Topology, estimate, plan, size_class, template};
use ringmesh_transport::AddressBook;

use super::program::Program;
use crate::membership::Group;

/// All is forgotten once it has this many instructions, or its topologies this many ranks.
const MOST_KEPT: usize = 1 << 15;
/// A program's loop alternates among a few kinds of call, or goes round the roots.
const RECENT: usize = 16;

/// Tells apart all calls that may need different programs, and is quicker to make and compare than a `Shape`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct PlanKey {
    placement: u64,
    /// The kind, the root and the flags. It is never 0.
    call: u64,
    element_size: usize,
    count: usize,
}

impl PlanKey {
    #[inline(always)]
    fn of(shape: &Shape, placement: u64) -> Self {
        let flags = [shape.commutative, shape.widens, shape.averages, shape.is_custom];
        let flags = flags.into_iter().fold(shape.in_place as u64, |flags, flag| flags << 1 | u64::from(flag));
        let call = u64::from(shape.root) << 32 | flags << 8 | (shape.kind as u64 + 1);
        Self { placement, call, element_size: shape.element_size, count: shape.count }
    }
}

#[derive(Default)]
pub(super) struct Plans {
    forced: Option<Algorithm>,
    topologies: FxHashMap<u64, Topology>,
    programs: Vec<Arc<Program>>,
    /// Indices into `programs`, by size class. `None` where each count needs a program of its own.
    templates: FxHashMap<PlanKey, Option<usize>>,
    exact: FxHashMap<PlanKey, usize>,
    /// The keys of some recent calls, each with the index and the scale of its program.
    recent: [(PlanKey, (usize, usize)); RECENT],
    kept: usize,
    has_logged_exchange: bool,
}

impl Plans {
    pub fn new(forced: Option<Algorithm>) -> Self {
        Self { forced, ..Self::default() }
    }

    /// The program for a call, and the scale at which to run it.
    #[inline(always)]
    pub fn find(&mut self, shape: &Shape, group: &Group, book: &AddressBook) -> (&Arc<Program>, usize) {
        let key = PlanKey::of(shape, group.placement);
        let place = (shape.kind as usize + shape.root as usize) % RECENT;
        if self.recent[place].0 != key {
            let found = match self.templates.get(&PlanKey { count: size_class(key.count), ..key }) {
                Some(&Some(template)) => (template, key.count),
                _ => self.find_or_add(*shape, group, book),
            };
            self.recent[place] = (key, found);
        }
        let (index, scale) = self.recent[place].1;
        (&self.programs[index], scale)
    }

    /// Tells the debug log, once, of the calls that need no plan.
    #[inline]
    pub fn note_direct_exchange(&mut self, book: &AddressBook) {
        if !std::mem::replace(&mut self.has_logged_exchange, true) {
            log_direct_exchange(book.own());
        }
    }

    pub fn estimate(&self, shape: &Shape, group: &Group, book: &AddressBook) -> Duration {
        estimate(shape, &topology_of(group, book), self.forced)
    }

    #[inline(never)]
    fn find_or_add(&mut self, shape: Shape, group: &Group, book: &AddressBook) -> (usize, usize) {
        let key = PlanKey::of(&shape, group.placement);
        if let Some(&index) = self.exact.get(&key) {
            return (index, 1);
        }
        if self.kept > MOST_KEPT.max(4 * group.size()) {
            *self = Self { has_logged_exchange: self.has_logged_exchange, ..Self::new(self.forced) };
        }
        let (kept, programs, forced) = (&mut self.kept, &mut self.programs, self.forced);
        let topology = self.topologies.entry(key.placement).or_insert_with(|| {
            *kept += group.size();
            topology_of(group, book)
        });
        let mut compile = |plan: Plan, count: usize| {
            let why = match forced {
                None => "the cost model finds it cheapest",
                Some(forced) if forced == plan.algorithm => "RINGMESH_ALGORITHM names it",
                Some(_) => "the cost model finds it cheapest, and RINGMESH_ALGORITHM's family has no plan for the call",
            };
            let (kind, bytes, ranks) = (shape.kind, count * shape.element_size, group.size());
            tracing::debug!(
                "rank {}: {kind:?} of {bytes} bytes among {ranks} ranks takes the {} algorithm: {why}",
                book.own(),
                plan.algorithm
            );
            *kept += plan.steps.len() + 1;
            programs.push(Arc::new(Program::compile(&plan, shape.element_size)));
            programs.len() - 1
        };
        let class = PlanKey { count: size_class(key.count), ..key };
        let template = *self.templates.entry(class).or_insert_with(|| {
            template(&Shape { count: class.count, ..shape }, topology, group.rank, forced)
                .map(|plan| compile(plan, key.count))
        });
        template.map(|index| (index, key.count)).unwrap_or_else(|| {
            (*self.exact.entry(key).or_insert(compile(plan(&shape, topology, group.rank, forced), key.count)), 1)
        })
    }
}

#[cold]
fn log_direct_exchange(rank: u32) {
    tracing::debug!(
        "rank {rank}: an exchange sends each block straight to its peer, since relaying pays only where many ranks follow one pattern"
    );
}

/// From what all members know alike, so that they come to the same plan.
fn topology_of(group: &Group, book: &AddressBook) -> Topology {
    let places = group.places(book);
    let ranks_per_core = places.clone().map(|place| place.ranks_per_core).max().unwrap_or(1);
    let caches = Vec::from_iter(places.clone().map(|place| place.cache_domain));
    let cores = Vec::from_iter(places.clone().map(|place| place.core));
    let hosts = places.map(|place| place.host).collect();
    Topology::new(group.domains(book).collect(), hosts, ranks_per_core).with_caches(&caches).with_cores(&cores)
}
