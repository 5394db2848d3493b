//! Each rank sends only to the next one.
//!
//! Reduce-scatter and allgather take P-1 rounds and send (P-1) b, so an allreduce takes 2(P-1) rounds and sends
//! 2(P-1)/P n. Reductions must be commutative. A broadcast or reduce of s chunks takes P-2+s rounds and sends n.

use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

/// Passes each shard round the ring.
pub(crate) struct RingPhases;

impl Phases for RingPhases {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        let (next, previous) = (team.rank(team.ahead(1)), team.rank(team.behind(1)));
        // One partial sum is sent while the next arrives. No block is longer than the first.
        let slots = [3, 4].map(|least| if team.size >= least { b.partial(blocks(0).len) } else { Builder::NOTHING });
        let mut value = blocks(team.behind(1));
        for round in 0..team.size - 1 {
            if round > 0 {
                b.next_round();
            }
            let with = blocks(team.behind(round + 2));
            let into = if round + 2 == team.size { b.result_span(goal) } else { slots[round % 2].part(0..with.len) };
            let wide = if round == 0 { with.is_wide() } else { b.problem.widens };
            b.send(next, value);
            b.recv_reduce(Incoming { from: previous, wide, left: true }, with, into);
            value = into;
        }
        b.deliver(value, goal);
    }

    fn reduce_time(problem: &Problem, block: f64) -> Option<Time> {
        let round = Work::exchange(problem.widened(block)) + Work::local(block);
        problem.commutative.then(|| problem.even(problem.peers().max(1.0), round * problem.peers()))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        for round in 0..team.size - 1 {
            if round > 0 {
                b.next_round();
            }
            // The receive goes first: it need not wait for the block that is passed on.
            b.recv(team.rank(team.behind(1)), blocks(team.behind(round + 1)));
            b.send(team.rank(team.ahead(1)), if round == 0 { own } else { blocks(team.behind(round)) });
        }
        b.copy(own, blocks(team.me));
    }

    fn share_time(problem: &Problem, block: f64) -> Time {
        problem.even(problem.peers().max(1.0), Work::exchange(block) * problem.peers())
    }
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    if team.me != task.root {
        b.recv(team.rank(team.behind(1)), task.target);
    }
    if team.ahead(1) != task.root {
        b.send(team.rank(team.ahead(1)), task.target);
    }
}

pub(crate) fn broadcast_time(problem: &Problem) -> Option<Time> {
    Some(chain_time(problem, problem.bytes(), 0.0))
}

/// The sum grows along the ring, from the rank after the root to the root.
pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    let position = team.behind(task.root + 1);
    let mut value = task.source;
    if position > 0 {
        value = if team.me == task.root { b.result_span(task.goal()) } else { b.partial(value.len) };
        let wide = if position == 1 { task.source.is_wide() } else { b.problem.widens };
        b.recv_reduce(Incoming { from: team.rank(team.behind(1)), wide, left: true }, task.source, value);
    }
    if team.me == task.root {
        b.deliver(value, task.goal());
    } else {
        b.send(team.rank(team.ahead(1)), value);
    }
}

pub(crate) fn reduce_time(problem: &Problem) -> Option<Time> {
    problem.commutative.then(|| chain_time(problem, problem.widened(problem.bytes()), problem.bytes()))
}

/// A message of `bytes` passes from the first rank to the last, and each has `local` bytes to work on.
pub(super) fn chain_time(problem: &Problem, bytes: f64, local: f64) -> Time {
    let (hops, local) = (problem.peers().max(1.0), Work::local(local));
    let middle = Work::exchange(bytes) + local;
    problem.streamed(hops, (Work::hop(bytes) + local) * hops, middle, middle * (hops / problem.size()))
}
