//! One world's ranks on this host: what they have in common, and the socket through which they join.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::net::UnixListener;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use ringmesh_bootstrap::control::{FromRank, Welcome};
use ringmesh_bootstrap::hardware::{Cpu, Topology};

use super::channel::Channel;
use super::pmi::KeyValues;
use super::stdin::StdinPipe;
use super::uplink::Uplink;
use crate::error::Context;
use crate::link::{Assignment, FromAgent, RankNews, World};
use crate::placement::{Bound, describe};
use crate::system::{Watch, accept_own_user, listen_abstract};
use crate::{Error, Result};

pub(super) struct LocalWorld {
    pub spec: World,
    pub assignment: Assignment,
    pub socket_name: String,
    /// The CPUs of each local rank, if it is bound.
    pub cpus: Vec<Option<Vec<Cpu>>>,
    pub pmi: KeyValues,
    /// The input that has come for ranks that have yet to start.
    pub unstarted_inputs: BTreeMap<u32, StdinPipe>,
    /// Until the last rank has ended.
    listener: Option<UnixListener>,
    unidentified: Vec<Channel>,
    /// Where its started ranks stand among the host's.
    positions: Range<usize>,
    /// How many will start, and how many have ended.
    starting: usize,
    ended: usize,
}

impl LocalWorld {
    pub(super) fn new(mut spec: World, assignment: Assignment, host: &str, uplink: &mut Uplink) -> Result<LocalWorld> {
        spec.welcome.cores = ringmesh_bootstrap::usable_cores();
        let cpus = bind(&spec, &assignment, host, uplink)?;
        let listening = listen_abstract("ringmesh-agent.");
        let (listener, socket_name) = listening.context(format_args!("cannot listen for ranks on {host}"))?;
        let ranks = assignment.ranks.iter().map(|&(rank, _)| rank);
        let readers = ranks.filter(|&rank| spec.relays_input && spec.readers.contains(rank));
        Ok(LocalWorld {
            socket_name,
            cpus,
            pmi: KeyValues::new(&spec),
            unstarted_inputs: readers.map(|rank| (rank, StdinPipe::default())).collect(),
            listener: Some(listener),
            unidentified: Vec::new(),
            positions: 0..0,
            starting: assignment.ranks.len(),
            ended: 0,
            spec,
            assignment,
        })
    }

    /// The number that its rank 0 has in the job.
    pub(super) fn first(&self) -> u32 {
        self.spec.welcome.world.first
    }

    pub(super) fn local_size(&self) -> usize {
        self.assignment.ranks.len()
    }

    pub(super) fn positions(&self) -> Range<usize> {
        self.positions.clone()
    }

    pub(super) fn has_unstarted(&self) -> bool {
        self.positions.len() < self.starting
    }

    /// The local rank of the next one to start.
    pub(super) fn next_local_rank(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn on_started(&mut self, position: usize) {
        self.positions = position - self.positions.len()..position + 1;
    }

    /// Returns their numbers in the job.
    pub(super) fn give_up_unstarted(&mut self) -> Vec<u32> {
        self.starting = self.positions.len();
        self.assignment.ranks[self.starting..].iter().map(|&(rank, _)| self.first() + rank).collect()
    }

    pub(super) fn on_exit(&mut self) {
        self.ended += 1;
        if self.ended == self.starting {
            (self.listener, self.unidentified) = (None, Vec::new());
        }
    }

    pub(super) fn welcome(&self, program: usize) -> Welcome {
        Welcome { program_index: program as u32, ..self.spec.welcome.clone() }
    }

    pub(super) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: impl Fn() -> Event) {
        self.listener.iter().for_each(|listener| watch.readable(listener, event()));
        self.unidentified.iter().for_each(|channel| watch.readable(channel, event()));
    }

    /// The connections that have spoken, each with its first message.
    pub(super) fn accept(&mut self) -> io::Result<Vec<(Channel, FromRank)>> {
        // After an error the listener would stay readable for ever, so it is put back only after success.
        if let Some(listener) = self.listener.take() {
            // One at a time, since a rank that is let in may free a descriptor.
            self.unidentified.extend(accept_own_user(&listener)?.map(Channel::new));
            self.listener = Some(listener);
        }
        let mut spoken = Vec::new();
        for mut channel in std::mem::take(&mut self.unidentified) {
            match channel.receive().into_iter().next() {
                Some(message) => spoken.push((channel, message)),
                None if channel.is_open() => self.unidentified.push(channel),
                None => {}
            }
        }
        // Connections that never speak cannot use up our descriptors.
        self.unidentified.drain(..self.unidentified.len().saturating_sub(self.local_size() + 16));
        Ok(spoken)
    }
}

/// An empty set changes nothing. The kernel calls it invalid, unless a sandbox refuses the call first.
fn may_bind() -> bool {
    sched_setaffinity(Pid::from_raw(0), &CpuSet::new()) == Err(Errno::EINVAL)
}

fn bind(world: &World, assignment: &Assignment, host: &str, uplink: &mut Uplink) -> Result<Vec<Option<Vec<Cpu>>>> {
    let topology = LazyCell::new(Topology::usable);
    let assigned =
        world.binding.assign(&topology, assignment.ranks.len(), world.welcome.cores as usize, &assignment.slots);
    let Bound { mut cpus, mut reason, warning } =
        assigned.map_err(|why| Error::usage(format!("cannot bind the ranks of {host}: {why}")))?;
    if cpus.iter().any(Option::is_some) && !may_bind() {
        (cpus, reason) = (vec![None; cpus.len()], "the system forbids sched_setaffinity");
    }
    warning.into_iter().for_each(|warning| uplink.report(FromAgent::Note(format!("warning: on {host}, {warning}"))));
    for (&(rank, _), cpus) in assignment.ranks.iter().zip(&cpus).filter(|_| world.binding.is_reported) {
        let place = cpus
            .as_ref()
            .map_or("is not bound".to_owned(), |cpus| format!("is bound to {}", describe(&topology, cpus)));
        uplink.report_rank(world.welcome.world.first + rank, RankNews::Bound { place, reason: reason.to_owned() }, &[]);
    }
    Ok(cpus)
}
