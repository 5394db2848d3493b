//! The launcher's table of a job's hosts and of where each rank runs. Both can grow. Free of I/O.

use std::collections::HashMap;

use ringmesh_bootstrap::control::{ToRank, encode};

use crate::RankSet;
use crate::link::{EVERY_NODE, Frame, HostFacts, NodeId, ToAgent};
use crate::placement::Shape;
use crate::tree::{Access, Target};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Its agent has yet to answer.
    Connecting,
    Running,
    Finished,
    Lost,
}

pub(crate) struct Node {
    pub target: Target,
    pub state: State,
    pub facts: HostFacts,
    /// By their numbers in the job.
    pub ranks: Vec<u32>,
}

impl Node {
    /// Its name for ranks and messages, which is without a user.
    pub(crate) fn host(&self) -> &str {
        crate::hosts::without_user(&self.target.name)
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    nodes: Vec<Node>,
    numbers: HashMap<Option<String>, NodeId>,
    node_of: Vec<NodeId>,
}

impl Nodes {
    /// The number of a host. A new one is added to `unstarted`.
    pub(crate) fn find_or_add(&mut self, name: &str, access: Access, unstarted: &mut Vec<Target>) -> NodeId {
        *self.numbers.entry(key(name, access)).or_insert_with(|| {
            let target = Target { node: self.nodes.len() as NodeId, name: name.to_owned(), access };
            unstarted.push(target.clone());
            self.nodes.push(Node { target, state: State::Connecting, facts: HostFacts::default(), ranks: Vec::new() });
            self.nodes.len() as NodeId - 1
        })
    }

    pub(crate) fn find(&self, name: &str, access: Access) -> Option<NodeId> {
        self.numbers.get(&key(name, access)).copied()
    }

    /// All zeroes for a host that has not been asked.
    pub(crate) fn shape_of(&self, name: &str, access: Access) -> Shape {
        self.find(name, access).map(|node| self[node].facts.shape).unwrap_or_default()
    }

    /// Numbers a rank on each of `nodes`, onward from the last.
    pub(crate) fn add_ranks(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            self.nodes[node as usize].ranks.push(self.node_of.len() as u32);
            self.node_of.push(node);
        }
    }

    pub(crate) fn rank_count(&self) -> u32 {
        self.node_of.len() as u32
    }

    pub(crate) fn node_of(&self, rank: u32) -> Option<NodeId> {
        self.node_of.get(rank as usize).copied()
    }

    /// The name of the host of a rank that the job has.
    pub(crate) fn host_of(&self, rank: u32) -> &str {
        self[self.node_of[rank as usize]].host()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.iter()
    }

    pub(crate) fn in_state(&self, state: State) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.state == state)
    }

    /// The frames that bring a control message to `ranks`.
    pub(crate) fn control_frames(&self, ranks: Vec<u32>, message: &ToRank) -> Vec<Frame> {
        self.frames_for(ranks, |ranks| ToAgent::Control { ranks }, &encode(message))
    }

    /// The frames that bring an order to the hosts of `ranks`. One that concerns most hosts crosses each link once.
    pub(crate) fn frames_for(
        &self,
        mut ranks: Vec<u32>,
        order: impl Fn(RankSet) -> ToAgent,
        payload: &[u8],
    ) -> Vec<Frame> {
        let node_of = |rank: &u32| self.node_of[*rank as usize];
        ranks.sort_by_key(node_of);
        let by_node: Vec<&[u32]> = ranks.chunk_by(|left, right| node_of(left) == node_of(right)).collect();
        if by_node.len() > 1 && 2 * by_node.len() > self.nodes.len() {
            let all = RankSet::from_iter(ranks.iter().copied());
            if all.runs().len() <= by_node.len() {
                return vec![Frame::new(EVERY_NODE, &order(all), payload)];
            }
        }
        let frame = |ranks: &[u32]| Frame::new(node_of(&ranks[0]), &order(ranks.iter().copied().collect()), payload);
        by_node.into_iter().map(frame).collect()
    }
}

/// This host has no name here, since it goes by many.
fn key(name: &str, access: Access) -> Option<String> {
    (access != Access::Local).then(|| name.to_ascii_lowercase())
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}

impl std::ops::IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node as usize]
    }
}
