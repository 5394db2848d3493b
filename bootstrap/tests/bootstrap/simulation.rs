//! The coordinator against simulated jobs, in which every frame, report and probe is delayed at random.
//!
//! The oracle is the simulation itself, run to its end: a rank is stuck if it is then still blocked.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use ringmesh_bootstrap::control::{Joining, ToRank};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event};
use ringmesh_bootstrap::{Down, RankState, Report, Traffic, Up, Wait};

use crate::support::seeded;

const SIZE: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Step {
    Send(usize),
    /// Blocks until the receiver acknowledges it.
    SendAndWait(usize),
    Receive(usize),
}

#[derive(Clone, Copy)]
enum Frame {
    Data { wants_answer: bool },
    Answer,
}

#[derive(Default)]
struct Rank {
    script: VecDeque<Step>,
    /// Frames on their way here, by sender.
    arriving: [VecDeque<Frame>; SIZE],
    unmatched: [VecDeque<bool>; SIZE],
    /// A `SendAndWait` has gone out, and whether its answer has come.
    answered: Option<bool>,
    sent: [u64; SIZE],
    received: [u64; SIZE],
    epoch: u64,
    reported: Option<u64>,
    finalized: bool,
    reports: VecDeque<Report>,
    probes: usize,
}

impl Rank {
    fn blocked_on(&self) -> Option<usize> {
        match *self.script.front()? {
            Step::Receive(from) if self.unmatched[from].is_empty() => Some(from),
            Step::SendAndWait(to) if self.answered == Some(false) => Some(to),
            _ => None,
        }
    }

    fn report(&mut self) {
        let state = match self.blocked_on() {
            _ if self.finalized => RankState::Finalized,
            Some(peer) => RankState::Waiting(Wait {
                epoch: self.epoch,
                needs: vec![peer as u32],
                certain: true,
                ..Wait::default()
            }),
            None => RankState::Computing,
        };
        let counts = |peer: usize| Traffic { peer: peer as u32, sent: self.sent[peer], received: self.received[peer] };
        self.reports.push_back(Report { state, traffic: (0..SIZE).map(counts).collect(), collectives: Vec::new() });
    }
}

struct World {
    ranks: [Rank; SIZE],
    coordinator: Coordinator,
    now: Instant,
    verdict: Option<String>,
}

/// The kinds of things that can happen to a rank; see `World::happen`.
const MOVES: usize = 4 + SIZE;

impl World {
    fn new(scripts: [VecDeque<Step>; SIZE]) -> World {
        let (mut coordinator, now) = (Coordinator::new(vec![String::new(); SIZE], false), Instant::now());
        (0..SIZE as u32).for_each(|rank| coordinator.handle(now, rank, Event::Joined(Joining::default())));
        World { ranks: scripts.map(|script| Rank { script, ..Rank::default() }), coordinator, now, verdict: None }
    }

    /// Makes one thing happen to one rank, if it can.
    fn happen(&mut self, me: usize, kind: usize) -> bool {
        let rank = &mut self.ranks[me];
        match kind {
            0 => {
                let Some(report) = rank.reports.pop_front() else { return false };
                self.coordinator.handle(self.now, me as u32, Event::Up(Up::Report(report)));
                self.pass(Duration::from_millis(1));
            }
            _ if rank.finalized => return false,
            1 if rank.probes > 0 => {
                rank.probes -= 1;
                rank.report();
            }
            2 if rank.blocked_on().is_some() && rank.reported != Some(rank.epoch) => {
                rank.reported = Some(rank.epoch);
                rank.report();
            }
            3 if rank.blocked_on().is_none() => self.step(me),
            1..4 => return false,
            _ => {
                let from = kind - 4;
                match rank.arriving[from].pop_front() {
                    Some(Frame::Data { wants_answer }) => rank.unmatched[from].push_back(wants_answer),
                    Some(Frame::Answer) => rank.answered = Some(true),
                    None => return false,
                }
                rank.received[from] += 1;
                rank.epoch += 1;
            }
        }
        true
    }

    fn step(&mut self, me: usize) {
        let rank = &mut self.ranks[me];
        rank.epoch += 1;
        let outgoing = match rank.script.pop_front() {
            Some(Step::Send(to)) => Some((to, Frame::Data { wants_answer: false })),
            Some(Step::SendAndWait(_)) if rank.answered.take().is_some() => None,
            Some(Step::SendAndWait(to)) => {
                rank.script.push_front(Step::SendAndWait(to));
                rank.answered = Some(false);
                Some((to, Frame::Data { wants_answer: true }))
            }
            Some(Step::Receive(from)) => rank.unmatched[from].pop_front().unwrap().then_some((from, Frame::Answer)),
            None => {
                rank.finalized = true;
                return rank.report();
            }
        };
        if let Some((to, frame)) = outgoing {
            rank.sent[to] += 1;
            self.ranks[to].arriving[me].push_back(frame);
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        for action in self.coordinator.actions(self.now) {
            match action {
                Action::Send { ranks, message: ToRank::Down(Down::Probe) } => {
                    ranks.into_iter().for_each(|rank| self.ranks[rank as usize].probes += 1);
                }
                Action::End { verdict, .. } => self.verdict = verdict.map(|verdict| verdict.message),
                Action::Send { .. } | Action::Note(_) => {}
            }
        }
    }

    fn run(&mut self, schedule: &[(usize, usize)]) {
        for &(rank, kind) in schedule {
            self.happen(rank, kind);
        }
        while (0..SIZE * MOVES).filter(|choice| self.happen(choice / MOVES, choice % MOVES)).count() > 0 {}
        self.pass(Duration::from_secs(1));
    }
}

/// Scripts that cannot deadlock, because they follow one order of all messages.
fn healthy() -> impl Strategy<Value = [VecDeque<Step>; SIZE]> {
    vec((0..SIZE, 1..SIZE, any::<bool>()), 1..25).prop_map(|messages| {
        let mut scripts: [VecDeque<Step>; SIZE] = Default::default();
        for (from, distance, waits) in messages {
            let to = (from + distance) % SIZE;
            scripts[from].push_back(if waits { Step::SendAndWait(to) } else { Step::Send(to) });
            scripts[to].push_back(Step::Receive(from));
        }
        scripts
    })
}

/// Control traffic is much likelier than a frame's arrival, so that whole rounds of probes overtake frames in flight.
fn schedule() -> impl Strategy<Value = Vec<(usize, usize)>> {
    any::<()>().prop_perturb(|(), mut random| {
        let mut below = |limit: usize| random.next_u32() as usize % limit;
        (0..1500).map(|_| (below(SIZE), if below(3) == 0 { below(MOVES) } else { below(4) })).collect()
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_healthy_job_is_never_failed(scripts in healthy(), schedule in schedule()) {
        let mut world = World::new(scripts);
        world.run(&schedule);
        prop_assert_eq!(world.verdict, None);
        prop_assert!(world.ranks.iter().all(|rank| rank.finalized));
    }

    #[test]
    fn a_damaged_job_is_failed_exactly_if_it_is_stuck(
        mut scripts in healthy(),
        (victim, place, swap) in (0..SIZE, 0..10usize, any::<bool>()),
        schedule in schedule(),
    ) {
        let script = &mut scripts[victim];
        if swap && place + 1 < script.len() {
            script.swap(place, place + 1);
        } else {
            script.remove(place);
        }
        let mut world = World::new(scripts);
        world.run(&schedule);
        prop_assert_eq!(world.verdict.is_some(), world.ranks.iter().any(|rank| !rank.finalized), "{:?}", world.verdict);
    }
}
