//! One round: data goes straight to every rank that needs it.
//!
//! P-1 messages a rank. Allreduce and broadcast send (P-1) n; the kinds with blocks send (P-1) b. Operands that cannot
//! be reduced on arrival wait in working memory. Rank order is kept, and no partial result travels. With the fewest
//! dependent steps, this suits few ranks.

use super::pairwise;
use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Job, Time, Work};

/// The most peers that an all-to-all addresses in one round.
const PEERS_AT_ONCE: usize = 64;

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
}

impl Fold {
    /// For a result that only this member computes, so that it can reduce its neighbour's operand on arrival.
    pub fn private(team: Team, own: Span) -> Fold {
        Fold { members: team.size, own, own_is_sent: false, first: team.me.min(team.size.saturating_sub(2)) }
    }

    pub fn run(self, b: &mut Builder, team: Team, goal: Goal) {
        let Fold { members, own, first, .. } = self;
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
            2 => b.landing(goal),
            _ => b.accumulator(goal),
        };
        let pair = if in_first_pair {
            let left = team.me != first;
            let from = team.rank(if left { first } else { first + 1 });
            b.recv_reduce(Incoming { from, wide: own.is_wide(), left }, own, value);
            None
        } else {
            Some((operand(b, first), operand(b, first + 1)))
        };
        let rest: Vec<_> =
            (0..first).rev().chain(first + 2..members).map(|member| (member, operand(b, member))).collect();
        if let Some((left, right)) = pair {
            b.reduce(left, right, value);
        }
        for (done, &(member, held)) in rest.iter().enumerate() {
            let into = if done + 1 == rest.len() { b.landing(goal) } else { value };
            let (left, right) = if member < first { (held, value) } else { (value, held) };
            b.reduce(left, right, into);
            value = into;
        }
        b.deliver(value, goal);
    }
}

/// The local work of a [`Fold`] over all ranks: every operand is reduced, and all but one are read a second time.
fn fold_bytes(job: &Job, bytes: f64) -> f64 {
    (job.peers() + (job.peers() - 1.0).max(0.0)) * bytes
}

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    team.others().for_each(|member| b.send(team.rank(member), task.source));
    // Every member groups the operands alike, so all get the same bits.
    Fold { members: team.size, own: task.source, own_is_sent: true, first: 0 }.run(b, team, task.goal());
}

pub(crate) fn allreduce_time(job: &Job) -> Option<Time> {
    let n = job.bytes();
    Some(job.even(1.0, job.multicast(n) + job.fan(n) + Work::local(fold_bytes(job, n))))
}

pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    if team.me == task.root {
        Fold::private(team, task.source).run(b, team, task.goal());
    } else {
        b.send(team.rank(task.root), task.source);
    }
}

pub(crate) fn reduce_time(job: &Job) -> Option<Time> {
    Some(rooted_time(job, job.fan(job.bytes()) + Work::local(fold_bytes(job, job.bytes())), job.bytes()))
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    scatter(b, team, Task { source: task.target, stride: 0, ..task });
}

pub(crate) fn broadcast_time(job: &Job) -> Option<Time> {
    Some(rooted_time(job, job.multicast(job.bytes()), job.bytes()))
}

/// Also the time of a scatter.
pub(crate) fn gather_time(job: &Job) -> Option<Time> {
    Some(rooted_time(job, job.fan(job.bytes()), job.bytes()))
}

/// The root does its work, and each other rank has one message of `bytes`.
pub(super) fn rooted_time(job: &Job, root: Work, bytes: f64) -> Time {
    let mean = (root + Work::message(bytes) * job.peers()) * (1.0 / job.size());
    job.streamed(1.0, root + Work::message(0.0), root, mean)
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

pub(crate) fn all_to_all(b: &mut Builder, team: Team, task: Task) {
    pairwise::swap_blocks(b, team, task, PEERS_AT_ONCE);
}

pub(crate) fn all_to_all_time(job: &Job) -> Option<Time> {
    Some(job.even(job.ranks.div_ceil(PEERS_AT_ONCE) as f64, job.fan(job.bytes()) * 2.0))
}

/// Each phase in one round.
pub(crate) struct AtOnce;

impl Phases for AtOnce {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        team.others().for_each(|member| b.send(team.rank(member), blocks(member)));
        Fold::private(team, blocks(team.me)).run(b, team, goal);
    }

    fn reduce_time(job: &Job, block: f64) -> Option<Time> {
        Some(job.even(1.0, job.fan(block) * 2.0 + Work::local(fold_bytes(job, block))))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        let send = |b: &mut Builder| team.others().for_each(|member| b.send(team.rank(member), own));
        let recv = |b: &mut Builder| team.others().rev().for_each(|member| b.recv(team.rank(member), blocks(member)));
        if own == blocks(team.me) {
            // It may still be being reduced, and the receives need not wait for that.
            recv(b);
            send(b);
        } else {
            send(b);
            recv(b);
            b.copy(own, blocks(team.me));
        }
    }

    fn share_time(job: &Job, block: f64) -> Time {
        job.even(1.0, job.multicast(block) + job.fan(block))
    }
}
