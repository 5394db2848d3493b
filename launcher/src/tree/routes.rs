//! The shape of the tree, and the way of a frame through it. Free of I/O.

use std::collections::HashMap;
use std::ops::Range;

use super::Target;
use crate::link::{EVERY_NODE, NodeId};

/// Which of one parent's branches leads to each of its descendants.
#[derive(Default)]
pub(crate) struct Routes {
    branch_of: HashMap<NodeId, usize>,
    /// The nodes of each branch, with the parent's own child first.
    branches: Vec<Vec<NodeId>>,
}

impl Routes {
    /// Divides `targets` into at most `fan_out` new branches of equal size, and one more for each host that cannot be
    /// part of a larger one. The first host of a branch is to start the others.
    pub(crate) fn add(&mut self, targets: Vec<Target>, fan_out: usize) -> Vec<Vec<Target>> {
        let (relayed, direct): (Vec<_>, Vec<_>) = targets.into_iter().partition(|target| target.access.can_relay());
        let count = fan_out.min(relayed.len());
        let boundary = |branch: usize| branch * relayed.len() / count;
        let relayed = (0..count).map(|branch| relayed[boundary(branch)..boundary(branch + 1)].to_vec());
        let branches: Vec<Vec<Target>> = direct.into_iter().map(|target| vec![target]).chain(relayed).collect();
        for branch in &branches {
            let nodes = Vec::from_iter(branch.iter().map(|target| target.node));
            self.branch_of.extend(nodes.iter().map(|&node| (node, self.branches.len())));
            self.branches.push(nodes);
        }
        branches
    }

    /// The branches that get a frame with this address.
    pub(crate) fn toward(&self, address: NodeId) -> Range<usize> {
        match self.branch_of.get(&address) {
            _ if address == EVERY_NODE => 0..self.branches.len(),
            Some(&branch) => branch..branch + 1,
            None => 0..0,
        }
    }

    /// The nodes that a branch leads to. Those that were added again later have left it.
    pub(crate) fn nodes(&self, branch: usize) -> Vec<NodeId> {
        self.branches[branch].iter().copied().filter(|node| self.branch_of[node] == branch).collect()
    }
}
