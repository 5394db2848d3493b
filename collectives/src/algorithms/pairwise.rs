//! Each block goes straight to its owner, one peer a round.
//!
//! P-1 rounds and (P-1) b, like the ring, with each operand reduced on arrival. Unlike the ring it keeps rank order,
//! and 16-bit floats travel as they are because only the owner holds a partial sum.

use super::direct::DirectPhases;
use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

/// Reduces from one peer at a time, and shares with all at once.
pub(crate) struct PairwisePhases;

impl Phases for PairwisePhases {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        let own = blocks(team.me);
        // Operands come from me-1 down to 0, then from P-1 down to me+1. Each joins on the left, so for rank order
        // those above me need a sum of their own.
        let two_sums = !b.problem.commutative && team.me + 1 < team.size;
        let (mut value, mut above) = (own, None);
        for distance in 1..team.size {
            let (to, from) = (team.ahead(distance), team.behind(distance));
            let last = distance + 1 == team.size;
            if distance > 1 {
                b.next_round();
            }
            b.send(team.rank(to), blocks(to));
            let incoming = Incoming { from: team.rank(from), wide: own.is_wide(), left: true };
            if two_sums && from > team.me {
                above = Some(match above {
                    None => {
                        let held = b.temporary(own.len, own.is_wide());
                        b.recv(incoming.from, held);
                        held
                    }
                    Some(sum) => {
                        let into = if from + 2 == team.size && b.problem.widens { b.partial(own.len) } else { sum };
                        b.recv_reduce(incoming, sum, into);
                        into
                    }
                });
            } else {
                let into = match distance {
                    _ if last => b.result_span(goal),
                    1 => b.accumulator(goal),
                    _ => value,
                };
                b.recv_reduce(incoming, value, into);
                value = into;
            }
        }
        if let Some(above) = above {
            let into = b.result_span(goal);
            b.reduce(value, above, into);
            value = into;
        }
        b.deliver(value, goal);
    }

    fn reduce_time(problem: &Problem, block: f64) -> Option<Time> {
        Some(problem.even(problem.peers().max(1.0), problem.fan(block) * 2.0 + Work::local(block) * problem.peers()))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        DirectPhases::share_shards(b, team, own, blocks);
    }

    fn share_time(problem: &Problem, block: f64) -> Time {
        DirectPhases::share_time(problem, block)
    }
}

pub(crate) fn all_to_all(b: &mut Builder, team: Team, task: Task) {
    swap_blocks(b, team, task, 1);
}

pub(crate) fn all_to_all_time(problem: &Problem) -> Option<Time> {
    Some(problem.even(problem.size(), problem.fan(problem.bytes()) * 2.0))
}

/// An all-to-all with `per_round` peers in each round. Two members that add up to the same turn swap their blocks, so a
/// rank that works in place holds only the blocks of one round.
pub(super) fn swap_blocks(b: &mut Builder, team: Team, task: Task, per_round: usize) {
    let in_place = task.source == task.target;
    let len = task.source.len;
    let held = if in_place { b.temporary(len * per_round.min(team.size - 1), false) } else { Builder::NOTHING };
    for first in (0..team.size).step_by(per_round) {
        if first > 0 {
            b.next_round();
        }
        let turns = first..team.size.min(first + per_round);
        let peers = turns.map(|turn| (turn + team.size - team.me) % team.size).filter(|&peer| peer != team.me);
        let arrival = |slot: usize, peer| match in_place {
            true => held.part(slot * len..(slot + 1) * len),
            false => task.target_block(peer),
        };
        peers.clone().for_each(|peer| b.send(team.rank(peer), task.source_block(peer)));
        peers.clone().enumerate().for_each(|(slot, peer)| b.recv(team.rank(peer), arrival(slot, peer)));
        peers.enumerate().for_each(|(slot, peer)| b.copy(arrival(slot, peer), task.target_block(peer)));
    }
    b.copy(task.source_block(team.me), task.target_block(team.me));
}
