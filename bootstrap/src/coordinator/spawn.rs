//! The start of a spawned world. Until all its ranks have joined, their failure is an error for the caller alone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::waits::LONG_WAIT;
use super::{Action, Coordinator, Event, Exit, Phase, RankRecord, words};
use crate::Timer;
use crate::control::{Card, Down, ToRank, Up};
use crate::directory::Layout;
use crate::settings::{JOIN_TIMEOUT, LONGEST};

/// How the start of a spawned world ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Spawned {
    /// The numbers of its ranks.
    pub ranks: Range<u32>,
    /// Their cards, or why they cannot start. Then the owner must kill those that run.
    pub outcome: Result<Vec<Card>, String>,
}

#[derive(Debug)]
struct Starting {
    ranks: Range<u32>,
    cards: BTreeMap<u32, Card>,
    limit: Timer,
    note_at: Option<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct Spawns {
    starting: Vec<Starting>,
    ended: Vec<Spawned>,
}

impl Spawns {
    pub fn deadline(&self) -> Option<Instant> {
        self.starting.iter().flat_map(|world| world.note_at.into_iter().chain([world.limit.deadline()])).min()
    }

    fn remove(&mut self, rank: u32) -> Option<Starting> {
        self.starting.extract_if(.., |world| world.ranks.contains(&rank)).next()
    }
}

impl Coordinator {
    /// Adds a world with a rank on each of `hosts`, and gives their numbers. All must join within `limit`.
    pub fn add_world(&mut self, now: Instant, hosts: Vec<String>, limit: Duration) -> Range<u32> {
        let first = self.ranks.len() as u32;
        self.ranks.extend(hosts.into_iter().map(RankRecord::new));
        self.ranks[first as usize..].iter_mut().for_each(|record| record.is_being_spawned = true);
        let (ranks, limit) = (first..self.ranks.len() as u32, Timer::start(now, limit.min(LONGEST)));
        let world = Starting { ranks: ranks.clone(), cards: BTreeMap::new(), limit, note_at: Some(now + LONG_WAIT) };
        self.spawns.starting.push(world);
        ranks
    }

    /// Gives up the world of `rank`, and says whether it was still starting or has been given up before.
    pub fn cancel_spawn(&mut self, now: Instant, rank: u32, why: String) -> bool {
        if let Some(Starting { ranks, .. }) = self.spawns.remove(rank) {
            ranks.clone().for_each(|rank| self.ranks[rank as usize].enter(Phase::Lost, now));
            self.spawns.ended.push(Spawned { ranks, outcome: Err(why) });
        }
        self.is_being_spawned(rank)
    }

    /// Whether a rank belongs to a spawned world that has not started, and perhaps never will.
    pub fn is_being_spawned(&self, rank: u32) -> bool {
        self.ranks.get(rank as usize).is_some_and(|record| record.is_being_spawned)
    }

    /// The worlds whose start has ended since the last call. Call it after carrying out [`Coordinator::actions`].
    pub fn take_spawned(&mut self) -> Vec<Spawned> {
        std::mem::take(&mut self.spawns.ended)
    }

    /// Whether a rank's process has ended or is out of reach.
    pub fn is_gone(&self, rank: u32) -> bool {
        self.ranks.get(rank as usize).is_some_and(RankRecord::is_gone)
    }

    /// Takes an event of a rank whose world has not started.
    pub(super) fn handle_in_spawn(&mut self, now: Instant, rank: u32, event: Event) {
        let record = &mut self.ranks[rank as usize];
        let what = match event {
            _ if record.is_gone() => return,
            Event::Joined(joining) if record.phase == Phase::Starting => {
                record.enter(Phase::Joining, now);
                (record.pid, record.timeout) = (Some(joining.card.pid), joining.timeout);
                return self.joined_spawn(now, rank, joining.card);
            }
            Event::Stopped(stopped) => return record.stopped = stopped,
            Event::Closed => return record.closed_in_init = true,
            Event::Up(Up::Abort { message, .. }) => format!("aborted during init: {message}"),
            Event::Joined(_) | Event::Up(_) => return,
            Event::Exited(exit) => {
                record.exit = Some(exit);
                self.departures.gone += 1;
                let how = if exit == Exit::Code(0) { "exited".to_owned() } else { words::exit(exit) };
                format!("{how} before it had joined the job (by MPI_Init or another init call)")
            }
            Event::Vanished { why } => {
                record.vanished = true;
                self.departures.gone += 1;
                format!("was lost: {why}")
            }
        };
        self.cancel_spawn(now, rank, format!("the spawned {} {what}", self.name(&[rank])));
    }

    pub(super) fn check_spawns(&mut self, now: Instant) {
        for index in (0..self.spawns.starting.len()).rev() {
            let world = &mut self.spawns.starting[index];
            let (expired, is_slow) = (world.limit.expired(now), world.note_at.take_if(|at| *at <= now).is_some());
            if !expired && !is_slow {
                continue;
            }
            let missing = Vec::from_iter(world.ranks.clone().filter(|rank| !world.cards.contains_key(rank)));
            let (first, waited) = (world.ranks.start, words::seconds(world.limit.elapsed()));
            let missing = self.name(&missing);
            if expired {
                let why = format!("the spawned {missing} did not join the job within {waited} ({JOIN_TIMEOUT})");
                self.cancel_spawn(now, first, why);
            } else {
                self.act(Action::Note(format!("note: after {waited}, the spawned {missing} had yet to call init")));
            }
        }
    }

    fn joined_spawn(&mut self, now: Instant, rank: u32, card: Card) {
        let Some(mut world) = self.spawns.remove(rank) else { return };
        world.cards.insert(rank, card);
        if world.cards.len() < world.ranks.len() {
            return self.spawns.starting.push(world);
        }
        let (ranks, cards) = (Vec::from_iter(world.ranks.clone()), Vec::from_iter(world.cards.into_values()));
        for &rank in &ranks {
            let record = &mut self.ranks[rank as usize];
            record.is_being_spawned = false;
            match record.closed_in_init {
                true => self.await_exit_status(now, rank),
                false => record.enter(Phase::Active, now),
            }
        }
        let start = ToRank::Start { layout: Layout::of(&cards), cards: cards.clone(), colocated: Vec::new() };
        self.send(ranks.clone(), start);
        // One of the parents may have died since it asked.
        for rank in self.ranks_where(|record| record.phase == Phase::Lost && !record.is_being_spawned) {
            let why = format!("{} was lost before this rank had started", self.name(&[rank]));
            self.send(ranks.clone(), ToRank::Down(Down::Lost { rank, why }));
        }
        self.spawns.ended.push(Spawned { ranks: world.ranks, outcome: Ok(cards) });
    }
}
