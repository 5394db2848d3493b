//! Each block goes straight to its owner, one peer a round.
//!
//! P-1 rounds and (P-1) b, like the ring, with each operand reduced on arrival. Unlike the ring it keeps rank order, and
//! 16-bit floats travel as they are because only the owner holds a partial sum.

use super::direct::AtOnce;
use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Job, Time, Work};

/// Reduces from one peer at a time, and shares with all at once.
pub(crate) struct InTurn;

impl Phases for InTurn {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        let own = blocks(team.me);
        // Operands come from me-1 down to 0, then from P-1 down to me+1. Each joins on the left, so for rank order
        // those above me need a sum of their own.
        let two_sums = !b.job.commutative && team.me + 1 < team.size;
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
                        let into = if from + 2 == team.size && b.job.widens { b.partial(own.len) } else { sum };
                        b.recv_reduce(incoming, sum, into);
                        into
                    }
                });
            } else {
                let into = match distance {
                    _ if last => b.landing(goal),
                    1 => b.accumulator(goal),
                    _ => value,
                };
                b.recv_reduce(incoming, value, into);
                value = into;
            }
        }
        if let Some(above) = above {
            let into = b.landing(goal);
            b.reduce(value, above, into);
            value = into;
        }
        b.deliver(value, goal);
    }

    fn reduce_time(job: &Job, block: f64) -> Option<Time> {
        Some(job.even(job.peers().max(1.0), job.fan(block) * 2.0 + Work::local(block) * job.peers()))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        AtOnce::share_shards(b, team, own, blocks);
    }

    fn share_time(job: &Job, block: f64) -> Time {
        AtOnce::share_time(job, block)
    }
}

pub(crate) fn all_to_all(b: &mut Builder, team: Team, task: Task) {
    swap_blocks(b, team, task, 1);
}

pub(crate) fn all_to_all_time(job: &Job) -> Option<Time> {
    Some(job.even(job.size(), job.fan(job.bytes()) * 2.0))
}

/// An all-to-all with `at_once` peers a round. Two members that add up to the same turn swap their blocks, so a rank
/// that works in place holds only the blocks of one round.
pub(super) fn swap_blocks(b: &mut Builder, team: Team, task: Task, at_once: usize) {
    let in_place = task.source == task.target;
    let len = task.source.len;
    let held = if in_place { b.temporary(len * at_once.min(team.size - 1), false) } else { Builder::NOTHING };
    for first in (0..team.size).step_by(at_once) {
        if first > 0 {
            b.next_round();
        }
        let turns = first..team.size.min(first + at_once);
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
