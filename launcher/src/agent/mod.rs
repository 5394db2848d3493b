//! The agent: one process on each host that starts that host's ranks, relays for them and outlives them.
//!
//! In a large job it also starts other agents, and relays for those. It decides nothing about the job. Without its
//! launcher it kills all that it started.

mod capture;
mod channel;
mod keeper;
mod local_ranks;
mod local_world;
mod mpi_library;
mod orphans;
mod outside_signals;
mod pmi;
mod rank;
mod spawn;
mod stacks;
mod stdin;
mod survey;
mod uplink;
mod variables;

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, *};

use keeper::Keeper;
use local_ranks::LocalRanks;
pub(crate) use mpi_library::libraries_for;
use outside_signals::{OutsideSignals, Recipient};
pub(crate) use spawn::locate;
pub(crate) use survey::Survey;
use uplink::Uplink;

use crate::error::Context;
use crate::link::{
    EVERY_NODE, Frame, FromAgent, GREETING, Heartbeat, IDENTITY, Link, NEIGHBOUR, Setup, ToAgent, ToNeighbour, Wanted,
    World,
};
use crate::system::{ENDING_SIGNALS, FORWARDED_SIGNALS, OpenFiles, Signals, Watch, next_child_change};
use crate::tree::{self, Access, Arrival, Children};
use crate::{Error, RankSet, Result};

/// With this much not yet taken by the parent, the ranks' output stays in their pipes, and the children's in their links.
const MOST_UNSENT: usize = 256 << 10;

/// `ringmesh agent ROLE`, which only the launcher and other agents run.
pub(crate) fn main(role: &OsStr) -> Result<()> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let input = match role.to_str() {
        Some("identify") => return crate::cli::print(IDENTITY),
        Some("local") => stdout.as_fd(),
        Some("remote") => stdin.as_fd(),
        Some("sent") => {
            let _ = std::env::current_exe().and_then(std::fs::remove_file);
            stdin.as_fd()
        }
        _ => return Err(Error::usage("an agent is started by `ringmesh run`")),
    };
    let link = input.try_clone_to_owned().and_then(|input| Link::new(input, stdout.as_fd().try_clone_to_owned()?));
    serve(link.context("the agent cannot use its link")?)
}

fn serve(mut link: Link) -> Result<()> {
    let signals = Signals::take(&[&ENDING_SIGNALS[..], &FORWARDED_SIGNALS, &[SIGTSTP, SIGCONT]].concat())?;
    let keeper = Keeper::split_off(&signals)?;
    link.send_bytes(Rc::new(format!("\n{GREETING}\n").into_bytes()));
    let Some(Setup { target, descendants, settings }) = await_setup(&mut link)? else { return Ok(()) };
    let mut uplink = Uplink { link, node: target.node };
    let is_remote = target.access != Access::Local;
    let mut heartbeat = is_remote.then(|| Heartbeat::new(settings.host_timeout, Instant::now()));
    if let (Some(heartbeat), Some([parent, own])) = (&mut heartbeat, crate::link::ssh_addresses()) {
        heartbeat.set_address(parent);
        uplink.tell_parent(ToNeighbour::Address(own));
    }
    if is_remote {
        uplink.report(FromAgent::Ready(settings.survey.take()));
        uplink.link.flush();
    }
    let open_files = OpenFiles::raise();
    let mut agent = Agent {
        uplink,
        signals,
        keeper,
        outside_signals: OutsideSignals::default(),
        heartbeat,
        grace: settings.grace,
        local: LocalRanks::new(&target, open_files).context("the agent cannot watch its ranks")?,
        children: Children::new(settings, open_files),
        next_world: None,
        wanted: Wanted::All,
        stage: Stage::Running,
        is_signalled: false,
        has_suspended_ranks: false,
        has_parent: true,
        has_keeper: true,
    };
    agent.children.start(descendants);
    let outcome = agent.run();
    agent.finish_host();
    agent.children.abandon_all();
    outcome
}

/// Nothing if the parent hangs up first.
fn await_setup(link: &mut Link) -> Result<Option<Setup>> {
    loop {
        link.flush();
        if let Some(frame) = link.next() {
            return match frame.message().context("the agent got a malformed order")? {
                ToNeighbour::Setup(setup) => Ok(Some(*setup)),
                _ => Err(Error::new("the agent got an order out of turn")),
            };
        }
        let mut watch = Watch::new();
        link.watch_input(&mut watch, ());
        link.watch_output(&mut watch, ());
        watch.wait()?;
        if !link.fill() {
            return Ok(None);
        }
    }
}

#[derive(Clone, Copy)]
enum Event {
    Signals,
    Keeper,
    Parent,
    Writable,
    Child(tree::Source),
    Ranks(local_ranks::Source),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Running,
    /// Nothing of the job is left on this host.
    HostFinished,
    /// Nor on the descendants, and the parent has been told.
    TreeFinished,
}

struct Agent {
    uplink: Uplink,
    signals: Signals,
    keeper: Keeper,
    outside_signals: OutsideSignals,
    heartbeat: Option<Heartbeat>,
    grace: Duration,
    local: LocalRanks,
    children: Children,
    /// Between `ToAgent::World` and `ToAgent::Start`.
    next_world: Option<Box<World>>,
    wanted: Wanted,
    stage: Stage,
    /// Someone else has told us to end. The ranks then get the whole grace, whatever happens to the launcher.
    is_signalled: bool,
    has_suspended_ranks: bool,
    has_parent: bool,
    has_keeper: bool,
}

impl Agent {
    fn run(&mut self) -> Result<()> {
        self.take_orders(Instant::now())?;
        loop {
            self.uplink.link.flush();
            self.children.flush();
            let awaits_ranks = self.is_signalled && self.stage == Stage::Running;
            let is_done = self.stage == Stage::TreeFinished && self.uplink.link.backlog() == 0;
            if is_done || !self.has_keeper || !self.has_parent && !awaits_ranks {
                return Ok(());
            }
            let has_room = self.uplink.link.backlog() < MOST_UNSENT;
            let wanted = if has_room { self.wanted.clone() } else { Wanted::Only(Vec::new()) };
            let events = self.wait(has_room, &wanted)?;

            let now = Instant::now();
            if !has_room {
                self.children.reset_timeouts();
            }
            for event in events {
                self.handle(event, now).unwrap_or_else(|error| self.fail(error));
            }
            self.advance(now, &wanted).unwrap_or_else(|error| self.fail(error));
        }
    }

    /// Signals come first, so that the launcher hears of one before it hears of the ranks that it killed.
    fn wait(&self, has_room: bool, wanted: &Wanted) -> Result<Vec<Event>> {
        let mut watch = Watch::new();
        watch.readable(&self.keeper, Event::Keeper);
        watch.readable(&self.signals, Event::Signals);
        if self.has_parent {
            self.uplink.link.watch_input(&mut watch, Event::Parent);
            self.uplink.link.watch_output(&mut watch, Event::Writable);
            watch.until(self.heartbeat.as_ref().and_then(Heartbeat::deadline));
        }
        self.children.watch(&mut watch, has_room, Event::Child);
        if self.stage == Stage::Running {
            self.local.watch(&mut watch, wanted, Event::Ranks);
        }
        watch.until(self.outside_signals.deadline());
        watch.wait()
    }

    fn handle(&mut self, event: Event, now: Instant) -> Result<()> {
        match event {
            Event::Parent => {
                self.has_parent = self.uplink.link.fill();
                self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
                self.take_orders(now)?;
            }
            Event::Signals => {
                while let Some(received) = self.signals.next() {
                    match received.signal {
                        SIGCHLD => self.reap(),
                        signal => self.on_outside_signal(signal, Recipient::Agent, now),
                    }
                }
            }
            Event::Keeper => match self.keeper.signals() {
                Some(signals) => signals.into_iter().for_each(|it| self.on_outside_signal(it, Recipient::Keeper, now)),
                None => {
                    self.has_keeper = false;
                    return Err(Error::new(format!("lost host {}: its agent was killed", self.local.host())));
                }
            },
            Event::Child(source) => self.children.serve(source, now),
            Event::Ranks(source) => self.local.serve(source, &mut self.uplink)?,
            Event::Writable => {}
        }
        Ok(())
    }

    fn take_orders(&mut self, now: Instant) -> Result<()> {
        while let Some(frame) = self.uplink.link.next() {
            self.children.send(&frame);
            if [EVERY_NODE, self.uplink.node].contains(&frame.node()) {
                self.execute(&frame, now).unwrap_or_else(|error| self.fail(error));
            } else if frame.node() == NEIGHBOUR {
                self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
            }
        }
        Ok(())
    }

    fn execute(&mut self, frame: &Frame, now: Instant) -> Result<()> {
        let known = |number: i32| Signal::try_from(number).context("the agent got an unknown signal");
        match frame.message().context("the agent got a malformed order")? {
            ToAgent::Suspended => self.heartbeat.iter_mut().for_each(Heartbeat::pause_timeout),
            ToAgent::Stop { signal, grace } => {
                self.children.abandon_connecting();
                if !self.is_signalled {
                    self.local.ask_to_end(known(signal)?, false);
                }
                if !self.is_signalled || grace.is_zero() {
                    self.local.kill_at(now + grace);
                }
            }
            ToAgent::Finish => {
                self.children.abandon_connecting();
                self.local.close();
            }
            ToAgent::Inspect => {
                self.local.inspect(&mut self.uplink);
                self.uplink.report(FromAgent::Inspected);
            }
            ToAgent::TakeStacks if self.stage > Stage::Running => self.uplink.report(FromAgent::Inspected),
            _ if self.stage > Stage::Running => {}
            ToAgent::TakeStacks => self.local.take_stacks(),
            ToAgent::Store { name } => self.local.store(name.as_ref(), frame.payload())?,
            ToAgent::World(world) => self.next_world = Some(world),
            ToAgent::Start(assignment) => {
                let world = self.next_world.take().ok_or_else(|| Error::new("the agent got an order out of turn"))?;
                self.local.add_world(*world, assignment, &mut self.uplink);
            }
            ToAgent::Output(wanted) => self.wanted = wanted,
            ToAgent::Input => self.local.push_input(frame.payload()),
            ToAgent::Control { ranks } => self.local.send(&ranks, frame.payload()),
            ToAgent::PmiBarrierDone { first, pairs } => self.local.end_pmi_barrier(first, pairs),
            ToAgent::Signal { signal, .. } if self.outside_signals.covers(known(signal)?) => {}
            ToAgent::Signal { ranks, signal } => self.local.signal(&ranks, known(signal)?),
        }
        Ok(())
    }

    /// Orphans that we inherited are reaped here too.
    fn reap(&mut self) {
        while let Some((pid, status)) = next_child_change() {
            self.local.on_child_change(pid, status, &mut self.uplink);
            if crate::system::exit_of(status).is_some() {
                self.children.on_exit(pid, status);
            }
        }
    }

    fn on_outside_signal(&mut self, signal: Signal, recipient: Recipient, now: Instant) {
        self.outside_signals.note(signal, recipient, now);
        if ENDING_SIGNALS.contains(&signal) && !std::mem::replace(&mut self.is_signalled, true) {
            self.uplink.report(FromAgent::Signalled(signal as i32));
            self.local.kill_at(now + self.grace);
        }
    }

    fn pass_on_outside_signals(&mut self, now: Instant) {
        for (signal, ranks_have_it) in self.outside_signals.take_due(now) {
            match signal {
                _ if ENDING_SIGNALS.contains(&signal) => self.local.ask_to_end(signal, ranks_have_it),
                _ if ranks_have_it => {}
                SIGCONT if !std::mem::take(&mut self.has_suspended_ranks) => {}
                SIGTSTP => {
                    self.has_suspended_ranks = true;
                    self.local.signal(&RankSet::all(), SIGSTOP);
                }
                _ => self.local.signal(&RankSet::all(), signal),
            }
        }
    }

    fn advance(&mut self, now: Instant, watched: &Wanted) -> Result<()> {
        self.pass_on_outside_signals(now);
        for arrival in self.children.advance(now) {
            match arrival {
                Arrival::Frame(frame) => self.uplink.link.send(&frame),
                Arrival::Lost(branch) => self.uplink.report(FromAgent::BranchLost(branch)),
            }
        }
        if self.stage == Stage::Running {
            self.local.advance(now, watched, &mut self.uplink);
            if self.local.is_done(now) {
                self.finish_host();
            }
        }
        if self.stage == Stage::HostFinished && self.children.is_closed() {
            self.uplink.tell_parent(ToNeighbour::Goodbye);
            self.stage = Stage::TreeFinished;
        }
        self.check_heartbeat(now)
    }

    fn check_heartbeat(&mut self, now: Instant) -> Result<()> {
        let Some(heartbeat) = self.heartbeat.as_mut().filter(|_| self.has_parent) else { return Ok(()) };
        if heartbeat.is_due(now) && self.stage < Stage::TreeFinished {
            self.uplink.tell_parent(ToNeighbour::Heartbeat);
        }
        let Some(silence) = heartbeat.silence(now) else { return Ok(()) };
        self.has_parent = false;
        Err(Error::new(format!("{} ended its ranks, because the launcher was {silence}", self.local.host())))
    }

    fn fail(&mut self, error: Error) {
        self.uplink.report(FromAgent::Failed(error));
        self.local.kill_at(Instant::now());
    }

    fn finish_host(&mut self) {
        if self.stage == Stage::Running {
            self.stage = Stage::HostFinished;
            self.local.shut_down(|pid| self.children.owns(pid), &mut self.uplink);
            self.uplink.report(FromAgent::Finished);
        }
        self.uplink.link.flush();
    }
}
