//! A rank's script may run several programs in turn. Once all ranks have left one, the job starts anew for the next.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Coordinator, Event, Phase, Policy, RankRecord, startup};
use crate::control::Up;

#[derive(Debug, Default)]
pub(super) struct Restart {
    /// What has happened to the next program of each rank that has begun one.
    early: BTreeMap<u32, Vec<Event>>,
    /// No rank before this one is still in the present program.
    searched: usize,
}

impl Coordinator {
    /// Keeps an event that belongs to a rank's next program, and returns any other.
    pub(super) fn defer_to_next_program(&mut self, rank: u32, event: Event) -> Option<Event> {
        let record = &self.ranks[rank as usize];
        let has_left = !matches!(record.phase, Phase::Starting | Phase::Joining | Phase::Active);
        let may_restart = self.policy != Policy::Unsupervised && self.has_started() && self.startup.includes(rank);
        let is_next = match event {
            Event::Joined(_) => may_restart && has_left && !record.is_gone(),
            Event::Closed | Event::Up(Up::Warning { .. }) => self.restart.early.contains_key(&rank),
            _ => false,
        };
        if !is_next {
            return Some(event);
        }
        self.restart.early.entry(rank).or_default().push(event);
        None
    }

    pub(super) fn check_restart(&mut self, now: Instant) {
        if self.restart.early.is_empty() {
            return;
        }
        let is_in_program =
            |record: &RankRecord| matches!(record.phase, Phase::Joining | Phase::Active | Phase::Leaving);
        let rest = &self.ranks[self.restart.searched..];
        if let Some(position) = rest.iter().position(is_in_program) {
            return self.restart.searched += position;
        }
        let size = self.startup.size();
        for record in &mut self.ranks[..size] {
            let (exit, vanished) = (record.exit, record.vanished);
            *record = RankRecord::new(std::mem::take(&mut record.host));
            (record.exit, record.vanished) = (exit, vanished);
        }
        self.startup = startup::Startup::of(size);
        (self.cards, self.waits, self.broken_links, self.signatures) = Default::default();
        self.departures.likely_cause = None;
        for (rank, events) in std::mem::take(&mut self.restart).early {
            events.into_iter().for_each(|event| self.handle(now, rank, event));
        }
        self.check_startup(now);
    }
}
