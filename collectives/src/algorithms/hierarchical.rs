//! Vectors among H groups of ranks, of any sizes and placement: within each group, between groups, and within again.
//!
//! Each stage runs the algorithm that is cheapest for it. An element of a large allreduce crosses between groups
//! 2(H-1) times, and one of a reduce or a broadcast about H-1 times. A reduction that is not commutative needs groups of
//! consecutive ranks.

use super::direct::AtOnce;
use super::sharded::Phases;
use crate::build::{Builder, Goal, Task, Team};
use crate::choice::cost::{Job, SCRATCH_BUDGET, Time};
use crate::topology::Groups;
use crate::{Kind, Place, Span, choice};

impl<'a> Job<'a> {
    /// A stage among `ranks` ranks of one group.
    pub(super) fn within(&self, groups: &Groups, ranks: usize) -> Job<'a> {
        Job { ranks, link: groups.link, sharers: 1, groups: None, ..*self }
    }

    /// A stage among one rank of each group, with `lanes` such stages at once.
    pub(super) fn between(&self, groups: &Groups, lanes: usize) -> Job<'a> {
        Job { ranks: groups.members.len(), sharers: lanes, groups: None, ..*self }
    }

    /// The groups, if reducing group by group gives the right result.
    pub(super) fn reducing_groups(&self) -> Option<&'a Groups> {
        self.groups.filter(|groups| self.commutative || groups.consecutive)
    }
}

/// One rank's view of the groups.
pub(super) struct Site<'a> {
    pub job: Job<'a>,
    pub groups: &'a Groups,
    pub group: usize,
    pub local: Team<'a>,
}

impl<'a> Site<'a> {
    pub fn new(b: &Builder<'a>, team: Team, task: Task) -> Self {
        let groups = b.job.groups.expect("chosen only where there are groups");
        let (group, index) = groups.homes[team.me];
        let job = Job { count: task.source.len, ..b.job };
        Site { job, groups, group, local: Team::of(&groups.members[group], index) }
    }

    /// Each group's leader is its first member, or the root. Gives this group's index, and all their ranks.
    fn leaders(&self, root: usize) -> (usize, Vec<u32>) {
        let (root_group, root_index) = self.groups.homes[root];
        let mut leaders = self.lane(0);
        leaders[root_group] = root as u32;
        (if self.group == root_group { root_index } else { 0 }, leaders)
    }

    fn lane(&self, index: usize) -> Vec<u32> {
        self.groups.members.iter().map(|members| members[index]).collect()
    }

    fn run_within(&self, b: &mut Builder, kind: Kind, task: Task) {
        let row = choice::choose_stage(kind, &self.job.within(self.groups, self.local.size)).row;
        b.within_round(|b| (row.build)(b, self.local, task));
    }

    fn run_between(&self, b: &mut Builder, kind: Kind, ranks: &[u32], lanes: usize, task: Task) {
        let job = Job { count: task.source.len, ..self.job.between(self.groups, lanes) };
        let row = choice::choose_stage(kind, &job).row;
        b.within_round(|b| (row.build)(b, Team::of(ranks, self.group), task));
    }

    /// Reduces this group's `source`s at its `leader`, and says where.
    fn reduce_within(&self, b: &mut Builder, source: Span, leader: usize) -> Span {
        if self.local.size == 1 && !self.job.widens {
            return source;
        }
        // The others need only its length and width.
        let place = if self.job.widens { Place::Wide } else { Place::Scratch };
        let target = if self.local.me == leader { b.partial(source.len) } else { Span { place, ..source } };
        self.run_within(b, Kind::Reduce, Task { source, target, stride: 0, root: leader, last: false });
        target
    }
}

pub(crate) fn slab(job: &Job) -> usize {
    let spread = |groups: &Groups| groups.smallest * (job.between(groups, 1).depth() + 1);
    (job.link.segment * job.groups.map_or(1, spread)).min(SCRATCH_BUDGET)
}

fn stage_time(kind: Kind, job: Job) -> Time {
    choice::choose_stage(kind, &job).time
}

/// A stage between groups whose operands are partial results.
fn partials_time(kind: Kind, job: &Job, groups: &Groups, lanes: usize) -> Time {
    let count = job.widened(job.count.div_ceil(lanes) as f64) as usize;
    stage_time(kind, Job { count, widens: false, ..job.between(groups, lanes) })
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    let site = Site::new(b, team, task);
    let (leader, leaders) = site.leaders(task.root);
    if site.local.me == leader {
        site.run_between(b, Kind::Broadcast, &leaders, 1, Task { root: site.groups.homes[task.root].0, ..task });
    }
    b.next_round();
    site.run_within(b, Kind::Broadcast, Task { root: leader, ..task });
}

pub(crate) fn broadcast_time(job: &Job) -> Option<Time> {
    let groups = job.groups?;
    let within = stage_time(Kind::Broadcast, job.within(groups, groups.largest));
    Some(stage_time(Kind::Broadcast, job.between(groups, 1)).feeding(within))
}

pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    let site = Site::new(b, team, task);
    let (leader, leaders) = site.leaders(task.root);
    let source = site.reduce_within(b, task.source, leader);
    b.next_round();
    if site.local.me == leader {
        site.run_between(b, Kind::Reduce, &leaders, 1, Task { source, root: site.groups.homes[task.root].0, ..task });
    }
}

pub(crate) fn reduce_time(job: &Job) -> Option<Time> {
    let groups = job.reducing_groups()?;
    Some(stage_time(Kind::Reduce, job.within(groups, groups.largest)).feeding(partials_time(
        Kind::Reduce,
        job,
        groups,
        1,
    )))
}

/// How many ranks of each group talk to the other groups, each for one shard, and the time that takes: only the leader,
/// which needs the fewest messages, or as many as the smallest group has, which spreads the work.
fn lanes(job: &Job, groups: &Groups) -> (usize, Time) {
    let within = job.within(groups, groups.largest);
    let led = stage_time(Kind::Reduce, within) + stage_time(Kind::Broadcast, within);
    let led = led.there_and_back(partials_time(Kind::Allreduce, job, groups, 1));
    let shard = job.bytes() / groups.smallest as f64;
    let spread = AtOnce::reduce_time(&within, shard).map(|reduce| {
        reduce + AtOnce::share_time(&within, shard) + partials_time(Kind::Allreduce, job, groups, groups.smallest)
    });
    match spread {
        Some(spread) if groups.smallest > 1 && job.count > 0 && spread.alone < led.alone => (groups.smallest, spread),
        _ => (1, led),
    }
}

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    let site = Site::new(b, team, task);
    let (lanes, _) = lanes(&site.job, site.groups);
    let me = site.local.me;
    let shard = |span: Span, member: usize| if member < lanes { span.shard(member, lanes) } else { span.part(0..0) };
    let target = shard(task.target, me);
    let source = if lanes == 1 {
        site.reduce_within(b, task.source, 0)
    } else {
        let span = b.partial(target.len);
        AtOnce::reduce_shards(b, site.local, &|member| shard(task.source, member), Goal { span, last: false });
        span
    };
    b.next_round();
    if me < lanes {
        site.run_between(b, Kind::Allreduce, &site.lane(me), lanes, Task { source, target, ..task });
    }
    b.next_round();
    if lanes == 1 {
        site.run_within(b, Kind::Broadcast, Task { root: 0, ..task });
    } else {
        AtOnce::share_shards(b, site.local, target, &|member| shard(task.target, member));
    }
}

pub(crate) fn allreduce_time(job: &Job) -> Option<Time> {
    Some(lanes(job, job.reducing_groups()?).1)
}
