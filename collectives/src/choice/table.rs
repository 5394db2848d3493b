//! Every algorithm of every collective. One that does well with short slabs and with long ones has a row for each.

use super::Row;
use super::cost::{Job, SCRATCH_BUDGET, Time};
use crate::Algorithm::{self, *};
use crate::Kind;
use crate::algorithms::*;
use crate::algorithms::{direct::AtOnce, halving::ByHalves, pairwise::InTurn, ring::RoundTheRing};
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
    row(Direct, uncut, direct::allreduce_time, direct::allreduce),
    row(Star, uncut, star::allreduce_time, star::allreduce),
    row(Doubling, uncut, doubling::allreduce_time, doubling::allreduce),
    row(Dissemination, uncut, dissemination::barrier_time, dissemination::barrier),
    row(Tree, uncut, tree::allreduce_time, tree::allreduce),
    row(Hierarchical, uncut, hierarchical::allreduce_time, hierarchical::allreduce),
];

const BROADCAST: &[Row] = &[
    row(Direct, segment_unless_two, direct::broadcast_time, direct::broadcast),
    row(Tree, segment, tree::broadcast_time, tree::broadcast),
    row(Ring, segment, ring::broadcast_time, ring::broadcast),
    row(Bruck, segment_per_level, bruck::broadcast_time, bruck::broadcast),
    row(Hierarchical, segment, hierarchical::broadcast_time, hierarchical::broadcast),
    row(Hierarchical, hierarchical::slab, hierarchical::broadcast_time, hierarchical::broadcast),
];

const REDUCE: &[Row] = &[
    row(Direct, held_segment, direct::reduce_time, direct::reduce),
    row(Tree, segment, tree::reduce_time, tree::reduce),
    row(Sharded, held_segment_per_rank, sharded::reduce_time::<AtOnce>, sharded::reduce::<AtOnce>),
    row(Ring, segment, ring::reduce_time, ring::reduce),
    row(Pairwise, segment_per_rank, sharded::reduce_time::<InTurn>, sharded::reduce::<InTurn>),
    row(Halving, segment_per_level, sharded::reduce_time::<ByHalves>, sharded::reduce::<ByHalves>),
    row(Hierarchical, segment, hierarchical::reduce_time, hierarchical::reduce),
    row(Hierarchical, hierarchical::slab, hierarchical::reduce_time, hierarchical::reduce),
];

const ALLREDUCE: &[Row] = &[
    row(Direct, held_segment, direct::allreduce_time, direct::allreduce),
    row(Star, held_segment, star::allreduce_time, star::allreduce),
    row(Doubling, segment, doubling::allreduce_time, doubling::allreduce),
    row(Tree, segment, tree::allreduce_time, tree::allreduce),
    row(Sharded, held_segment_per_rank, sharded::allreduce_time::<AtOnce>, sharded::allreduce::<AtOnce>),
    row(Ring, segment_per_rank, sharded::allreduce_time::<RoundTheRing>, sharded::allreduce::<RoundTheRing>),
    row(Pairwise, segment_per_rank, sharded::allreduce_time::<InTurn>, sharded::allreduce::<InTurn>),
    row(Halving, segment_per_level, sharded::allreduce_time::<ByHalves>, sharded::allreduce::<ByHalves>),
    row(Hierarchical, hierarchical::slab, hierarchical::allreduce_time, hierarchical::allreduce),
];

const REDUCE_SCATTER: &[Row] = &[
    row(Direct, held_segment, sharded::reduce_scatter_time::<AtOnce>, sharded::reduce_scatter::<AtOnce>),
    row(Ring, segment, sharded::reduce_scatter_time::<RoundTheRing>, sharded::reduce_scatter::<RoundTheRing>),
    row(Pairwise, segment, sharded::reduce_scatter_time::<InTurn>, sharded::reduce_scatter::<InTurn>),
    row(Halving, share_of_levels, sharded::reduce_scatter_time::<ByHalves>, sharded::reduce_scatter::<ByHalves>),
    row(Hierarchical, held_segment_of_group, relay::reduce_scatter_time, relay::reduce_scatter),
];

const SCAN: &[Row] = &[
    row(Direct, held_segment, scan::direct_time, scan::direct::<false>),
    row(Doubling, segment, scan::doubling_time::<false>, scan::doubling::<false>),
    row(Ring, segment, scan::chain_time, scan::chain::<false>),
];

const EXCLUSIVE_SCAN: &[Row] = &[
    row(Direct, held_segment, scan::direct_time, scan::direct::<true>),
    row(Doubling, segment, scan::doubling_time::<true>, scan::doubling::<true>),
    row(Ring, segment, scan::chain_time, scan::chain::<true>),
];

const GATHER: &[Row] =
    &[row(Direct, uncut, direct::gather_time, direct::gather), row(Tree, uncut, tree::gather_time, tree::gather)];

const SCATTER: &[Row] =
    &[row(Direct, uncut, direct::gather_time, direct::scatter), row(Tree, uncut, tree::gather_time, tree::scatter)];

const ALLGATHER: &[Row] = &[
    row(Direct, segment, sharded::allgather_time::<AtOnce>, sharded::allgather::<AtOnce>),
    row(Doubling, uncut, sharded::allgather_time::<ByHalves>, sharded::allgather::<ByHalves>),
    row(Bruck, uncut, sharded::allgather_time::<ByHalves>, bruck::allgather),
    row(Ring, segment, sharded::allgather_time::<RoundTheRing>, sharded::allgather::<RoundTheRing>),
    row(Hierarchical, segment, relay::allgather_time, relay::allgather),
];

const ALL_TO_ALL: &[Row] = &[
    row(Direct, held_segment, direct::all_to_all_time, direct::all_to_all),
    row(Pairwise, segment, pairwise::all_to_all_time, pairwise::all_to_all),
    row(Bruck, share_of_segment, bruck::all_to_all_time, bruck::all_to_all),
];

const fn row(
    algorithm: Algorithm,
    slab: fn(&Job) -> usize,
    time: fn(&Job) -> Option<Time>,
    build: fn(&mut Builder, Team, Task),
) -> Row {
    Row { algorithm, slab, time, build }
}

// The slab sizes. Each makes its algorithms' messages about one segment long.

fn uncut(_: &Job) -> usize {
    usize::MAX
}

fn segment(job: &Job) -> usize {
    job.link.segment
}

/// One message to one peer gains nothing from being cut: the transport streams it.
fn segment_unless_two(job: &Job) -> usize {
    if job.ranks > 2 { segment(job) } else { uncut(job) }
}

/// Shorter where a message from every rank has to fit in working memory.
fn held_segment(job: &Job) -> usize {
    segment(job).min(SCRATCH_BUDGET / job.ranks)
}

fn held_segment_of_group(job: &Job) -> usize {
    segment(job).min(SCRATCH_BUDGET / job.groups.map_or(1, |groups| groups.largest))
}

fn segment_per_rank(job: &Job) -> usize {
    segment(job) * job.ranks
}

fn held_segment_per_rank(job: &Job) -> usize {
    held_segment(job) * job.ranks
}

/// For messages that halve from round to round.
fn segment_per_level(job: &Job) -> usize {
    segment(job) * (job.depth() + 1)
}

fn share_of_levels(job: &Job) -> usize {
    segment_per_level(job) / job.ranks
}

/// For messages that carry half of the blocks.
fn share_of_segment(job: &Job) -> usize {
    2 * segment(job) / job.ranks
}
