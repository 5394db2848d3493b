//! One rank as its agent sees it. All that happens to it is passed on to the launcher.

use std::fs;
use std::time::Instant;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use ringmesh_bootstrap::control::FromRank;
use ringmesh_bootstrap::coordinator::{Event, Exit};

use super::capture::Capture;
use super::channel::Channel;
use super::pmi::{KeyValues, Session};
use super::stdin::StdinPipe;
use super::uplink::Uplink;
use crate::link::{RankNews, Stream};
use crate::system::{FORWARDED_SIGNALS, Poller, Watch};

pub(super) struct Rank {
    /// In the job.
    pub number: u32,
    /// The positions of its world on this host, and of its program in that.
    pub world: usize,
    pub program: usize,
    /// None once it is reaped, after which the id may be anyone's.
    pub pid: Option<Pid>,
    pub captures: [Option<Capture>; 2],
    pub stdin: Option<StdinPipe>,
    pub channel: Option<Channel>,
    pub pmi: Option<Session>,
    pub stopped: bool,
}

impl Rank {
    /// Adds its descriptors to the pollers, with `token` and the next.
    pub(super) fn register(&self, requests: &Poller, outputs: &Poller, token: u64) -> nix::Result<()> {
        self.pmi.iter().try_for_each(|session| requests.add(session, token + 1))?;
        Stream::BOTH.into_iter().try_for_each(|stream| {
            self.output(stream).into_iter().try_for_each(|source| outputs.add(source, token + stream as u64))
        })
    }

    /// The user's own signals go to the rank's process. Those that stop or end it go to its children too.
    pub(super) fn signal(&self, signal: Signal) {
        let Some(pid) = self.pid else { return };
        if FORWARDED_SIGNALS.contains(&signal) || killpg(pid, signal).is_err() {
            let _ = kill(pid, signal);
        }
    }

    pub(super) fn has_open_output(&self) -> bool {
        Stream::BOTH.into_iter().any(|stream| self.output(stream).is_some())
    }

    pub(super) fn watch_output<'a, E>(&'a self, watch: &mut Watch<'a, E>, event: impl Fn(Stream) -> E) {
        for stream in Stream::BOTH {
            self.output(stream).into_iter().for_each(|source| watch.readable(source, event(stream)));
        }
    }

    pub(super) fn watch_unsent<'a, E>(&'a self, watch: &mut Watch<'a, E>, event: impl Fn() -> E) {
        self.channel.iter().for_each(|channel| channel.watch_unsent(watch, event()));
        self.pmi.iter().for_each(|session| session.watch_unsent(watch, event()));
        self.stdin.iter().for_each(|stdin| stdin.watch_unsent(watch, event()));
    }

    /// Writes what waits for the rank, and returns whether some still does.
    pub(super) fn flush(&mut self, uplink: &mut Uplink) -> bool {
        if let Some(stdin) = &mut self.stdin {
            match stdin.flush() {
                Some(0) => {}
                Some(taken) => uplink.report_rank(self.number, RankNews::InputTaken(taken), &[]),
                None => {
                    uplink.report_rank(self.number, RankNews::InputClosed, &[]);
                    self.stdin = None;
                }
            }
        }
        let (control, pmi) = (self.channel.as_mut().map(Channel::flush), self.pmi.as_mut().map(Session::flush));
        [control, pmi, self.stdin.as_ref().map(StdinPipe::backlog)].into_iter().flatten().any(|unsent| unsent > 0)
    }

    /// When an unfinished line should wait no longer.
    pub(super) fn line_due(&self) -> Option<Instant> {
        self.captures.iter().flatten().filter_map(Capture::due).min()
    }

    pub(super) fn relay_lines(&mut self, stream: Stream, uplink: &mut Uplink) {
        self.relay_output(stream, Capture::read_lines, uplink);
    }

    pub(super) fn relay_overdue(&mut self, now: Instant, uplink: &mut Uplink) {
        Stream::BOTH.into_iter().for_each(|stream| self.relay_output(stream, |it| it.take_overdue(now), uplink));
    }

    pub(super) fn relay_all_output(&mut self, uplink: &mut Uplink) {
        Stream::BOTH.into_iter().for_each(|stream| self.relay_output(stream, Capture::drain, uplink));
    }

    pub(super) fn relay_control(&mut self, uplink: &mut Uplink) {
        for message in self.channel.as_mut().map(Channel::receive).unwrap_or_default() {
            self.set_stopped(false, uplink);
            match message {
                FromRank::Join(joining) => self.report(Event::Joined(joining), uplink),
                FromRank::Up(up) => self.report(Event::Up(up), uplink),
                FromRank::Hello { .. } => {}
            }
        }
        if self.channel.take_if(|channel| !channel.is_open()).is_some() {
            self.report(Event::Closed, uplink);
        }
    }

    /// Returns whether it has stored a value that others of this host may be waiting for.
    pub(super) fn serve_pmi(&mut self, values: &mut KeyValues, uplink: &mut Uplink) -> bool {
        let Some(session) = &mut self.pmi else { return false };
        let before = values.host_generation();
        session.serve(values).into_iter().for_each(|it| uplink.report_rank(self.number, RankNews::Pmi(it), &[]));
        self.pmi.take_if(|session| !session.is_open());
        values.host_generation() != before
    }

    pub(super) fn on_exit(&mut self, exit: Exit, uplink: &mut Uplink) {
        (self.pid, self.pmi) = (None, None);
        self.relay_all_output(uplink);
        self.relay_control(uplink);
        if self.stdin.take().is_some() {
            uplink.report_rank(self.number, RankNews::InputClosed, &[]);
        }
        self.report(Event::Exited(exit), uplink);
    }

    /// The process that runs its MPI program. Behind a wrapper script, that is not the one that we started.
    pub(super) fn process(&self) -> Option<Pid> {
        self.channel.as_ref().and_then(Channel::process).or(self.pid)
    }

    /// A parent is not told when a debugger stops its child, nor anything about its grandchildren.
    pub(super) fn inspect(&mut self, uplink: &mut Uplink) {
        let Some(Ok(stat)) = self.process().map(|pid| fs::read_to_string(format!("/proc/{pid}/stat"))) else { return };
        self.set_stopped(stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with(['T', 't'])), uplink);
    }

    pub(super) fn set_stopped(&mut self, stopped: bool, uplink: &mut Uplink) {
        if std::mem::replace(&mut self.stopped, stopped) != stopped {
            self.report(Event::Stopped(stopped), uplink);
        }
    }

    fn output(&self, stream: Stream) -> Option<&fs::File> {
        self.captures[stream as usize].as_ref()?.source()
    }

    fn relay_output(&mut self, stream: Stream, take: impl FnOnce(&mut Capture) -> Vec<u8>, uplink: &mut Uplink) {
        if let Some(text) = self.captures[stream as usize].as_mut().map(take).filter(|text| !text.is_empty()) {
            uplink.report_rank(self.number, RankNews::Output(stream), &text);
        }
    }

    fn report(&self, event: Event, uplink: &mut Uplink) {
        uplink.report_rank(self.number, RankNews::Event(event), &[]);
    }
}
