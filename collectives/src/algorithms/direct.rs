//! One round: data goes straight to every rank that needs it.
//!
//! P-1 messages a rank. Allreduce and broadcast send (P-1) n; the kinds with blocks send (P-1) b. Operands that cannot
//! be reduced on arrival wait in working memory. Rank order is kept, and no partial result travels. With the fewest
//! dependent steps, this suits few ranks.

use super::pairwise;
use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Problem, SCRATCH_BUDGET, Time, Work};

/// The most peers that an all-to-all addresses in one round.
const PEERS_PER_ROUND: usize = 64;
/// See [`Problem::between_all_pairs`]. An all-to-all has no cheaper way through a leader.
const MOST_READING_ALL: usize = 8;
const MOST_IN_ALL_TO_ALL: usize = 32;

/// The receiving half of a reduction of one operand from each of the first `members` members, in rank order.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub members: usize,
    /// This member's operand, if it is among them; else a span of the same length and width.
    pub own: Span,
    /// Whether `own` is being sent meanwhile.
    pub own_is_sent: bool,
    /// This member and the next are reduced first, and the rest join them from either side.
    pub first: usize,
    /// Whether each operand is awaited in its turn and reduced on arrival. That saves a copy, but a member whose sends
    /// may wait must not do it.
    pub in_turn: bool,
}

impl Fold {
    /// For a result that only this member computes, so that it can reduce its neighbour's operand on arrival.
    pub fn private(team: Team, own: Span) -> Fold {
        let first = team.me.min(team.size.saturating_sub(2));
        Fold { members: team.size, own, own_is_sent: false, first, in_turn: false }
    }

    pub fn run(self, b: &mut Builder, team: Team, goal: Goal) {
        let Fold { members, own, first, in_turn, .. } = self;
        let operand = |b: &mut Builder, member: usize| {
            if member == team.me {
                return own;
            }
            let held = b.temporary(own.len, own.is_wide());
            b.recv(team.rank(member), held);
            held
        };
        if members == 1 {
            let only = operand(b, 0);
            return b.deliver(only, goal);
        }
        let in_first_pair = team.me == first || team.me == first + 1;
        let own_outlasts_first = goal.span == own && (self.own_is_sent || !in_first_pair);
        let mut value = match members {
            _ if own_outlasts_first => b.partial(own.len),
            2 => b.result_span(goal),
            _ => b.accumulator(goal),
        };
        let incoming = |member: usize| Incoming { from: team.rank(member), wide: own.is_wide(), left: member <= first };
        let held = |b: &mut Builder, member: usize| (!in_turn || member == team.me).then(|| operand(b, member));
        let pair = if in_first_pair {
            b.recv_reduce(incoming(if team.me == first { first + 1 } else { first }), own, value);
            None
        } else {
            Some((operand(b, first), held(b, first + 1)))
        };
        let rest: Vec<_> = (0..first).rev().chain(first + 2..members).map(|member| (member, held(b, member))).collect();
        let join = |b: &mut Builder, value, (member, held), into| match held {
            None => b.recv_reduce(incoming(member), value, into),
            Some(held) if member < first => b.reduce(held, value, into),
            Some(held) => b.reduce(value, held, into),
        };
        if let Some((left, right)) = pair {
            join(b, left, (first + 1, right), value);
        }
        for (done, &next) in rest.iter().enumerate() {
            let into = if done + 1 == rest.len() { b.result_span(goal) } else { value };
            join(b, value, next, into);
            value = into;
        }
        b.deliver(value, goal);
    }
}

/// The local work of a [`Fold`] over all ranks: every operand is reduced, and all but one are read a second time.
fn fold_bytes(problem: &Problem, bytes: f64) -> f64 {
    (problem.peers() + (problem.peers() - 1.0).max(0.0)) * bytes
}

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    team.others().for_each(|member| b.send(team.rank(member), task.source));
    // Every member groups the operands alike, so all get the same bits.
    let posts = b.posts();
    Fold { members: team.size, own: task.source, own_is_sent: !posts, first: 0, in_turn: posts }.run(
        b,
        team,
        task.goal(),
    );
}

pub(crate) fn allreduce_time(problem: &Problem) -> Option<Time> {
    let (problem, n) = (&problem.between_all_pairs(MOST_READING_ALL), problem.bytes());
    Some(problem.even(1.0, problem.multicast(n) + problem.fan(n) + Work::local(fold_bytes(problem, n))))
}

pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    if team.me == task.root {
        // In shared memory the operands wait at no cost.
        Fold { in_turn: b.problem.link.multicasts, ..Fold::private(team, task.source) }.run(b, team, task.goal());
    } else {
        b.send(team.rank(task.root), task.source);
    }
}

pub(crate) fn reduce_time(problem: &Problem) -> Option<Time> {
    let n = problem.bytes();
    let local = if problem.link.multicasts { problem.peers() * n } else { fold_bytes(problem, n) };
    Some(rooted_time(problem, problem.fan(n) + Work::local(local), n))
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    scatter(b, team, Task { source: task.target, stride: 0, ..task });
}

pub(crate) fn broadcast_time(problem: &Problem) -> Option<Time> {
    Some(rooted_time(problem, problem.multicast(problem.bytes()), problem.bytes()))
}

/// Also the time of a scatter.
pub(crate) fn gather_time(problem: &Problem) -> Option<Time> {
    Some(rooted_time(problem, problem.fan(problem.bytes()), problem.bytes()))
}

/// The root does its work, and each other rank has one message of `bytes`.
pub(super) fn rooted_time(problem: &Problem, root: Work, bytes: f64) -> Time {
    let mean = (root + Work::message(bytes) * problem.peers()) * (1.0 / problem.size());
    problem.streamed(1.0, root + Work::message(0.0), root, mean)
}

pub(crate) fn scatter(b: &mut Builder, team: Team, task: Task) {
    if team.me == task.root {
        team.others().for_each(|member| b.send(team.rank(member), task.source_block(member)));
        b.copy(task.source_block(team.me), task.target);
    } else {
        b.recv(team.rank(task.root), task.target);
    }
}

pub(crate) fn gather(b: &mut Builder, team: Team, task: Task) {
    collect(b, team, task.root, task.source, &|member| task.target_block(member));
}

/// Fills the root's `blocks` with each member's `own`.
pub(super) fn collect(b: &mut Builder, team: Team, root: usize, own: Span, blocks: Blocks) {
    if team.me == root {
        team.others().for_each(|member| b.recv(team.rank(member), blocks(member)));
        b.copy(own, blocks(root));
    } else {
        b.send(team.rank(root), own);
    }
}

/// A rank that works in place holds the blocks of one round.
fn peers_per_round(problem: &Problem) -> usize {
    (SCRATCH_BUDGET / (problem.bytes() as usize).max(1)).clamp(1, PEERS_PER_ROUND)
}

pub(crate) fn all_to_all(b: &mut Builder, team: Team, task: Task) {
    if !b.posts() {
        return pairwise::swap_blocks(b, team, task, peers_per_round(&b.problem));
    }
    let len = task.source.len;
    b.send(team.rank(team.ahead(1)), Span { len: team.size * len, ..task.source });
    b.copy(task.source_block(team.me), task.target_block(team.me));
    team.others().for_each(|member| b.recv_part(team.rank(member), team.me * len, task.target_block(member)));
}

pub(crate) fn all_to_all_time(problem: &Problem) -> Option<Time> {
    let fan = problem.between_all_pairs(MOST_IN_ALL_TO_ALL).fan(problem.bytes());
    Some(problem.even(problem.ranks.div_ceil(peers_per_round(problem)) as f64, fan * 2.0))
}

pub(crate) fn allgather_time(problem: &Problem) -> Option<Time> {
    Some(DirectPhases::share_time(&problem.between_all_pairs(MOST_READING_ALL), problem.bytes()))
}

/// Each phase in one round.
pub(crate) struct DirectPhases;

impl Phases for DirectPhases {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        team.others().for_each(|member| b.send(team.rank(member), blocks(member)));
        Fold::private(team, blocks(team.me)).run(b, team, goal);
    }

    fn reduce_time(problem: &Problem, block: f64) -> Option<Time> {
        Some(problem.even(1.0, problem.fan(block) * 2.0 + Work::local(fold_bytes(problem, block))))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        let send = |b: &mut Builder| team.others().for_each(|member| b.send(team.rank(member), own));
        let recv = |b: &mut Builder| team.others().rev().for_each(|member| b.recv(team.rank(member), blocks(member)));
        if own == blocks(team.me) && !b.posts() {
            // It may still be being reduced, and the receives need not wait for that.
            recv(b);
            send(b);
        } else {
            send(b);
            recv(b);
            b.copy(own, blocks(team.me));
        }
    }

    fn share_time(problem: &Problem, block: f64) -> Time {
        problem.even(1.0, problem.multicast(block) + problem.fan(block))
    }
}
