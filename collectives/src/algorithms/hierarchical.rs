//! Vectors among H groups of ranks, of any sizes and placement: within each group, between groups, and within again.
//!
//! Each stage runs the algorithm that is cheapest for it. An element of a large allreduce crosses between groups
//! 2(H-1) times, and one of a reduce or a broadcast about H-1 times. A reduction that is not commutative needs groups
//! of consecutive ranks, and so does a scan.

use super::direct::DirectPhases;
use super::halving::HalvingPhases;
use super::sharded::Phases;
use crate::build::{Builder, Goal, Task, Team};
use crate::choice::Choice;
use crate::choice::cost::{BETWEEN_SHARED_CORES, Problem, SCRATCH_BUDGET, Time, Work};
use crate::topology::Groups;
use crate::{Kind, Place, Span, choice};

impl<'a> Problem<'a> {
    /// A stage among `ranks` ranks of one group.
    pub(super) fn within(&self, groups: &Groups, ranks: usize) -> Problem<'a> {
        Problem { ranks, link: groups.link, ranks_per_link: 1, groups: None, ..*self }
    }

    /// A stage of `kind` among all ranks of `group`. A reduce or a broadcast is itself hierarchical, if the group has
    /// groups of its own.
    fn stage_within(&self, kind: Kind, groups: &'a Groups, group: usize) -> Choice<'a> {
        let flat = self.within(groups, groups.members[group].len());
        let inner = groups.inner.get(group).filter(|_| matches!(kind, Kind::Reduce | Kind::Broadcast));
        let nested = inner.map(|(link, groups)| Problem { link: *link, groups: groups.as_ref(), ..flat });
        choice::choose_stage(kind, &nested.unwrap_or(flat))
    }

    /// The time of that in the largest group.
    fn time_within(&self, kind: Kind, groups: &'a Groups) -> Time {
        let largest = groups.members.iter().position(|members| members.len() == groups.largest);
        self.stage_within(kind, groups, largest.unwrap_or(0)).time
    }

    /// A stage among one rank of each group, with `per_group` such stages at once.
    pub(super) fn between(&self, groups: &Groups, per_group: usize) -> Problem<'a> {
        let stage = Problem { ranks: groups.members.len(), ranks_per_link: per_group, groups: None, ..*self };
        if groups.link.shares_core { Problem { link: BETWEEN_SHARED_CORES, ranks_per_core: 1, ..stage } } else { stage }
    }

    /// The groups, if reducing group by group gives the right result.
    pub(super) fn reducing_groups(&self) -> Option<&'a Groups> {
        self.groups.filter(|groups| self.commutative || groups.consecutive)
    }
}

/// One rank's view of the groups.
pub(super) struct GroupView<'a> {
    pub problem: Problem<'a>,
    pub groups: &'a Groups,
    pub group: usize,
    pub local: Team<'a>,
}

impl<'a> GroupView<'a> {
    pub fn new(b: &Builder<'a>, team: Team, task: Task) -> Self {
        let groups = b.problem.groups.expect("chosen only where there are groups");
        let (group, index) = groups.positions[team.me];
        let problem = Problem { count: task.source.len, ..b.problem };
        GroupView { problem, groups, group, local: Team::of(&groups.members[group], index) }
    }

    /// Each group's leader is its first member, or the root. Gives this group's index, and all their ranks.
    fn leaders(&self, root: usize) -> (usize, Vec<u32>) {
        let (root_group, root_index) = self.groups.positions[root];
        let mut leaders = self.members_at(0);
        leaders[root_group] = self.groups.members[root_group][root_index];
        (if self.group == root_group { root_index } else { 0 }, leaders)
    }

    fn members_at(&self, index: usize) -> Vec<u32> {
        self.groups.members.iter().map(|members| members[index]).collect()
    }

    fn run_within(&self, b: &mut Builder<'a>, kind: Kind, task: Task) {
        b.within_round(|b| b.run(kind, self.problem.stage_within(kind, self.groups, self.group), self.local, task));
    }

    fn run_between(&self, b: &mut Builder<'a>, kind: Kind, ranks: &[u32], per_group: usize, task: Task) {
        let problem = Problem { count: task.source.len, ..self.problem.between(self.groups, per_group) };
        b.within_round(|b| b.run(kind, choice::choose_stage(kind, &problem), Team::of(ranks, self.group), task));
    }

    /// Reduces this group's `source`s at its `leader`, and says where.
    fn reduce_within(&self, b: &mut Builder<'a>, source: Span, leader: usize) -> Span {
        if self.local.size == 1 && !self.problem.widens {
            return source;
        }
        // The others need only its length and width.
        let place = if self.problem.widens { Place::Wide } else { Place::Scratch };
        let target = if self.local.me == leader { b.partial(source.len) } else { Span { place, ..source } };
        self.run_within(b, Kind::Reduce, Task { source, target, stride: 0, root: leader, last: false });
        target
    }
}

pub(crate) fn chunk(problem: &Problem) -> usize {
    let sharded = |groups: &Groups| groups.smallest * (problem.between(groups, 1).depth() + 1);
    (problem.link.segment * problem.groups.map_or(1, sharded)).min(SCRATCH_BUDGET)
}

fn stage_time(kind: Kind, problem: Problem) -> Time {
    choice::choose_stage(kind, &problem).time
}

/// A stage between groups whose operands are partial results.
fn partials_time(kind: Kind, problem: &Problem, groups: &Groups, per_group: usize) -> Time {
    let count = problem.widened(problem.count.div_ceil(per_group) as f64) as usize;
    stage_time(kind, Problem { count, widens: false, ..problem.between(groups, per_group) })
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (leader, leaders) = view.leaders(task.root);
    if view.local.me == leader {
        view.run_between(b, Kind::Broadcast, &leaders, 1, Task { root: view.groups.positions[task.root].0, ..task });
    }
    b.next_round();
    view.run_within(b, Kind::Broadcast, Task { root: leader, ..task });
}

pub(crate) fn broadcast_time(problem: &Problem) -> Option<Time> {
    let groups = problem.groups?;
    let within = problem.time_within(Kind::Broadcast, groups);
    Some(stage_time(Kind::Broadcast, problem.between(groups, 1)).feeding(within))
}

pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (leader, leaders) = view.leaders(task.root);
    let source = view.reduce_within(b, task.source, leader);
    b.next_round();
    if view.local.me == leader {
        view.run_between(
            b,
            Kind::Reduce,
            &leaders,
            1,
            Task { source, root: view.groups.positions[task.root].0, ..task },
        );
    }
}

pub(crate) fn reduce_time(problem: &Problem) -> Option<Time> {
    let groups = problem.reducing_groups()?;
    Some(problem.time_within(Kind::Reduce, groups).feeding(partials_time(Kind::Reduce, problem, groups, 1)))
}

/// How many ranks of each group talk to the other groups, each for one shard, and the time that takes: only the leader,
/// which needs the fewest messages, or as many as the smallest group has, which spreads the work if they have
/// cores of their own.
fn choose_leaders<'a>(problem: &Problem<'a>, groups: &'a Groups) -> (usize, Time) {
    // Shards always travel as messages.
    let within = Problem { has_slots: false, ..problem.within(groups, groups.largest) };
    let one_leader = problem.time_within(Kind::Reduce, groups) + problem.time_within(Kind::Broadcast, groups);
    let one_leader = one_leader.round_trip(partials_time(Kind::Allreduce, problem, groups, 1));
    if groups.link.shares_core {
        return (1, one_leader);
    }
    let shard = problem.bytes() / groups.smallest as f64;
    let sharded = DirectPhases::reduce_time(&within, shard).map(|reduce| {
        reduce
            + DirectPhases::share_time(&within, shard)
            + partials_time(Kind::Allreduce, problem, groups, groups.smallest)
    });
    match sharded {
        Some(sharded) if groups.smallest > 1 && problem.count > 0 && sharded.alone < one_leader.alone => {
            (groups.smallest, sharded)
        }
        _ => (1, one_leader),
    }
}

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (per_group, _) = choose_leaders(&view.problem, view.groups);
    let me = view.local.me;
    let shard =
        |span: Span, member: usize| if member < per_group { span.shard(member, per_group) } else { span.part(0..0) };
    let target = shard(task.target, me);
    let source = if per_group == 1 {
        view.reduce_within(b, task.source, 0)
    } else {
        let span = b.partial(target.len);
        DirectPhases::reduce_shards(b, view.local, &|member| shard(task.source, member), Goal { span, last: false });
        span
    };
    b.next_round();
    if me < per_group {
        view.run_between(b, Kind::Allreduce, &view.members_at(me), per_group, Task { source, target, ..task });
    }
    b.next_round();
    if per_group == 1 {
        view.run_within(b, Kind::Broadcast, Task { root: 0, ..task });
    } else {
        DirectPhases::share_shards(b, view.local, target, &|member| shard(task.target, member));
    }
}

pub(crate) fn allreduce_time(problem: &Problem) -> Option<Time> {
    Some(choose_leaders(problem, problem.reducing_groups()?).1)
}

/// For short blocks: the leaders gather their groups', share them in log H rounds, and broadcast the whole.
pub(crate) fn allgather(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (members, len) = (&view.groups.members, task.source.len);
    // The blocks lie group by group, which is the output's order only if the groups are consecutive.
    let whole = len * team.size;
    let all = if view.groups.consecutive { Span { len: whole, ..task.target } } else { b.temporary(whole, false) };
    let mut starts = vec![0];
    members.iter().enumerate().for_each(|(group, members)| starts.push(starts[group] + members.len() * len));
    let blocks_of = |group: usize| all.part(starts[group]..starts[group + 1]);
    let own = blocks_of(view.group);
    view.run_within(b, Kind::Gather, Task { target: own.part(0..len), stride: len, root: 0, ..task });
    b.next_round();
    if view.local.me == 0 {
        let leaders = view.members_at(0);
        b.within_round(|b| HalvingPhases::share_shards(b, Team::of(&leaders, view.group), own, &blocks_of));
    }
    b.next_round();
    let view = GroupView { problem: Problem { count: whole, ..view.problem }, ..view };
    view.run_within(b, Kind::Broadcast, Task { source: all, target: all, root: 0, ..task });
    if !view.groups.consecutive {
        for (index, &rank) in members.iter().flatten().enumerate() {
            b.copy(all.part(index * len..(index + 1) * len), task.target_block(rank as usize));
        }
    }
}

/// There is no plan if the blocks do not fit in working memory.
pub(crate) fn allgather_time(problem: &Problem) -> Option<Time> {
    let groups = problem.groups.filter(|_| problem.size() * problem.bytes() <= SCRATCH_BUDGET as f64)?;
    let within = problem.within(groups, groups.largest);
    let sorting = Work::copies(if groups.consecutive { 0.0 } else { problem.size() }, problem.bytes());
    Some(
        stage_time(Kind::Gather, within)
            + HalvingPhases::share_time(&problem.between(groups, 1), within.size() * problem.bytes())
            + problem.gathered().time_within(Kind::Broadcast, groups)
            + within.even(0.0, sorting),
    )
}

fn scan_kind(exclusive: bool) -> Kind {
    if exclusive { Kind::ExclusiveScan } else { Kind::Scan }
}

/// Each group scans by itself. Their last members scan the groups' totals, and each group learns what lies before it.
pub(crate) fn scan<const EXCLUSIVE: bool>(b: &mut Builder, team: Team, task: Task) {
    let view = GroupView::new(b, team, task);
    let (len, me, last) = (task.source.len, view.local.me, view.local.size - 1);
    let (within, before) = (b.partial(len), b.partial(len));
    let stage = |source, target| Task { source, target, stride: 0, root: last, last: false };
    view.run_within(b, scan_kind(EXCLUSIVE), stage(task.source, within));
    b.next_round();
    let has_within = !EXCLUSIVE || me > 0;
    if me == last {
        let mut total = if has_within { within } else { task.source };
        if EXCLUSIVE && has_within {
            total = b.partial(len);
            b.reduce(within, task.source, total);
        }
        let lasts = Vec::from_iter(view.groups.members.iter().map(|members| members[members.len() - 1]));
        view.run_between(b, Kind::ExclusiveScan, &lasts, 1, stage(total, before));
    }
    b.next_round();
    if view.group > 0 {
        view.run_within(b, Kind::Broadcast, stage(before, before));
    }
    match (view.group > 0, has_within) {
        (true, true) => {
            b.reduce(before, within, task.target);
            b.deliver(task.target, task.goal());
        }
        (true, false) => b.deliver(before, task.goal()),
        (false, true) => b.deliver(within, task.goal()),
        (false, false) => {}
    }
}

pub(crate) fn scan_time<const EXCLUSIVE: bool>(problem: &Problem) -> Option<Time> {
    let groups = problem.groups.filter(|groups| groups.consecutive && !problem.widens)?;
    let within = problem.within(groups, groups.largest);
    let between = stage_time(Kind::ExclusiveScan, problem.between(groups, 1));
    Some((stage_time(scan_kind(EXCLUSIVE), within) + between).round_trip(stage_time(Kind::Broadcast, within)))
}
