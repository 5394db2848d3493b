//! One simulated job: its ranks, the wires between them, its coordinator, and the order in which things happen.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ringmesh_bootstrap::control::{Joining, ToRank};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event, Exit};
use ringmesh_bootstrap::{Card, Contact, Directory, Down, Report, Secret, Settings, Up, Verdict};
use ringmesh_engine::platform::{Control, Environment, Launch, Pacing};
use ringmesh_engine::{Engine, Error, ErrorKind};
use ringmesh_transport::memory::{Route, Switch};
use ringmesh_transport::{AddressBook, PeerId};

use crate::program::{self, Ledger};
use crate::scheduler::{self, Simulated, Thread, now};
use crate::script::Script;

/// A job that takes longer than this, apart from freezes, hangs.
const LONGEST_JOB: Duration = Duration::from_secs(300);

/// The most collectives that a report may tell of.
const LONGEST_REPORT: usize = 320;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    StopRank(u32, Duration),
    /// Nothing moves from the first rank to the second.
    StallLink(u32, u32, Duration),
    StallControl(u32, Duration),
    /// Nothing runs, not even the coordinator, but the clock goes on.
    FreezeJob(Duration),
    CutLink(u32, u32),
    Kill(u32),
}

/// A rank is killed before this step of the simulation. Of what it has just sent, only some peers get their part.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pub step: u64,
    pub rank: u32,
}

pub struct Job {
    pub size: u32,
    /// The ranks from here on are a second world, which the first adds as peers.
    pub first_world: u32,
    /// What each thread of every rank does.
    pub threads: Vec<Script>,
    pub faults: Vec<(Duration, Fault)>,
    pub deaths: Vec<Death>,
    pub keep_going: bool,
    pub timeout: Option<Duration>,
    pub seed: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub status: i32,
    pub verdict: Option<Verdict>,
    pub notes: Vec<String>,
    /// The errors that live ranks met before the end, and that no death explains.
    pub errors: Vec<String>,
    pub duration: Duration,
    /// How often a thread ran, something arrived or the coordinator woke.
    pub steps: u64,
}

/// A rank's control channel.
#[derive(Default)]
struct Mailbox {
    up: Mutex<Vec<Event>>,
    down: Mutex<VecDeque<Down>>,
}

impl Control for Mailbox {
    fn send(&self, message: &Up) -> io::Result<()> {
        if let Up::Report(report) | Up::LongWait(report) = message {
            assert!(report.collectives.len() <= LONGEST_REPORT, "a report of {} calls", report.collectives.len());
        }
        self.up.lock().unwrap().push(Event::Up(message.clone()));
        Ok(())
    }

    fn try_receive(&self) -> io::Result<Option<Down>> {
        Ok(self.down.lock().unwrap().pop_front())
    }

    fn finalize(&self, report: Report) -> Result<(), Verdict> {
        self.up.lock().unwrap().push(Event::Up(Up::Report(report)));
        Ok(())
    }
}

struct Rank {
    engine: Engine,
    mailbox: Arc<Mailbox>,
    is_dead: bool,
    stopped_until: Instant,
    /// When the latest message on its control channel arrives, up and down.
    control_until: [Instant; 2],
}

enum Happening {
    Deliver(Route),
    Up(u32, Event),
    Down(u32, Down),
    Fault(Fault),
}

struct Simulation {
    random: Rng,
    switch: Switch,
    coordinator: Coordinator,
    ranks: Vec<Rank>,
    /// After a failed check they are not unwound, since their operations may still hold buffers.
    threads: ManuallyDrop<Vec<Thread>>,
    agenda: BTreeMap<(Instant, u64), Happening>,
    scheduled: u64,
    stalled_links: BTreeMap<Route, Instant>,
    ledger: Arc<Ledger>,
    outcome: Outcome,
    has_ended: bool,
    deadline: Instant,
}

impl Job {
    pub fn run(&self) -> Outcome {
        scheduler::reset();
        let (mut simulation, began) = (Simulation::start(self), now());
        self.faults.iter().for_each(|&(after, fault)| simulation.schedule(began + after, Happening::Fault(fault)));
        loop {
            let step = simulation.outcome.steps;
            self.deaths.iter().filter(|death| death.step == step).for_each(|death| simulation.cut_short(death.rank));
            simulation.outcome.steps += 1;
            simulation.collect();
            if simulation.has_ended && simulation.threads.is_empty() {
                break;
            }
            assert!(
                simulation.step() && now() < simulation.deadline,
                "the job hangs: {:#?}\n{}",
                simulation.outcome,
                simulation.coordinator.table(now())
            );
        }
        drop(ManuallyDrop::into_inner(simulation.threads));
        Outcome { duration: now() - began, errors: simulation.ledger.take_errors(), ..simulation.outcome }
    }

    fn card(rank: u32) -> Card {
        Card { host: format!("h{}", rank / 2), host_key: (rank / 2).into(), pid: rank, cores: 2, ..Card::default() }
    }
}

impl Simulation {
    fn start(job: &Job) -> Self {
        let (mut random, secret) = (Rng::with_seed(job.seed), Secret::random());
        let switch = Switch::new(1 << random.u32(12..19));
        let mut coordinator =
            Coordinator::new((0..job.size).map(|rank| Job::card(rank).host).collect(), job.keep_going);
        let contacts = Vec::from_iter((0..job.size).map(|rank| Contact {
            job: 1,
            rank,
            card: Job::card(rank),
            secret: secret.clone(),
        }));
        let (ledger, scripts) = (Arc::new(Ledger::default()), Arc::new(job.threads.clone()));
        let start_rank = |number: u32| {
            let world = if number < job.first_world { 0..job.first_world } else { job.first_world..job.size };
            let directory = Directory::from_cards(world.clone().map(Job::card).collect());
            let book = Arc::new(AddressBook::new(
                directory,
                PeerId { job: 1, rank: world.start },
                number - world.start,
                secret.clone(),
            ));
            let (mailbox, launch) = (
                Arc::new(Mailbox::default()),
                Launch { by_launcher: true, keep_going: job.keep_going, ..Launch::default() },
            );
            let (network, platform) = (switch.network(book.clone()), Arc::new(Simulated(number)));
            let environment =
                Environment { book, network, control: Some(mailbox.clone()), platform, pacing: Pacing::Sleep, launch };
            let engine =
                Engine::in_environment(environment, Settings { timeout: job.timeout, ..Settings::default() }).unwrap();
            let joining =
                Joining { card: Job::card(number), size: job.size, timeout: job.timeout, ..Joining::default() };
            coordinator.handle(now(), number, Event::Joined(joining));
            let (own, channel, contacts, scripts, ledger) =
                (engine.clone(), mailbox.clone(), contacts.clone(), scripts.clone(), ledger.clone());
            let late = Duration::from_micros(random.u64(..500));
            drop(scheduler::spawn(number, true, move || {
                scheduler::sleep(late);
                let status = program::main(&own, &contacts, &scripts, &ledger);
                channel.up.lock().unwrap().extend([Event::Closed, Event::Exited(Exit::Code(status))]);
            }));
            Rank { engine, mailbox, is_dead: false, stopped_until: now(), control_until: [now(); 2] }
        };
        let ranks = (0..job.size).map(start_rank).collect();
        let (threads, agenda, stalled_links, outcome) = Default::default();
        let deadline = now() + LONGEST_JOB;
        Self {
            random,
            switch,
            coordinator,
            ranks,
            threads,
            agenda,
            scheduled: 0,
            stalled_links,
            ledger,
            outcome,
            has_ended: false,
            deadline,
        }
    }

    fn schedule(&mut self, at: Instant, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((at, self.scheduled), happening);
    }

    /// Mostly microseconds, and now and then long enough for a wait to be reported.
    fn latency(&mut self) -> Duration {
        let longest = if self.random.u8(..100) == 0 { 900_000 } else { 200 };
        Duration::from_micros(self.random.u64(1..longest))
    }

    fn send_control(&mut self, rank: u32, direction: usize, happening: Happening) {
        let at = (now() + self.latency()).max(self.ranks[rank as usize].control_until[direction]);
        self.ranks[rank as usize].control_until[direction] = at;
        self.schedule(at, happening);
    }

    /// Schedules what the latest step has set off.
    fn collect(&mut self) {
        self.threads.extend(scheduler::take_started());
        for route in self.switch.take_departures() {
            let at = now() + self.latency();
            self.schedule(at, Happening::Deliver(route));
        }
        for rank in 0..self.ranks.len() as u32 {
            let events = std::mem::take(&mut *self.ranks[rank as usize].mailbox.up.lock().unwrap());
            if !self.ranks[rank as usize].is_dead {
                events.into_iter().for_each(|event| self.send_control(rank, 0, Happening::Up(rank, event)));
            }
        }
    }

    fn ready_at(&self, thread: &Thread) -> Option<Instant> {
        let has_news = thread.sleep.is_unparked() || (thread.sleep.on_network && self.switch.has_news(thread.rank));
        let at = if has_news { now() } else { thread.sleep.until?.max(now()) };
        Some(at.max(self.ranks[thread.rank as usize].stopped_until))
    }

    /// Lets the next thing happen. False if nothing ever will.
    fn step(&mut self) -> bool {
        self.random.shuffle(&mut self.threads);
        let threads =
            self.threads.iter().enumerate().filter_map(|(index, thread)| Some((self.ready_at(thread)?, index)));
        let (thread, happening) = (threads.min(), self.agenda.first_key_value().map(|((at, _), _)| *at));
        let Some(next) =
            [thread.map(|thread| thread.0), happening, self.coordinator.deadline()].into_iter().flatten().min()
        else {
            return false;
        };
        scheduler::advance_to(next);
        if happening == Some(next) {
            let (_, happening) = self.agenda.pop_first().unwrap();
            self.happen(happening);
        } else if let Some((_, index)) = thread.filter(|thread| thread.0 == next) {
            let thread = self.threads.swap_remove(index);
            self.threads.extend(thread.resume());
            // Others may act while a thread runs.
            scheduler::advance_to(now() + Duration::from_nanos(self.random.u64(..20_000)));
        } else {
            self.consult_coordinator();
        }
        true
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Deliver(route) => match self.stalled_links.get(&route).copied().filter(|&until| until > now()) {
                Some(until) => self.schedule(until, happening),
                None => {
                    let most = if self.random.u8(..4) == 0 { 1 << self.random.u32(..16) } else { usize::MAX };
                    if self.switch.deliver(route, most) {
                        self.schedule(now() + Duration::from_micros(5), happening);
                    }
                }
            },
            Happening::Up(rank, event) => {
                self.coordinator.handle(now(), rank, event);
                self.consult_coordinator();
            }
            Happening::Down(rank, message) if !self.ranks[rank as usize].is_dead => {
                self.ranks[rank as usize].mailbox.down.lock().unwrap().push_back(message);
                self.switch.signal_control(rank);
            }
            Happening::Fault(fault) if !self.has_ended => self.inflict(fault),
            Happening::Down(..) | Happening::Fault(_) => {}
        }
    }

    fn consult_coordinator(&mut self) {
        for action in self.coordinator.actions(now()) {
            match action {
                Action::Send { ranks, message: ToRank::Down(message) } => {
                    ranks
                        .into_iter()
                        .for_each(|rank| self.send_control(rank, 1, Happening::Down(rank, message.clone())));
                }
                Action::Send { .. } => {}
                Action::Note(note) => self.outcome.notes.push(note),
                Action::End { status, verdict } => {
                    (self.outcome.status, self.outcome.verdict, self.has_ended) = (status, verdict, true);
                    (0..self.ranks.len() as u32).for_each(|rank| self.kill(rank));
                }
            }
        }
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::StopRank(rank, length) => self.ranks[rank as usize].stopped_until = now() + length,
            Fault::StallLink(from, to, length) => _ = self.stalled_links.insert((from, to), now() + length),
            Fault::StallControl(rank, length) => {
                self.ranks[rank as usize]
                    .control_until
                    .iter_mut()
                    .for_each(|until| *until = (*until).max(now() + length));
            }
            Fault::FreezeJob(length) => {
                self.deadline += length;
                scheduler::advance_to(now() + length);
            }
            Fault::CutLink(one, other) => self.switch.cut(one, other),
            Fault::Kill(rank) if !self.ranks[rank as usize].is_dead => {
                self.kill(rank);
                [Event::Closed, Event::Exited(Exit::Signal(9))]
                    .into_iter()
                    .for_each(|event| self.send_control(rank, 0, Happening::Up(rank, event)));
            }
            Fault::Kill(_) => {}
        }
    }

    fn cut_short(&mut self, rank: u32) {
        for peer in (0..self.ranks.len() as u32).filter(|&peer| peer != rank && self.random.bool()) {
            self.switch.cut(rank, peer);
        }
        self.happen(Happening::Fault(Fault::Kill(rank)));
    }

    /// Nothing of the rank's is heard any more. Its calls all fail, so its threads soon end.
    fn kill(&mut self, rank: u32) {
        self.ranks[rank as usize].is_dead = true;
        self.ledger.note_death(rank);
        self.switch.disconnect(rank);
        self.ranks[rank as usize].engine.fail(Error::new(ErrorKind::Aborted, "killed"));
    }
}
