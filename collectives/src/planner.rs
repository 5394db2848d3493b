//! From a call to its plan: choose an algorithm, cut the buffers into chunks, and run the algorithm on each.

use std::time::Duration;

use crate::algorithms::{direct::DirectPhases, pairwise::PairwisePhases, sharded::Phases};
use crate::build::{Builder, Goal, Task, Team};
use crate::choice::Choice;
use crate::choice::cost::{self, Problem};
use crate::{Algorithm, InPlace, Kind, Place, Plan, Shape, Span, Topology, choice};

/// The steps of `rank` in one collective.
///
/// A `forced` family is used wherever it has a plan for the call. Otherwise the cheapest one is chosen, alike on all
/// ranks.
///
/// # Panics
///
/// If `rank` or the root is not a rank of the topology.
pub fn plan(shape: &Shape, topology: &Topology, rank: u32, forced: Option<Algorithm>) -> Plan {
    build(shape, topology, rank, choice::choose(shape.kind, &Problem::new(shape, topology), forced))
}

/// How long the cost model expects that plan to take. It is an order of magnitude, and no measurement.
pub fn estimate(shape: &Shape, topology: &Topology, forced: Option<Algorithm>) -> Duration {
    let Choice { problem, time, .. } = choice::choose(shape.kind, &Problem::new(shape, topology), forced);
    Duration::from_nanos(problem.total(time) as u64)
}

/// The count that stands for `count` and its neighbours in a [`template`]. There are four such to each doubling.
#[inline]
pub fn size_class(count: usize) -> usize {
    let spare_bits = (1 << (count | 4).ilog2() >> 2) - 1;
    (count + spare_bits) & !spare_bits
}

/// A plan for one element, whose spans and working memory can be multiplied by any count up to `shape.count`. So calls
/// whose counts change need not be planned anew. `None`, alike on all ranks, if the best algorithm cuts the data.
///
/// # Panics
///
/// As [`plan`].
pub fn template(shape: &Shape, topology: &Topology, rank: u32, forced: Option<Algorithm>) -> Option<Plan> {
    use Algorithm::*;
    let choice @ Choice { row, problem: cut, .. } = choice::choose(shape.kind, &Problem::new(shape, topology), forced);
    let shards = match shape.kind {
        Kind::Allreduce => !matches!(row.algorithm, Direct | Star | Doubling | Tree),
        Kind::Broadcast | Kind::Reduce => !matches!(row.algorithm, Direct | Tree | Ring),
        // Its working memory would grow with the count, in rounds that were laid out for one element.
        Kind::AllToAll => cut.size() * cut.bytes() > cost::SCRATCH_BUDGET as f64,
        _ => row.algorithm == Hierarchical,
    };
    let (one, choice) = (Shape { count: 1, ..*shape }, Choice { problem: Problem { count: 1, ..cut }, ..choice });
    (cut.chunks == 1 && cut.count > 0 && !shards).then(|| build(&one, topology, rank, choice))
}

fn build(shape: &Shape, topology: &Topology, rank: u32, choice: Choice) -> Plan {
    assert!(rank < topology.size() && shape.root < topology.size(), "no such rank");
    if moves_to_front(shape, rank as usize * shape.count) {
        return build(&Shape { in_place: InPlace::No, ..*shape }, topology, rank, choice).into_front(shape.count);
    }
    let (team, cut) = (Team::all(topology.ranks, rank), choice.problem);
    let write = |through_slots| {
        let mut builder = Builder::new(shape, cut, through_slots);
        for chunk in cut.ranges(Problem::new(shape, topology).count) {
            builder.start_chunk();
            builder.run(shape.kind, choice, team, task(shape, team.me, chunk.start, chunk.len()));
        }
        builder.finish(choice.row.algorithm)
    };
    Plan { through_slots: cut.has_slots.then(|| Box::new(write(true))), ..write(false) }
}

/// The steps of `rank` in a reduce-scatter whose block r has `counts[r]` elements. `shape.count` is not used.
///
/// # Panics
///
/// If `counts` has no entry for `rank`.
pub fn reduce_scatter_uneven(shape: &Shape, counts: &[usize], rank: u32) -> Plan {
    let team = Team::all(counts.len(), rank);
    let starts: Vec<usize> =
        counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    if moves_to_front(shape, starts[team.me]) {
        return reduce_scatter_uneven(&Shape { in_place: InPlace::No, ..*shape }, counts, rank)
            .into_front(counts[team.me]);
    }
    let longest = Shape { count: counts.iter().copied().max().unwrap_or(0), ..*shape };
    let problem = Problem::flat(&longest, team.size, cost::SHARED_MEMORY);
    let Choice { row, problem: cut, .. } =
        choice::choose_among(Kind::ReduceScatter, &problem, &[Algorithm::Direct, Algorithm::Pairwise]);
    let reduce =
        if row.algorithm == Algorithm::Direct { DirectPhases::reduce_shards } else { PairwisePhases::reduce_shards };
    let mut builder = Builder::new(shape, cut, false);
    for chunk in cut.ranges(problem.count) {
        let within = |owner: usize| chunk.start.min(counts[owner])..chunk.end.min(counts[owner]);
        let block = |owner| Span { place: source_place(shape), start: starts[owner], len: 0 }.part(within(owner));
        let span = match shape.in_place {
            InPlace::No => Span { place: Place::Output, start: 0, len: 0 }.part(within(team.me)),
            _ => block(team.me),
        };
        builder.start_chunk();
        reduce(&mut builder, team, &block, Goal { span, last: true });
    }
    builder.finish(row.algorithm)
}

fn source_place(shape: &Shape) -> Place {
    if shape.in_place == InPlace::No { Place::Input } else { Place::Output }
}

/// The part of a call that concerns `len` elements from `start`, of the vector or of each block.
fn task(shape: &Shape, me: usize, start: usize, len: usize) -> Task {
    let [source, input, output] =
        [source_place(shape), Place::Input, Place::Output].map(|place| Span { place, start, len });
    let in_place = shape.in_place != InPlace::No;
    let own = me * shape.count;
    let (source, target) = match shape.kind {
        Kind::Barrier => (Builder::NOTHING, Builder::NOTHING),
        Kind::Broadcast => (output, output),
        Kind::ReduceScatter if in_place => (output, output.shifted(own)),
        Kind::Gather | Kind::Allgather if in_place => (output.shifted(own), output),
        Kind::Scatter if in_place && me == shape.root as usize => (input, input.shifted(own)),
        Kind::Scatter => (input, output),
        _ => (source, output),
    };
    Task { source, target, stride: shape.count, root: shape.root as usize, last: true }
}

/// Whether the result of a block at `start` goes to another place in the same buffer.
fn moves_to_front(shape: &Shape, start: usize) -> bool {
    shape.kind == Kind::ReduceScatter && shape.in_place == InPlace::AtFront && start > 0
}
