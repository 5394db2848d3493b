//! Links that break while the ranks at both ends live.
//!
//! A link usually breaks because a rank has died, and that is then the verdict. The link itself is blamed only when the
//! rank at its other end has since answered a probe.

use std::time::Instant;

use super::departure::EXIT_STATUS_TIME;
use super::{Cause, Coordinator, Down, Phase, Policy, ToRank, Verdict};

#[derive(Debug)]
pub(super) struct BrokenLink {
    rank: u32,
    peer: u32,
    why: String,
    /// When to probe the peer; `None` once that is done. Until then, reports from before its death may still arrive.
    probe_at: Option<Instant>,
}

impl Coordinator {
    pub(super) fn link_broken(&mut self, now: Instant, rank: u32, peer: u32, why: String) {
        if self.are_active([rank, peer]) && rank != peer {
            self.broken_links.push(BrokenLink { rank, peer, why, probe_at: Some(now + EXIT_STATUS_TIME) });
        }
    }

    pub(super) fn links_deadline(&self) -> Option<Instant> {
        self.broken_links.iter().filter_map(|link| link.probe_at).min()
    }

    pub(super) fn check_links(&mut self, now: Instant) {
        for mut link in std::mem::take(&mut self.broken_links) {
            if !self.are_active([link.rank, link.peer]) {
                continue;
            }
            if link.probe_at.take_if(|due| *due <= now).is_some() {
                self.probe(vec![link.peer]);
            }
            if link.probe_at.is_none() && self.ranks[link.peer as usize].probed.is_none() {
                self.blame_link(now, &link);
            } else {
                self.broken_links.push(link);
            }
        }
    }

    fn are_active(&self, ranks: [u32; 2]) -> bool {
        ranks.iter().all(|&rank| self.ranks.get(rank as usize).is_some_and(|record| record.phase == Phase::Active))
    }

    fn blame_link(&mut self, now: Instant, &BrokenLink { rank, peer, ref why, .. }: &BrokenLink) {
        let [here, there] = [rank, peer].map(|rank| &self.ranks[rank as usize].host);
        let (from, to) = (self.name(&[rank]), self.name(&[peer]));
        let judge = if self.policy == Policy::Unsupervised { "coordinator" } else { "launcher" };
        let message = match here == there {
            true => format!("{from} lost its link to {to}, which still runs: {why}"),
            false => format!(
                "the network between {here} and {there} is cut: {from} cannot reach {to}, although both reach the \
                 {judge}: {why}"
            ),
        };
        self.give_pending_verdict(now);
        if self.policy == Policy::Kill {
            return self.end(1, Verdict::new(Cause::Unreachable, message));
        }
        self.note_failure(1, None, &message);
        for (told, lost) in [(rank, peer), (peer, rank)] {
            self.send(vec![told], ToRank::Down(Down::Lost { rank: lost, why: message.clone() }));
        }
        self.forget_waits();
    }
}
