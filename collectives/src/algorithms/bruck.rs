//! Bruck's exchanges: log P rounds at doubling distances round the ring, for any P.
//!
//! Allgather sends (P-1) b, straight between the outputs. All-to-all forwards blocks and sends P/2 log P b, which pays
//! only for tiny blocks. Broadcast scatters down a tree and then allgathers: 2 log P rounds and 2(P-1)/P n.

use super::halving::{self, HalvingPhases};
use super::sharded::Phases;
use super::tree;
use crate::Span;
use crate::build::{Builder, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

pub(crate) fn allgather(b: &mut Builder, team: Team, task: Task) {
    halving::allgather_blocks(b, team, false, task.source, &|member| task.target_block(member), &|_| 0..0);
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    let shard = |member| task.target.shard(member, team.size);
    tree::scatter_down(b, team, task.root, &|members| Span {
        len: shard(members.end - 1).end() - shard(members.start).start,
        ..shard(members.start)
    });
    b.next_round();
    halving::allgather_blocks(b, team, false, shard(team.me), &shard, &|member| tree::subtree(team, task.root, member));
}

pub(crate) fn broadcast_time(problem: &Problem) -> Option<Time> {
    let shard = problem.bytes() / problem.size();
    Some(tree::blocks_time(problem, shard).round_trip(HalvingPhases::share_time(problem, shard)))
}

pub(crate) fn all_to_all(b: &mut Builder, team: Team, task: Task) {
    let len = task.source.len;
    let slot = |span: Span, index: usize| span.part(index * len..(index + 1) * len);
    // Entry d is a block whose whole way is d places long. It moves in the rounds of d's bits.
    let mut blocks: Vec<Span> = (0..team.size).map(|way| task.source_block(team.ahead(way))).collect();
    let packed = b.temporary(team.size / 2 * len, false);
    for distance in team.doubling_distances() {
        let moving = (0..team.size).filter(|way| way & distance != 0).enumerate();
        let arrived = b.temporary(moving.clone().count() * len, false);
        for (index, way) in moving {
            b.copy(blocks[way], slot(packed, index));
            blocks[way] = slot(arrived, index);
        }
        b.send(team.rank(team.ahead(distance)), packed.part(0..arrived.len));
        b.recv(team.rank(team.behind(distance)), arrived);
    }
    for (way, block) in blocks.into_iter().enumerate() {
        b.copy(block, task.target_block(team.behind(way)));
    }
}

pub(crate) fn all_to_all_time(problem: &Problem) -> Option<Time> {
    let half = problem.size() / 2.0;
    let round = Work::exchange(half * problem.bytes()) + Work::copies(half, problem.bytes());
    Some(problem.even(problem.levels(), round * problem.levels() + Work::copies(problem.size(), problem.bytes())))
}
