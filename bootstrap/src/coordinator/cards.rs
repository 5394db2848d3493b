//! Hands out the ranks' cards. In a large job a rank asks for each on first use, and hears only of those peers' ends.

use super::{Coordinator, Phase, Policy};
use crate::control::{Card, Down, ToRank};
use crate::directory::Layout;

/// Up to this many ranks, sending all cards at the start costs less than the round trips that it saves.
const MOST_SENT_AT_START: usize = 64;

/// The cards of a job whose ranks look them up. Empty if all were sent at the start.
#[derive(Debug, Default)]
pub(super) struct Cards {
    cards: Vec<Card>,
    /// For each rank, those that have looked it up or that it has looked up.
    contacts: Vec<Vec<u32>>,
    /// The ranks in the coordinator's own process.
    colocated: Vec<u32>,
}

impl Coordinator {
    /// Starts the job. With `outlives_ranks`, the coordinator is there to answer for as long as any rank may ask.
    pub(super) fn send_layout(&mut self, ranks: Vec<u32>, cards: Vec<Card>, colocated: Vec<u32>, outlives_ranks: bool) {
        let layout = Layout::of(&cards);
        if cards.len() <= MOST_SENT_AT_START || (self.policy == Policy::Unsupervised && !outlives_ranks) {
            return self.send(ranks, ToRank::Start { layout, cards, colocated });
        }
        self.cards = Cards { contacts: vec![Vec::new(); cards.len()], cards, colocated: colocated.clone() };
        self.send(ranks, ToRank::Start { layout, cards: Vec::new(), colocated });
    }

    pub(super) fn look_up(&mut self, asker: u32, rank: u32) {
        let Some(card) = self.cards.cards.get(rank as usize) else { return };
        let answer = if self.ranks[rank as usize].has_left() {
            Down::Finalized { rank }
        } else {
            self.cards.contacts[rank as usize].push(asker);
            self.cards.contacts[asker as usize].push(rank);
            Down::Card { rank, card: card.clone() }
        };
        self.send(vec![asker], ToRank::Down(answer));
    }

    /// Tells those who may have a link to `rank`, so that they do not take its closing for a failure.
    pub(super) fn announce_finalized(&mut self, rank: u32) {
        let contacts = self.cards.contacts.get_mut(rank as usize).filter(|_| !self.cards.colocated.contains(&rank));
        let Some(mut ranks) = contacts.map(std::mem::take) else { return self.tell_active(Down::Finalized { rank }) };
        // Spawned ranks get cards from each other.
        ranks.extend(self.cards.cards.len() as u32..self.ranks.len() as u32);
        ranks.sort_unstable();
        ranks.dedup();
        ranks.retain(|&contact| self.ranks[contact as usize].phase == Phase::Active);
        self.send(ranks, ToRank::Down(Down::Finalized { rank }));
    }
}
