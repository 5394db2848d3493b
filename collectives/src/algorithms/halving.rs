//! Recursive halving: each round a rank hands on half of the blocks that it still holds. An allgather runs the same
//! rounds backwards.
//!
//! log P rounds and (P-1) b for each phase, for any P, so an allreduce sends 2(P-1)/P n. With a power of two, ranks
//! swap in pairs. Otherwise each holds the blocks from its own onwards, round the ring, and no rank sits out.
//! Reductions must be commutative.

use std::ops::Range;

use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Team};
use crate::choice::cost::{Problem, Time, Work};

/// One round of halving. Blocks are counted round the ring.
struct Round {
    to: usize,
    from: usize,
    first_sent: usize,
    first_received: usize,
    blocks: usize,
}

/// `paired` needs a power of two.
fn rounds(team: Team, paired: bool) -> Vec<Round> {
    let held = std::iter::successors(Some(team.size), |held| Some(held.div_ceil(2))).take_while(|&held| held > 1);
    let round = |held: usize| {
        let (kept, blocks) = (held.div_ceil(2), held / 2);
        if paired {
            let (partner, half) = (team.me ^ kept, !(kept - 1));
            Round { to: partner, from: partner, first_sent: partner & half, first_received: team.me & half, blocks }
        } else {
            let to = team.ahead(kept);
            Round { to, from: team.behind(kept), first_sent: to, first_received: team.me, blocks }
        }
    };
    held.map(round).collect()
}

/// `count` blocks from `first` on, except the `skipped` ones, with neighbours in memory joined into one message.
fn runs(team: Team, blocks: Blocks, first: usize, count: usize, skipped: Range<usize>) -> Vec<Span> {
    let mut runs: Vec<Span> = Vec::new();
    let members = (first..first + count).map(|member| member % team.size).filter(|member| !skipped.contains(member));
    for block in members.map(blocks) {
        match runs.last_mut() {
            Some(run) if run.end() == block.start => run.len += block.len,
            _ => runs.push(block),
        }
    }
    runs
}

/// Runs the rounds backwards. A member is not sent the blocks that it `has` already.
pub(super) fn allgather_blocks(
    b: &mut Builder,
    team: Team,
    paired: bool,
    own: Span,
    blocks: Blocks,
    has: &dyn Fn(usize) -> Range<usize>,
) {
    for (done, round) in rounds(team, paired).iter().rev().enumerate() {
        if done > 0 {
            b.next_round();
        }
        for run in runs(team, blocks, round.first_received, round.blocks, has(round.from)) {
            b.send(team.rank(round.from), if done == 0 { own } else { run });
        }
        for run in runs(team, blocks, round.first_sent, round.blocks, has(team.me)) {
            b.recv(team.rank(round.to), run);
        }
        if done == 0 {
            b.copy(own, blocks(team.me));
        }
    }
    if team.size == 1 {
        b.copy(own, blocks(team.me));
    }
}

/// Halves to reduce, and doubles to share.
pub(crate) struct HalvingPhases;

impl Phases for HalvingPhases {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        let rounds = rounds(team, team.size.is_power_of_two());
        let Some((opening, later)) = rounds.split_first() else {
            return b.deliver(blocks(0), goal);
        };
        // The blocks kept after the first round are summed side by side in one span.
        let (base, kept) = (opening.first_received, team.size - opening.blocks);
        let mut offsets = vec![0];
        (0..kept).for_each(|index| offsets.push(offsets[index] + blocks((base + index) % team.size).len));
        let sums = if later.is_empty() { b.result_span(goal) } else { b.partial(offsets[kept]) };
        let held = |first: usize, count: usize| {
            let index = (first + team.size - base) % team.size;
            sums.part(offsets[index]..offsets[index + count])
        };

        runs(team, blocks, opening.first_sent, opening.blocks, 0..0)
            .into_iter()
            .for_each(|run| b.send(team.rank(opening.to), run));
        let mut filled = 0;
        for run in runs(team, blocks, base, opening.blocks, 0..0) {
            let incoming = Incoming { from: team.rank(opening.from), wide: run.is_wide(), left: true };
            b.recv_reduce(incoming, run, sums.part(filled..filled + run.len));
            filled += run.len;
        }
        if kept > opening.blocks {
            let odd = (base + opening.blocks) % team.size;
            b.copy(blocks(odd), held(odd, 1));
        }

        let mut value = sums;
        for (done, round) in later.iter().enumerate() {
            b.next_round();
            let with = held(round.first_received, round.blocks);
            value = if done + 1 == later.len() { b.result_span(goal) } else { with };
            b.send(team.rank(round.to), held(round.first_sent, round.blocks));
            b.recv_reduce(Incoming { from: team.rank(round.from), wide: b.problem.widens, left: true }, with, value);
        }
        b.deliver(value, goal);
    }

    fn reduce_time(problem: &Problem, block: f64) -> Option<Time> {
        let odd = (problem.ranks % 2) as f64;
        let work = moving(problem, problem.widened(block)) + Work::local((problem.peers() + odd) * block);
        problem.commutative.then(|| problem.even(problem.levels(), work))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        allgather_blocks(b, team, team.size.is_power_of_two(), own, blocks, &|_| 0..0);
    }

    fn share_time(problem: &Problem, block: f64) -> Time {
        problem.even(problem.levels(), moving(problem, block))
    }
}

fn moving(problem: &Problem, block: f64) -> Work {
    // Blocks that wrap round the end of the buffer are a second message.
    let wrapped = if problem.ranks.is_power_of_two() { 0.0 } else { 1.0 };
    Work { messages: 2.0 * problem.levels() + wrapped, bytes: 2.0 * problem.peers() * block, local: 0.0 }
}
