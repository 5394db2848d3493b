//! Large reductions in two phases: each rank reduces one shard, then the shards are gathered.
//!
//! An allreduce sends 2(P-1)/P n, the least possible, and reduces (P-1)/P n. Each element is reduced in one place, so
//! all ranks get the same bits. The algorithms differ in how they run the [`Phases`].

use super::direct;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Task, Team};
use crate::choice::cost::{Problem, Time};

/// A reduce-scatter and an allgather. Their times are for blocks of `block` bytes.
pub(crate) trait Phases {
    /// Brings the reduction of every member's block `team.me` to `goal`, which may be this member's own.
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal);
    fn reduce_time(problem: &Problem, block: f64) -> Option<Time>;
    /// Fills `blocks` with each member's `own`, which may be in its place already.
    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks);
    fn share_time(problem: &Problem, block: f64) -> Time;
}

pub(crate) fn reduce_scatter<P: Phases>(b: &mut Builder, team: Team, task: Task) {
    P::reduce_shards(b, team, &|member| task.source_block(member), task.goal());
}

pub(crate) fn reduce_scatter_time<P: Phases>(problem: &Problem) -> Option<Time> {
    P::reduce_time(problem, problem.bytes())
}

pub(crate) fn allgather<P: Phases>(b: &mut Builder, team: Team, task: Task) {
    P::share_shards(b, team, task.source, &|member| task.target_block(member));
}

pub(crate) fn allgather_time<P: Phases>(problem: &Problem) -> Option<Time> {
    Some(P::share_time(problem, problem.bytes()))
}

pub(crate) fn allreduce<P: Phases>(b: &mut Builder, team: Team, task: Task) {
    let result = |member| task.target.shard(member, team.size);
    let goal = Goal { span: result(team.me), last: task.last };
    P::reduce_shards(b, team, &|member| task.source.shard(member, team.size), goal);
    b.next_round();
    P::share_shards(b, team, goal.span, &result);
}

pub(crate) fn allreduce_time<P: Phases>(problem: &Problem) -> Option<Time> {
    let shard = problem.bytes() / problem.size();
    Some(P::reduce_time(problem, shard)? + P::share_time(problem, shard))
}

pub(crate) fn reduce<P: Phases>(b: &mut Builder, team: Team, task: Task) {
    let result = |member| task.target.shard(member, team.size);
    let own = result(team.me);
    let span = if team.me == task.root { own } else { b.temporary(own.len, own.is_wide()) };
    P::reduce_shards(b, team, &|member| task.source.shard(member, team.size), Goal { span, last: task.last });
    b.next_round();
    direct::collect(b, team, task.root, span, &result);
}

pub(crate) fn reduce_time<P: Phases>(problem: &Problem) -> Option<Time> {
    let shard = problem.bytes() / problem.size();
    Some(P::reduce_time(problem, shard)? + direct::rooted_time(problem, problem.fan(shard), shard))
}
