//! Every algorithm of every collective. One that does well with short chunks and with long ones has a row for each.

use super::Row;
use super::cost::{Problem, SCRATCH_BUDGET, Time};
use crate::Algorithm::{self, *};
use crate::Kind;
use crate::algorithms::*;
use crate::algorithms::{direct::DirectPhases, halving::HalvingPhases, pairwise::PairwisePhases, ring::RingPhases};
use crate::build::{Builder, Task, Team};

pub(super) fn rows(kind: Kind) -> &'static [Row] {
    match kind {
        Kind::Barrier => BARRIER,
        Kind::Broadcast => BROADCAST,
        Kind::Reduce => REDUCE,
        Kind::Allreduce => ALLREDUCE,
        Kind::ReduceScatter => REDUCE_SCATTER,
        Kind::Scan => SCAN,
        Kind::ExclusiveScan => EXCLUSIVE_SCAN,
        Kind::Gather => GATHER,
        Kind::Scatter => SCATTER,
        Kind::Allgather => ALLGATHER,
        Kind::AllToAll => ALL_TO_ALL,
    }
}

const BARRIER: &[Row] = &[
    row(Direct, uncut, direct::allreduce_time, direct::allreduce).with_slots(),
    row(Star, uncut, star::allreduce_time, star::allreduce).with_slots(),
    row(Doubling, uncut, doubling::allreduce_time, doubling::allreduce),
    row(Dissemination, uncut, dissemination::barrier_time, dissemination::barrier),
    row(Tree, uncut, tree::allreduce_time, tree::allreduce).with_slots(),
    row(Hierarchical, uncut, hierarchical::allreduce_time, hierarchical::allreduce).with_slots(),
];

const BROADCAST: &[Row] = &[
    row(Direct, segment_unless_two, direct::broadcast_time, direct::broadcast).with_slots(),
    row(Tree, segment, tree::broadcast_time, tree::broadcast).with_slots(),
    row(Ring, segment, ring::broadcast_time, ring::broadcast),
    row(Bruck, segment_per_level, bruck::broadcast_time, bruck::broadcast),
    row(Hierarchical, segment, hierarchical::broadcast_time, hierarchical::broadcast).with_slots(),
    row(Hierarchical, hierarchical::chunk, hierarchical::broadcast_time, hierarchical::broadcast).with_slots(),
];

const REDUCE: &[Row] = &[
    row(Direct, held_segment, direct::reduce_time, direct::reduce).with_slots(),
    row(Tree, segment, tree::reduce_time, tree::reduce).with_slots(),
    row(Sharded, held_segment_per_rank, sharded::reduce_time::<DirectPhases>, sharded::reduce::<DirectPhases>),
    row(Ring, segment, ring::reduce_time, ring::reduce),
    row(Pairwise, segment_per_rank, sharded::reduce_time::<PairwisePhases>, sharded::reduce::<PairwisePhases>),
    row(Halving, segment_per_level, sharded::reduce_time::<HalvingPhases>, sharded::reduce::<HalvingPhases>),
    row(Hierarchical, segment, hierarchical::reduce_time, hierarchical::reduce).with_slots(),
    row(Hierarchical, hierarchical::chunk, hierarchical::reduce_time, hierarchical::reduce).with_slots(),
];

const ALLREDUCE: &[Row] = &[
    row(Direct, held_segment, direct::allreduce_time, direct::allreduce).with_slots(),
    row(Star, cached_segment, star::allreduce_time, star::allreduce).with_slots(),
    row(Doubling, segment, doubling::allreduce_time, doubling::allreduce),
    row(Tree, cached_segment, tree::allreduce_time, tree::allreduce).with_slots(),
    row(Sharded, held_segment_per_rank, sharded::allreduce_time::<DirectPhases>, sharded::allreduce::<DirectPhases>),
    row(Ring, segment_per_rank, sharded::allreduce_time::<RingPhases>, sharded::allreduce::<RingPhases>),
    row(Pairwise, segment_per_rank, sharded::allreduce_time::<PairwisePhases>, sharded::allreduce::<PairwisePhases>),
    row(Halving, segment_per_level, sharded::allreduce_time::<HalvingPhases>, sharded::allreduce::<HalvingPhases>),
    row(Hierarchical, hierarchical::chunk, hierarchical::allreduce_time, hierarchical::allreduce).with_slots(),
    row(Hierarchical, cached_segment, hierarchical::allreduce_time, hierarchical::allreduce).by_core(),
];

const REDUCE_SCATTER: &[Row] = &[
    row(Direct, held_segment, sharded::reduce_scatter_time::<DirectPhases>, sharded::reduce_scatter::<DirectPhases>),
    row(Ring, segment, sharded::reduce_scatter_time::<RingPhases>, sharded::reduce_scatter::<RingPhases>),
    row(Pairwise, segment, sharded::reduce_scatter_time::<PairwisePhases>, sharded::reduce_scatter::<PairwisePhases>),
    row(
        Halving,
        share_of_levels,
        sharded::reduce_scatter_time::<HalvingPhases>,
        sharded::reduce_scatter::<HalvingPhases>,
    ),
    row(Hierarchical, held_segment_of_group, relay::reduce_scatter_time, relay::reduce_scatter),
];

const SCAN: &[Row] = &[
    row(Direct, held_segment, scan::direct_time, scan::direct::<false>),
    row(Doubling, segment, scan::doubling_time::<false>, scan::doubling::<false>),
    row(Ring, segment, scan::chain_time, scan::chain::<false>),
    row(Hierarchical, held_segment, hierarchical::scan_time::<false>, hierarchical::scan::<false>),
];

const EXCLUSIVE_SCAN: &[Row] = &[
    row(Direct, held_segment, scan::direct_time, scan::direct::<true>),
    row(Doubling, segment, scan::doubling_time::<true>, scan::doubling::<true>),
    row(Ring, segment, scan::chain_time, scan::chain::<true>),
    row(Hierarchical, held_segment, hierarchical::scan_time::<true>, hierarchical::scan::<true>),
];

const GATHER: &[Row] = &[
    row(Direct, uncut, direct::gather_time, direct::gather).with_slots(),
    row(Tree, uncut, tree::gather_time, tree::gather).with_slots(),
];

const SCATTER: &[Row] =
    &[row(Direct, uncut, direct::gather_time, direct::scatter), row(Tree, uncut, tree::gather_time, tree::scatter)];

const ALLGATHER: &[Row] = &[
    row(Direct, segment, direct::allgather_time, sharded::allgather::<DirectPhases>).with_slots(),
    row(Star, uncut, star::allgather_time, star::allgather).with_slots(),
    row(Doubling, uncut, sharded::allgather_time::<HalvingPhases>, sharded::allgather::<HalvingPhases>),
    row(Bruck, uncut, sharded::allgather_time::<HalvingPhases>, bruck::allgather),
    row(Ring, segment, sharded::allgather_time::<RingPhases>, sharded::allgather::<RingPhases>),
    row(Hierarchical, uncut, hierarchical::allgather_time, hierarchical::allgather).with_slots(),
    row(Hierarchical, segment, relay::allgather_time, relay::allgather),
];

const ALL_TO_ALL: &[Row] = &[
    row(Direct, whole_block, direct::all_to_all_time, direct::all_to_all).with_slots(),
    row(Pairwise, segment, pairwise::all_to_all_time, pairwise::all_to_all),
    row(Bruck, share_of_segment, bruck::all_to_all_time, bruck::all_to_all),
];

const fn row(
    algorithm: Algorithm,
    chunk: fn(&Problem) -> usize,
    time: fn(&Problem) -> Option<Time>,
    build: fn(&mut Builder, Team, Task),
) -> Row {
    Row { algorithm, chunk, time, build, fits_slots: false, goes_by_core: false }
}

impl Row {
    const fn with_slots(self) -> Row {
        Row { fits_slots: true, ..self }
    }

    const fn by_core(self) -> Row {
        Row { goes_by_core: true, ..self }
    }
}

// The chunk sizes. Each makes its algorithms' messages about one segment long.

fn uncut(_: &Problem) -> usize {
    usize::MAX
}

fn segment(problem: &Problem) -> usize {
    problem.link.segment
}

/// One message to one peer gains nothing from being cut: the transport streams it.
fn segment_unless_two(problem: &Problem) -> usize {
    if problem.ranks > 2 { segment(problem) } else { uncut(problem) }
}

/// Shorter where a message from every rank has to fit in working memory.
fn held_segment(problem: &Problem) -> usize {
    segment(problem).min(SCRATCH_BUDGET / problem.ranks)
}

/// For a chunk that comes back to where it was read.
fn cached_segment(problem: &Problem) -> usize {
    held_segment(problem).min(problem.cached_chunk())
}

/// Through shared memory a long block is best fetched in one piece, and fewer peers have their turn at once.
fn whole_block(problem: &Problem) -> usize {
    if problem.link.multicasts { SCRATCH_BUDGET / 2 } else { held_segment(problem) }
}

fn held_segment_of_group(problem: &Problem) -> usize {
    segment(problem).min(SCRATCH_BUDGET / problem.groups.map_or(1, |groups| groups.largest))
}

fn segment_per_rank(problem: &Problem) -> usize {
    segment(problem) * problem.ranks
}

fn held_segment_per_rank(problem: &Problem) -> usize {
    held_segment(problem) * problem.ranks
}

/// For messages that halve from round to round.
fn segment_per_level(problem: &Problem) -> usize {
    segment(problem) * (problem.depth() + 1)
}

fn share_of_levels(problem: &Problem) -> usize {
    segment_per_level(problem) / problem.ranks
}

/// For messages that carry half of the blocks.
fn share_of_segment(problem: &Problem) -> usize {
    2 * segment(problem) / problem.ranks
}
