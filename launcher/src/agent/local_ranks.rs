//! All the ranks of one host: starting them, relaying for them, and ending them.
//!
//! No step of the agent's loop goes through all ranks, so a host's cost grows in proportion to them.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use ringmesh_bootstrap::check_version;
use ringmesh_bootstrap::control::{FromRank, ToRank, encode};
use ringmesh_bootstrap::coordinator::{Event, Exit};

use super::channel::Channel;
use super::local_world::LocalWorld;
use super::rank::Rank;
use super::spawn::Spawner;
use super::stacks::Stacks;
use super::uplink::Uplink;
use crate::error::Context;
use crate::link::{Assignment, FromAgent, RankNews, Stream, Wanted, World};
use crate::system::{OpenFiles, Poller, Watch, exit_of};
use crate::tree::Target;
use crate::{Error, RankSet, Result};

/// How long starting ranks may keep the agent from its other duties.
const SPAWNING_TURN: Duration = Duration::from_millis(50);
/// How long a rank's children, such as a `tee`, get to finish their output after the last rank has ended.
const LINGER: Duration = Duration::from_millis(250);

/// What can need the attention of `LocalRanks`. Numbers are positions in its lists.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// A world's listener, or a connection to it that has not said which rank it is.
    Connections(usize),
    AnyRequest,
    AnyOutput,
    Output(usize, Stream),
    Writable,
}

pub(super) struct LocalRanks {
    spawner: Spawner,
    worlds: Vec<LocalWorld>,
    /// Those started so far, in rising order.
    ranks: Vec<Rank>,
    /// The position of each that has not been reaped.
    running: HashMap<Pid, usize>,
    /// Control channels and PMI connections. A token is twice a rank's position, plus one for PMI.
    requests: Poller,
    /// The same for output, plus one for standard error.
    outputs: Poller,
    /// The ranks that have an unfinished line, or bytes that wait for them.
    pending: BTreeSet<usize>,
    /// The ranks whose input comes over the link.
    readers: Vec<usize>,
    stacks: Stacks,
    /// No more ranks will start.
    is_closed: bool,
    asked_to_end: Option<Signal>,
    kill_at: Option<Instant>,
    is_killed: bool,
    linger_until: Option<Instant>,
}

impl LocalRanks {
    pub(super) fn new(target: &Target, open_files: Option<OpenFiles>) -> std::io::Result<LocalRanks> {
        Ok(LocalRanks {
            spawner: Spawner::new(target, open_files)?,
            worlds: Vec::new(),
            ranks: Vec::new(),
            running: HashMap::new(),
            requests: Poller::new()?,
            outputs: Poller::new()?,
            pending: BTreeSet::new(),
            readers: Vec::new(),
            stacks: Stacks::default(),
            is_closed: false,
            asked_to_end: None,
            kill_at: None,
            is_killed: false,
            linger_until: None,
        })
    }

    pub(super) fn host(&self) -> &str {
        &self.spawner.host
    }

    pub(super) fn store(&mut self, name: &Path, bytes: &[u8]) -> Result<()> {
        self.spawner.store(name, bytes)
    }

    /// Its ranks start in the next turns. Their numbers are higher than all before.
    pub(super) fn add_world(&mut self, world: World, assignment: Assignment, uplink: &mut Uplink) {
        let numbers = Vec::from_iter(assignment.ranks.iter().map(|&(rank, _)| world.welcome.world.first + rank));
        match LocalWorld::new(world, assignment, self.host(), uplink) {
            Ok(world) => self.worlds.push(world),
            Err(error) => report_not_started(&numbers, error, uplink),
        }
    }

    pub(super) fn watch<'a, E>(&'a self, watch: &mut Watch<'a, E>, wanted: &Wanted, event: impl Fn(Source) -> E) {
        for (index, world) in self.worlds.iter().enumerate() {
            world.watch(watch, || event(Source::Connections(index)));
        }
        watch.readable(&self.requests, event(Source::AnyRequest));
        match wanted {
            Wanted::All => watch.readable(&self.outputs, event(Source::AnyOutput)),
            Wanted::Only(ranks) => {
                for position in ranks.iter().filter_map(|&rank| self.position(rank)) {
                    self.ranks[position].watch_output(watch, |stream| event(Source::Output(position, stream)));
                }
            }
        }
        for rank in self.pending.iter().map(|&position| &self.ranks[position]) {
            rank.watch_unsent(watch, || event(Source::Writable));
            watch.until(rank.line_due().filter(|_| wanted.includes(rank.number)));
        }
        watch.until(self.next_to_start().map(|_| Instant::now()));
        watch.until(self.stacks.deadline());
        watch.until(self.kill_at);
        watch.until(self.linger_until);
    }

    pub(super) fn serve(&mut self, source: Source, uplink: &mut Uplink) -> Result<()> {
        match source {
            Source::Connections(world) => return self.admit(world, uplink),
            Source::AnyRequest => {
                for token in self.requests.readable::<256>() {
                    let position = token as usize / 2;
                    match token % 2 {
                        0 => self.ranks[position].relay_control(uplink),
                        _ => self.serve_pmi(position, uplink),
                    }
                    self.pending.insert(position);
                }
            }
            // A few at a time, so that the link's backlog is looked at in between.
            Source::AnyOutput => {
                for token in self.outputs.readable::<16>() {
                    self.serve(Source::Output(token as usize / 2, Stream::BOTH[token as usize % 2]), uplink)?;
                }
            }
            Source::Output(position, stream) => {
                self.ranks[position].relay_lines(stream, uplink);
                self.pending.insert(position);
            }
            Source::Writable => {}
        }
        Ok(())
    }

    /// Does what time alone has made due. Lines are overdue only if the pipes were watched in this turn.
    pub(super) fn advance(&mut self, now: Instant, watched: &Wanted, uplink: &mut Uplink) {
        self.pending.retain(|&position| {
            let rank = &mut self.ranks[position];
            if watched.includes(rank.number) {
                rank.relay_overdue(now, uplink);
            }
            rank.flush(uplink) || rank.line_due().is_some()
        });
        self.stacks.advance(now, &self.ranks, uplink);
        if self.kill_at.take_if(|kill_at| *kill_at <= now).is_some() {
            self.signal(&RankSet::all(), Signal::SIGKILL);
            self.is_killed = true;
        }
        while let Some(world) = self.next_to_start().filter(|_| now.elapsed() < SPAWNING_TURN) {
            if let Err(error) = self.start_next(world, uplink) {
                report_not_started(&self.worlds[world].give_up_unstarted(), error, uplink);
            }
        }
    }

    /// Whether nothing is left to wait for.
    pub(super) fn is_done(&mut self, now: Instant) -> bool {
        if !self.is_closed || !self.running.is_empty() {
            return false;
        }
        let is_quiet = !self.ranks.iter().any(Rank::has_open_output);
        self.is_killed || is_quiet || *self.linger_until.get_or_insert(now + LINGER) <= now
    }

    /// Kills every process but those that are `spared`, and passes on the last of the output.
    pub(super) fn shut_down(&mut self, spared: impl Fn(Pid) -> bool, uplink: &mut Uplink) {
        self.signal(&RankSet::all(), Signal::SIGKILL);
        super::orphans::sweep(spared);
        self.ranks.iter_mut().for_each(|rank| rank.relay_all_output(uplink));
        self.running.clear();
        self.ranks.clear();
        self.pending.clear();
        self.spawner.clear_store();
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
    }

    /// Sends a signal that asks the ranks to end, unless they have it.
    pub(super) fn ask_to_end(&mut self, signal: Signal, they_have_it: bool) {
        if self.asked_to_end.replace(signal) != Some(signal) && !they_have_it {
            self.signal(&RankSet::all(), signal);
        }
        self.signal(&RankSet::all(), Signal::SIGCONT);
    }

    /// The earliest time wins.
    pub(super) fn kill_at(&mut self, time: Instant) {
        self.kill_at = self.kill_at.into_iter().chain([time]).min();
        self.close();
    }

    pub(super) fn signal(&self, ranks: &RankSet, signal: Signal) {
        self.positions(ranks).into_iter().for_each(|position| self.ranks[position].signal(signal));
    }

    pub(super) fn send(&mut self, ranks: &RankSet, encoded: &[u8]) {
        let encoded = Rc::new(encoded.to_vec());
        for position in self.positions(ranks) {
            self.ranks[position].channel.iter_mut().for_each(|channel| channel.send(encoded.clone()));
            self.pending.insert(position);
        }
    }

    /// No bytes mean the end of the input.
    pub(super) fn push_input(&mut self, bytes: &[u8]) {
        let bytes = Rc::new(bytes.to_vec());
        for world in &mut self.worlds {
            world.unstarted_inputs.values_mut().for_each(|stdin| stdin.push(bytes.clone()));
        }
        for &position in &self.readers {
            self.ranks[position].stdin.iter_mut().for_each(|stdin| stdin.push(bytes.clone()));
            self.pending.insert(position);
        }
    }

    pub(super) fn end_pmi_barrier(&mut self, first: u32, pairs: Vec<(String, String)>) {
        let Some(world) = self.worlds.iter_mut().find(|world| world.first() == first) else { return };
        world.pmi.extend(pairs);
        for position in world.positions() {
            self.ranks[position].pmi.iter_mut().for_each(|session| session.end_barrier());
            self.pending.insert(position);
        }
    }

    pub(super) fn inspect(&mut self, uplink: &mut Uplink) {
        self.ranks.iter_mut().for_each(|rank| rank.inspect(uplink));
    }

    pub(super) fn take_stacks(&mut self) {
        self.stacks.take(0..self.ranks.len());
    }

    pub(super) fn on_child_change(&mut self, pid: Pid, status: ExitStatus, uplink: &mut Uplink) {
        if exit_of(status).is_some() {
            self.stacks.on_exit(pid, uplink);
        }
        let Some(&position) = self.running.get(&pid) else { return };
        let Some(exit) = exit_of(status) else { return self.ranks[position].set_stopped(!status.continued(), uplink) };
        self.running.remove(&pid);
        self.serve_pmi(position, uplink);
        self.ranks[position].on_exit(exit, uplink);
        self.worlds[self.ranks[position].world].on_exit();
    }

    fn next_to_start(&self) -> Option<usize> {
        self.worlds.iter().position(LocalWorld::has_unstarted).filter(|_| !self.is_closed)
    }

    fn start_next(&mut self, world: usize, uplink: &mut Uplink) -> Result<()> {
        let position = self.ranks.len();
        let token = 2 * position as u64;
        let (pid, rank) = self.spawner.spawn(&mut self.worlds[world], world)?;
        let added = rank.register(&self.requests, &self.outputs, token);
        self.worlds[world].on_started(position);
        uplink.report_rank(rank.number, RankNews::Started { pid: pid.as_raw() as u32 }, &[]);
        self.running.insert(pid, position);
        self.pending.insert(position);
        self.readers.extend(rank.stdin.is_some().then_some(position));
        self.ranks.push(rank);
        added.context(format_args!("cannot watch a rank on {}", self.host()))
    }

    fn position(&self, rank: u32) -> Option<usize> {
        self.ranks.binary_search_by_key(&rank, |rank| rank.number).ok()
    }

    fn positions(&self, ranks: &RankSet) -> Vec<usize> {
        let within = |&(first, last): &(u32, u32)| {
            self.ranks.partition_point(|it| it.number < first)..self.ranks.partition_point(|it| it.number <= last)
        };
        ranks.runs().iter().flat_map(within).collect()
    }

    fn serve_pmi(&mut self, position: usize, uplink: &mut Uplink) {
        let world = &mut self.worlds[self.ranks[position].world];
        if self.ranks[position].serve_pmi(&mut world.pmi, uplink) {
            for position in world.positions() {
                self.ranks[position].pmi.iter_mut().for_each(|session| session.retry(&world.pmi));
                self.pending.insert(position);
            }
        }
    }

    /// Answers the connections that have said which rank they are.
    fn admit(&mut self, world: usize, uplink: &mut Uplink) -> Result<()> {
        let doing = format!("cannot accept a rank on {}", self.host());
        for (mut channel, hello) in self.worlds[world].accept().context(&doing)? {
            let FromRank::Hello { version, rank } = hello else { continue };
            match self.claim(world, &version, rank, uplink) {
                Ok(position) => self.welcome(position, channel).context(&doing)?,
                Err(message) => channel.send(encode(&ToRank::Refused { message }).into()),
            }
        }
        Ok(())
    }

    fn claim(&mut self, world: usize, version: &str, rank: u32, uplink: &mut Uplink) -> Result<usize, String> {
        check_version(version).map_err(|error| error.to_string())?;
        let position = self.worlds[world].first().checked_add(rank).and_then(|number| self.position(number));
        let position = position.filter(|&position| self.ranks[position].world == world);
        let position = position.ok_or_else(|| format!("rank {rank} does not run on {}", self.host()))?;
        // The end of the program before this one may be waiting to be read.
        self.ranks[position].relay_control(uplink);
        match self.ranks[position].channel {
            None => Ok(position),
            Some(_) => Err(format!(
                "rank {rank} has already joined its job: of all that one rank runs, only one program at a time may \
                 call init"
            )),
        }
    }

    fn welcome(&mut self, position: usize, mut channel: Channel) -> nix::Result<()> {
        let rank = &mut self.ranks[position];
        channel.send(encode(&ToRank::Welcome(self.worlds[rank.world].welcome(rank.program))).into());
        self.requests.add(&channel, 2 * position as u64)?;
        rank.channel = Some(channel);
        self.pending.insert(position);
        // This program has no use for PMI. Another that the rank runs later would, but descriptors come first.
        if self.spawner.is_short_of_descriptors(self.worlds[rank.world].local_size()) {
            rank.pmi = None;
        }
        Ok(())
    }
}

fn report_not_started(ranks: &[u32], error: Error, uplink: &mut Uplink) {
    let exit = Exit::Code(error.status.into());
    match ranks.first() {
        Some(&first) => uplink.report_rank(first, RankNews::NotStarted(error), &[]),
        None => uplink.report(FromAgent::Failed(error)),
    }
    ranks.iter().for_each(|&rank| uplink.report_rank(rank, RankNews::Event(Event::Exited(exit)), &[]));
}
