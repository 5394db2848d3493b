//! Blocks among H groups of ranks, of any sizes and placement. In every other group one rank, its *relay*, stands in
//! for a block's owner: it hands the block round its group, or collects the group's sum for it.
//!
//! H rounds, one for each group's blocks. A block crosses between groups H-1 times, the least possible. The
//! reduce-scatter must be commutative.

use super::direct::Fold;
use super::hierarchical::GroupView;
use crate::build::{Builder, Goal, Incoming, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

impl GroupView<'_> {
    fn ahead(&self, distance: usize) -> usize {
        (self.group + distance) % self.groups.members.len()
    }

    fn behind(&self, distance: usize) -> usize {
        self.ahead(self.groups.members.len() - distance)
    }

    /// The index in `group` of the relay for `owner`. In its own group, that is the owner.
    fn relay(&self, owner: u32, group: usize) -> usize {
        let (owner_group, index) = self.groups.positions[owner as usize];
        // The shift spreads the owners of small groups over the members of a large one.
        let shift =
            (owner_group + self.groups.members.len() - group) % self.groups.members.len() * self.groups.smallest;
        (index + shift) % self.groups.members[group].len()
    }

    fn my_rank(&self) -> u32 {
        self.local.rank(self.local.me)
    }

    /// The rank of my relay in `group`.
    fn my_relay(&self, group: usize) -> u32 {
        self.groups.members[group][self.relay(self.my_rank(), group)]
    }

    /// The members of `group` whose relay I am.
    fn relayed(&self, group: usize) -> impl Iterator<Item = u32> {
        self.groups.members[group].iter().copied().filter(|&owner| self.relay(owner, self.group) == self.local.me)
    }
}

pub(crate) fn allgather(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (local, groups) = (view.local, view.groups.members.len());
    let block = |owner: u32| task.target_block(owner as usize);
    for distance in 0..groups {
        // The next group's blocks cross while this one's are handed round.
        if distance + 1 < groups {
            b.send(view.my_relay(view.ahead(distance + 1)), task.source);
            view.relayed(view.behind(distance + 1)).for_each(|owner| b.recv(owner, block(owner)));
        }
        for &owner in &view.groups.members[view.behind(distance)] {
            let relay = view.relay(owner, view.group);
            if relay == local.me {
                let data = if distance == 0 { task.source } else { block(owner) };
                local.others().for_each(|member| b.send(local.rank(member), data));
            } else {
                b.recv(local.rank(relay), block(owner));
            }
        }
        b.next_round();
    }
    b.copy(task.source, task.target_block(team.me));
}

pub(crate) fn allgather_time(problem: &Problem) -> Option<Time> {
    time(problem, problem.bytes(), |within| within.multicast(problem.bytes()) + within.fan(problem.bytes()))
}

pub(crate) fn reduce_scatter(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (local, groups) = (view.local, view.groups.members.len());
    let block = |owner: u32| task.source_block(owner as usize);
    let mut value = b.accumulator(task.goal());
    for distance in 0..groups {
        let group = view.ahead(distance);
        let mut sums = Vec::new();
        let kept = b.memory_in_use();
        // One owner per relay at a time, so that only the sums pile up.
        for owners in view.groups.members[group].chunks(local.size) {
            let mut mine = None;
            for &owner in owners {
                match view.relay(owner, view.group) {
                    relay if relay == local.me => mine = Some(owner),
                    relay => b.send(local.rank(relay), block(owner)),
                }
            }
            let Some(owner) = mine else { continue };
            if distance > 0 && local.size == 1 {
                sums.push((owner, block(owner)));
                continue;
            }
            let span = if distance == 0 { value } else { b.partial(value.len) };
            let kept = b.memory_in_use();
            Fold::private(local, block(owner)).run(b, local, Goal { span, last: false });
            b.release_memory(kept);
            sums.push((owner, span));
        }
        if distance > 0 {
            sums.into_iter().for_each(|(owner, sum)| b.send(owner, sum));
            let other = view.behind(distance);
            let wide = b.problem.widens && view.groups.members[other].len() > 1;
            let into = if distance + 1 == groups { b.result_span(task.goal()) } else { value };
            b.recv_reduce(Incoming { from: view.my_relay(other), wide, left: true }, value, into);
            value = into;
        }
        if distance + 1 < groups {
            b.release_memory(kept);
            b.next_round();
        }
    }
    b.deliver(value, task.goal());
}

pub(crate) fn reduce_scatter_time(problem: &Problem) -> Option<Time> {
    let summing =
        |within: &Problem| within.fan(problem.bytes()) * 2.0 + Work::local(2.0 * within.peers() * problem.bytes());
    time(problem, problem.widened(problem.bytes()), summing).filter(|_| problem.commutative)
}

/// A block is `crossing` bytes long between groups, and `round` is the work within the largest one.
fn time(problem: &Problem, crossing: f64, round: impl Fn(&Problem) -> Work) -> Option<Time> {
    let groups = problem.groups?;
    let (between, within) = (problem.between(groups, 1), problem.within(groups, groups.largest));
    // A group's link carries the other groups' blocks one way, and its own to or from each of them the other way.
    let blocks = (problem.ranks - groups.largest) as f64 + groups.largest as f64 * between.peers();
    let crossings = Work { bytes: blocks * crossing, ..between.fan(0.0) * 2.0 };
    let handing_round = round(&within) * (problem.size() / within.size());
    Some(between.even(between.peers(), crossings) + within.even(between.size(), handing_round))
}
