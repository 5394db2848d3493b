//! A binomial tree: the root hands half of the ranks to a child, and both go on alike.
//!
//! log P rounds. Broadcast and reduce move n log P at the root; gather and scatter (P-1) b. Every subtree is a run of
//! ranks, whichever the root, so rank order is kept and its blocks are one message.

use std::ops::Range;

use crate::Span;
use crate::build::{Builder, Incoming, Task, Team};
use crate::choice::cost::{Problem, SCRATCH_BUDGET, Time, Work};

/// One member's place in the tree.
struct Node {
    parent: Option<u32>,
    subtree: Range<usize>,
    /// Each child's rank and subtree, the largest first.
    children: Vec<(u32, Range<usize>)>,
}

impl Node {
    fn new(team: Team, mut root: usize) -> Node {
        let mut members = 0..team.size;
        let mut node = Node { parent: None, subtree: members.clone(), children: Vec::new() };
        while members.len() > 1 {
            let middle = members.start + members.len().div_ceil(2);
            let (low, high) = (members.start..middle, middle..members.end);
            let (kept, given) = if root < middle { (low, high) } else { (high, low) };
            if team.me == root {
                node.children.push((team.rank(given.start), given.clone()));
            } else if team.me == given.start {
                (node.parent, node.subtree) = (Some(team.rank(root)), given.clone());
            }
            (root, members) = if given.contains(&team.me) { (given.start, given) } else { (root, kept) };
        }
        node
    }

    /// Passes each subtree's `data` to its top.
    fn scatter_down(self, b: &mut Builder, data: &dyn Fn(Range<usize>) -> Span) {
        if let Some(parent) = self.parent {
            b.recv(parent, data(self.subtree));
        }
        self.children.into_iter().for_each(|(child, subtree)| b.send(child, data(subtree)));
    }

    /// Where this member keeps the blocks of a part of its subtree: the root in `all`, a leaf in `own`.
    fn store(&self, b: &mut Builder, all: Span, own: Span) -> impl Fn(Range<usize>) -> Span + use<> {
        let store = match self.parent {
            None => all,
            Some(_) if self.children.is_empty() => own,
            Some(_) => b.temporary(self.subtree.len() * own.len, false),
        };
        let first = self.subtree.start;
        move |members| store.part((members.start - first) * own.len..(members.end - first) * own.len)
    }
}

pub(super) fn subtree(mut team: Team, root: usize, member: usize) -> Range<usize> {
    team.me = member;
    Node::new(team, root).subtree
}

pub(super) fn scatter_down(b: &mut Builder, team: Team, root: usize, data: &dyn Fn(Range<usize>) -> Span) {
    Node::new(team, root).scatter_down(b, data);
}

pub(crate) fn broadcast(b: &mut Builder, team: Team, task: Task) {
    scatter_down(b, team, task.root, &|_| task.target);
}

pub(crate) fn broadcast_time(problem: &Problem) -> Option<Time> {
    Some(vector_time(problem, problem.bytes(), 0.0))
}

pub(crate) fn reduce(b: &mut Builder, team: Team, task: Task) {
    let node = Node::new(team, task.root);
    let mut value = task.source;
    for (done, (child, subtree)) in node.children.iter().rev().enumerate() {
        let into = match node.parent {
            None if done + 1 == node.children.len() => b.result_span(task.goal()),
            _ if done > 0 => value,
            None => b.accumulator(task.goal()),
            Some(_) => b.partial(value.len),
        };
        let wide = if subtree.len() == 1 { task.source.is_wide() } else { b.problem.widens };
        b.recv_reduce(Incoming { from: *child, wide, left: subtree.start < team.me }, value, into);
        value = into;
    }
    match node.parent {
        Some(parent) => b.send(parent, value),
        None => b.deliver(value, task.goal()),
    }
}

pub(crate) fn reduce_time(problem: &Problem) -> Option<Time> {
    Some(vector_time(problem, problem.widened(problem.bytes()), problem.bytes()))
}

fn vector_time(problem: &Problem, bytes: f64, local: f64) -> Time {
    let (edge, local) = (Work::exchange(bytes), Work::local(local));
    let root = (Work::message(bytes) + local) * problem.levels();
    problem.streamed(
        problem.levels(),
        (Work::hop(bytes) + local) * problem.levels(),
        root,
        (edge + local) * (problem.peers() / problem.size()),
    )
}

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    let task = Task { root: 0, ..task };
    reduce(b, team, task);
    b.turn_back();
    broadcast(b, team, task);
}

pub(crate) fn allreduce_time(problem: &Problem) -> Option<Time> {
    Some(reduce_time(problem)?.round_trip(broadcast_time(problem)?))
}

pub(crate) fn gather(b: &mut Builder, team: Team, task: Task) {
    let node = Node::new(team, task.root);
    let blocks = node.store(b, task.target, task.source);
    node.children.into_iter().for_each(|(child, subtree)| b.recv(child, blocks(subtree)));
    b.copy(task.source, blocks(team.me..team.me + 1));
    if let Some(parent) = node.parent {
        b.send(parent, blocks(node.subtree));
    }
}

pub(crate) fn scatter(b: &mut Builder, team: Team, task: Task) {
    let node = Node::new(team, task.root);
    let blocks = node.store(b, task.source, task.target);
    node.scatter_down(b, &blocks);
    b.copy(blocks(team.me..team.me + 1), task.target);
}

/// Also the time of a scatter. There is no plan if half of the blocks do not fit in working memory.
pub(crate) fn gather_time(problem: &Problem) -> Option<Time> {
    (problem.size() / 2.0 * problem.bytes() <= SCRATCH_BUDGET as f64).then(|| blocks_time(problem, problem.bytes()))
}

pub(super) fn blocks_time(problem: &Problem, block: f64) -> Time {
    let path = Work { messages: 2.0 * problem.levels(), bytes: problem.peers() * block, local: 0.0 };
    problem.uneven(problem.levels(), path, Work { messages: 2.0, bytes: problem.levels() * block, local: block })
}
