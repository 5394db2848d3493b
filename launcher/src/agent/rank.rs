//! One rank as its agent sees it. All that happens to it is passed on over the link.

use std::fs;
use std::time::Instant;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use ringmesh_bootstrap::control::FromRank;
use ringmesh_bootstrap::coordinator::{Event, Exit};

use super::capture::Capture;
use super::channel::Channel;
use crate::link::{FromAgent, Link, Stream};

pub(super) struct Rank {
    pub number: u32,
    /// None once it is reaped, after which the id may be anyone's.
    pub pid: Option<Pid>,
    pub captures: [Option<Capture>; 2],
    pub channel: Option<Channel>,
    pub claimed: bool,
    stopped: bool,
}

impl Rank {
    pub(super) fn new(number: u32, pid: Pid, captures: [Option<Capture>; 2]) -> Rank {
        Rank { number, pid: Some(pid), captures, channel: None, claimed: false, stopped: false }
    }

    /// The user's own signals go to the rank's process. Those that stop or end it go to its children too.
    pub(super) fn signal(&self, signal: Signal) {
        let Some(pid) = self.pid else { return };
        if matches!(signal, Signal::SIGUSR1 | Signal::SIGUSR2) || killpg(pid, signal).is_err() {
            let _ = kill(pid, signal);
        }
    }

    pub(super) fn has_open_output(&self) -> bool {
        self.captures.iter().flatten().any(Capture::is_open)
    }

    pub(super) fn relay_lines(&mut self, stream: Stream, link: &mut Link) {
        self.relay_output(stream, Capture::read_lines, link);
    }

    pub(super) fn relay_overdue(&mut self, now: Instant, link: &mut Link) {
        Stream::BOTH.into_iter().for_each(|stream| self.relay_output(stream, |it| it.take_overdue(now), link));
    }

    pub(super) fn relay_all_output(&mut self, link: &mut Link) {
        Stream::BOTH.into_iter().for_each(|stream| self.relay_output(stream, Capture::drain, link));
    }

    fn relay_output(&mut self, stream: Stream, take: impl FnOnce(&mut Capture) -> Vec<u8>, link: &mut Link) {
        if let Some(text) = self.captures[stream as usize].as_mut().map(take).filter(|text| !text.is_empty()) {
            link.send(&FromAgent::Output { rank: self.number, stream }, &text);
        }
    }

    pub(super) fn relay_control(&mut self, link: &mut Link) {
        for message in self.channel.as_mut().map(Channel::exchange).unwrap_or_default() {
            self.set_stopped(false, link);
            match message {
                FromRank::Join(joining) => self.report(Event::Joined(joining), link),
                FromRank::Up(up) => self.report(Event::Up(up), link),
                FromRank::Hello { .. } => {}
            }
        }
        if self.channel.take_if(|channel| !channel.is_open()).is_some() {
            self.report(Event::Closed, link);
        }
    }

    pub(super) fn on_exit(&mut self, exit: Exit, link: &mut Link) {
        self.pid = None;
        self.relay_all_output(link);
        self.relay_control(link);
        self.report(Event::Exited(exit), link);
    }

    /// A parent is not told when a debugger stops its child, nor anything about its grandchildren.
    pub(super) fn inspect(&mut self, link: &mut Link) {
        let Some(pid) = self.channel.as_ref().and_then(Channel::process).or(self.pid) else { return };
        let Ok(stat) = fs::read_to_string(format!("/proc/{pid}/stat")) else { return };
        self.set_stopped(stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with(['T', 't'])), link);
    }

    pub(super) fn set_stopped(&mut self, stopped: bool, link: &mut Link) {
        if std::mem::replace(&mut self.stopped, stopped) != stopped {
            self.report(Event::Stopped(stopped), link);
        }
    }

    fn report(&self, event: Event, link: &mut Link) {
        link.send(&FromAgent::Event { rank: self.number, event }, &[]);
    }
}
