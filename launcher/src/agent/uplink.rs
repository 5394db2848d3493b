//! The agent's link to its parent.

use crate::link::{Frame, FromAgent, Link, NEIGHBOUR, NodeId, RankNews, ToNeighbour};

pub(super) struct Uplink {
    pub link: Link,
    pub node: NodeId,
}

impl Uplink {
    pub(super) fn report(&mut self, message: FromAgent) {
        self.link.send(&Frame::new(self.node, &message, &[]));
    }

    pub(super) fn report_rank(&mut self, rank: u32, news: RankNews, payload: &[u8]) {
        self.link.send(&Frame::new(self.node, &FromAgent::Rank(rank, news), payload));
    }

    pub(super) fn tell_parent(&mut self, message: ToNeighbour) {
        self.link.send(&Frame::new(NEIGHBOUR, &message, &[]));
    }
}
