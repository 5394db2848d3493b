//! Recursive halving: each round a rank hands on half of the blocks that it still holds. An allgather runs the same
//! rounds backwards.
//!
//! log P rounds and (P-1) b for each phase, for any P, so an allreduce sends 2(P-1)/P n. With a power of two, ranks swap
//! in pairs. Otherwise each holds the blocks from its own onwards, round the ring, and no rank sits out. Reductions
//! must be commutative.

use super::sharded::Phases;
use crate::Span;
use crate::build::{Blocks, Builder, Goal, Incoming, Team};
use crate::choice::cost::{Job, Time, Work};

/// One round of halving. Blocks are counted round the ring.
pub(super) struct Round {
    to: usize,
    from: usize,
    first_sent: usize,
    first_received: usize,
    blocks: usize,
}

/// `paired` needs a power of two.
pub(super) fn rounds(team: Team, paired: bool) -> Vec<Round> {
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

/// `count` blocks from `first` on, with neighbours in memory joined into one message.
fn runs(team: Team, blocks: Blocks, first: usize, count: usize) -> Vec<Span> {
    let mut runs: Vec<Span> = Vec::new();
    for block in (first..first + count).map(|member| blocks(member % team.size)) {
        match runs.last_mut() {
            Some(run) if run.end() == block.start => run.len += block.len,
            _ => runs.push(block),
        }
    }
    runs
}

/// Runs `rounds` backwards. Nothing is sent to a member that is `complete`.
pub(super) fn spread(
    b: &mut Builder,
    team: Team,
    rounds: &[Round],
    own: Span,
    blocks: Blocks,
    complete: Option<usize>,
) {
    for (done, round) in rounds.iter().rev().enumerate() {
        if done > 0 {
            b.next_round();
        }
        if complete != Some(round.from) {
            let held = if done == 0 { vec![own] } else { runs(team, blocks, round.first_received, round.blocks) };
            held.into_iter().for_each(|run| b.send(team.rank(round.from), run));
        }
        if complete != Some(team.me) {
            runs(team, blocks, round.first_sent, round.blocks)
                .into_iter()
                .for_each(|run| b.recv(team.rank(round.to), run));
        }
        if done == 0 {
            b.copy(own, blocks(team.me));
        }
    }
    if rounds.is_empty() {
        b.copy(own, blocks(team.me));
    }
}

/// Halves to reduce, and doubles to share.
pub(crate) struct ByHalves;

impl Phases for ByHalves {
    fn reduce_shards(b: &mut Builder, team: Team, blocks: Blocks, goal: Goal) {
        let rounds = rounds(team, team.size.is_power_of_two());
        let Some((opening, later)) = rounds.split_first() else {
            return b.deliver(blocks(0), goal);
        };
        // The blocks kept after the first round are summed side by side in one span.
        let (base, kept) = (opening.first_received, team.size - opening.blocks);
        let mut offsets = vec![0];
        (0..kept).for_each(|index| offsets.push(offsets[index] + blocks((base + index) % team.size).len));
        let sums = if later.is_empty() { b.landing(goal) } else { b.partial(offsets[kept]) };
        let held = |first: usize, count: usize| {
            let index = (first + team.size - base) % team.size;
            sums.part(offsets[index]..offsets[index + count])
        };

        runs(team, blocks, opening.first_sent, opening.blocks)
            .into_iter()
            .for_each(|run| b.send(team.rank(opening.to), run));
        let mut filled = 0;
        for run in runs(team, blocks, base, opening.blocks) {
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
            value = if done + 1 == later.len() { b.landing(goal) } else { with };
            b.send(team.rank(round.to), held(round.first_sent, round.blocks));
            b.recv_reduce(Incoming { from: team.rank(round.from), wide: b.job.widens, left: true }, with, value);
        }
        b.deliver(value, goal);
    }

    fn reduce_time(job: &Job, block: f64) -> Option<Time> {
        let odd = (job.ranks % 2) as f64;
        let work = moving(job, job.widened(block)) + Work::local((job.peers() + odd) * block);
        job.commutative.then(|| job.even(job.levels(), work))
    }

    fn share_shards(b: &mut Builder, team: Team, own: Span, blocks: Blocks) {
        spread(b, team, &rounds(team, team.size.is_power_of_two()), own, blocks, None);
    }

    fn share_time(job: &Job, block: f64) -> Time {
        job.even(job.levels(), moving(job, block))
    }
}

fn moving(job: &Job, block: f64) -> Work {
    // Blocks that wrap round the end of the buffer are a second message.
    let wrapped = if job.ranks.is_power_of_two() { 0.0 } else { 1.0 };
    Work { messages: 2.0 * job.levels() + wrapped, bytes: 2.0 * job.peers() * block, local: 0.0 }
}
