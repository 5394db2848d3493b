//! All the ranks of one host: starting them, letting them in, and ending them.

use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ringmesh_bootstrap::check_version;
use ringmesh_bootstrap::control::{FromRank, ToRank, Welcome, encode};

use super::channel::Channel;
use super::rank::Rank;
use super::spawn::{Spawner, Store};
use super::stdin::StdinPipe;
use crate::Result;
use crate::error::Context;
use crate::link::{Assignment, FromAgent, Link, Stream, Wanted};
use crate::system::{Change, Watch, accept_own_user, listen_abstract, next_child_change};

/// How long starting ranks may keep the agent from its other duties.
const SPAWNING_TURN: Duration = Duration::from_millis(50);
/// How long a rank's children, such as a `tee`, get to finish their output after the last rank has ended.
const LINGER: Duration = Duration::from_millis(250);

/// What can need the attention of `LocalRanks`.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Listener,
    /// Any connection that has not said which rank it is.
    Unidentified,
    Control(usize),
    Output(usize, Stream),
    Input,
}

pub(super) struct LocalRanks {
    spawner: Spawner,
    listener: Option<UnixListener>,
    unidentified: Vec<Channel>,
    /// Those started so far, in rising order.
    ranks: Vec<Rank>,
    pub stdin: StdinPipe,
    /// When the ranks, having been asked to end, are killed.
    kill_at: Option<Instant>,
    stopping: bool,
    linger_until: Option<Instant>,
}

impl LocalRanks {
    pub(super) fn new(assignment: Assignment, store: Store) -> Result<LocalRanks> {
        let listening = listen_abstract("ringmesh-agent.");
        let (listener, name) = listening.context(format_args!("cannot listen for ranks on {}", assignment.host))?;
        Ok(LocalRanks {
            spawner: Spawner::new(assignment, name, store),
            listener: Some(listener),
            unidentified: Vec::new(),
            ranks: Vec::new(),
            stdin: StdinPipe::default(),
            kill_at: None,
            stopping: false,
            linger_until: None,
        })
    }

    pub(super) fn host(&self) -> &str {
        &self.spawner.assignment.host
    }

    pub(super) fn watch<'a, Event: Copy + From<Source>>(&'a self, watch: &mut Watch<'a, Event>, wanted: &Wanted) {
        self.listener.iter().for_each(|listener| watch.readable(listener, Source::Listener.into()));
        self.unidentified.iter().for_each(|channel| channel.watch(watch, Source::Unidentified.into()));
        self.stdin.watch(watch, Source::Input.into());
        for (position, rank) in self.ranks.iter().enumerate() {
            rank.channel.iter().for_each(|channel| channel.watch(watch, Source::Control(position).into()));
            for stream in Stream::BOTH.into_iter().filter(|_| wanted.includes(rank.number)) {
                let event = Source::Output(position, stream).into();
                rank.captures[stream as usize].iter().for_each(|capture| capture.watch(watch, event));
            }
        }
        watch.until(self.has_unstarted().then(Instant::now));
        watch.until(self.kill_at);
        watch.until(self.linger_until);
    }

    pub(super) fn serve(&mut self, source: Source, link: &mut Link) -> Result<()> {
        match source {
            Source::Listener => return self.accept(),
            Source::Unidentified => self.identify_connections(),
            Source::Control(position) => self.ranks[position].relay_control(link),
            Source::Output(position, stream) => self.ranks[position].relay_lines(stream, link),
            Source::Input => {}
        }
        Ok(())
    }

    /// Does what time alone has made due. Lines are overdue only if the pipes were watched in this turn.
    pub(super) fn advance(&mut self, now: Instant, watched: &Wanted, link: &mut Link) -> Result<()> {
        for rank in self.ranks.iter_mut().filter(|rank| watched.includes(rank.number)) {
            rank.relay_overdue(now, link);
        }
        if self.kill_at.take_if(|kill_at| *kill_at <= now).is_some() {
            self.signal(Signal::SIGKILL);
        }
        while self.has_unstarted() && now.elapsed() < SPAWNING_TURN {
            self.start_next(link)?;
        }
        if let taken @ 1.. = self.stdin.flush() {
            link.send(&FromAgent::InputTaken(taken), &[]);
        }
        Ok(())
    }

    /// Whether nothing is left to wait for.
    pub(super) fn is_done(&mut self, now: Instant) -> bool {
        if self.has_unstarted() || self.ranks.iter().any(|rank| rank.pid.is_some()) {
            return false;
        }
        let killed = self.stopping && self.kill_at.is_none();
        killed || !self.ranks.iter().any(Rank::has_open_output) || *self.linger_until.get_or_insert(now + LINGER) <= now
    }

    /// Kills whatever is left, and passes on the last of its output.
    pub(super) fn shut_down(mut self, link: &mut Link) {
        self.signal(Signal::SIGKILL);
        super::orphans::sweep();
        self.ranks.iter_mut().for_each(|rank| rank.relay_all_output(link));
    }

    pub(super) fn signal(&self, signal: Signal) {
        self.ranks.iter().for_each(|rank| rank.signal(signal));
    }

    pub(super) fn stop(&mut self, signal: Signal, grace: Duration) {
        self.signal(signal);
        self.signal(Signal::SIGCONT);
        self.kill_at = self.kill_at.into_iter().chain([Instant::now() + grace]).min();
        self.stopping = true;
    }

    pub(super) fn send(&mut self, ranks: &[u32], encoded: Vec<u8>) {
        let encoded = Rc::new(encoded);
        for &rank in ranks {
            if let Some(channel) = self.position(rank).and_then(|position| self.ranks[position].channel.as_mut()) {
                channel.send(encoded.clone());
            }
        }
    }

    pub(super) fn inspect(&mut self, link: &mut Link) {
        self.ranks.iter_mut().for_each(|rank| rank.inspect(link));
    }

    /// Orphans that we inherited are reaped here too.
    pub(super) fn reap(&mut self, link: &mut Link) {
        while let Some((pid, change)) = next_child_change() {
            match (self.ranks.iter_mut().find(|rank| rank.pid == Some(pid)), change) {
                (Some(rank), Change::Ended(exit)) => rank.on_exit(exit, link),
                (Some(rank), Change::Stopped(stopped)) => rank.set_stopped(stopped, link),
                (None, _) => {}
            }
        }
    }

    fn has_unstarted(&self) -> bool {
        !self.stopping && self.ranks.len() < self.spawner.assignment.ranks.len()
    }

    fn start_next(&mut self, link: &mut Link) -> Result<()> {
        let position = self.ranks.len();
        let (rank, _) = self.spawner.assignment.ranks[position];
        let input = match (rank, self.spawner.assignment.relays_input) {
            (0, true) => self.stdin.connect().context("cannot make a pipe")?.into(),
            (0, false) => Stdio::inherit(),
            _ => Stdio::null(),
        };
        let (pid, captures) = self.spawner.spawn(position, input)?;
        link.send(&FromAgent::Started { rank, pid: pid.as_raw() as u32 }, &[]);
        self.ranks.push(Rank::new(rank, pid, captures));
        Ok(())
    }

    fn position(&self, rank: u32) -> Option<usize> {
        self.ranks.binary_search_by_key(&rank, |rank| rank.number).ok()
    }

    fn accept(&mut self) -> Result<()> {
        let Some(listener) = self.listener.take() else { return Ok(()) };
        let host = &self.spawner.assignment.host;
        // After an error the listener would stay readable for ever, so it is put back only after success.
        while let Some(stream) = accept_own_user(&listener).context(format_args!("cannot accept a rank on {host}"))? {
            self.unidentified.push(Channel::new(stream));
        }
        self.listener = Some(listener);
        self.identify_connections();
        // Connections that never speak cannot use up our descriptors.
        let surplus = self.unidentified.len().saturating_sub(self.spawner.assignment.ranks.len() + 16);
        self.unidentified.drain(..surplus);
        Ok(())
    }

    fn identify_connections(&mut self) {
        for mut channel in std::mem::take(&mut self.unidentified) {
            match channel.exchange().first() {
                Some(FromRank::Hello { version, rank }) => match self.claim(version, *rank) {
                    Ok(position) => {
                        let Assignment { welcome, ranks, .. } = &self.spawner.assignment;
                        let welcome = Welcome { program_index: ranks[position].1 as u32, ..welcome.clone() };
                        channel.send(encode(&ToRank::Welcome(welcome)).into());
                        self.ranks[position].channel = Some(channel);
                    }
                    Err(message) => channel.send(encode(&ToRank::Refused { message }).into()),
                },
                None if channel.is_open() => self.unidentified.push(channel),
                _ => {}
            }
        }
    }

    fn claim(&mut self, version: &str, rank: u32) -> std::result::Result<usize, String> {
        check_version(version).map_err(|error| error.to_string())?;
        let position = self.position(rank).ok_or_else(|| format!("rank {rank} does not run on {}", self.host()))?;
        if std::mem::replace(&mut self.ranks[position].claimed, true) {
            return Err(format!(
                "rank {rank} has already joined its job: of all that one rank runs, only one program may call init, once"
            ));
        }
        Ok(position)
    }
}
