//! The agent: one process on each host that starts that host's ranks, relays for them and outlives them.
//!
//! It decides nothing about the job. Without its launcher it kills all that it started.

mod binding;
mod capture;
mod channel;
mod local_ranks;
mod mpi_library;
mod orphans;
mod rank;
mod spawn;
mod stdin;

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, *};

use local_ranks::{LocalRanks, Source};
pub(crate) use mpi_library::libraries_for;
use spawn::Store;
pub(crate) use spawn::locate;

use crate::error::Context;
use crate::link::{FromAgent, GREETING, Heartbeat, IDENTITY, Link, ToAgent, Wanted};
use crate::system::{Signals, Watch};
use crate::{Error, Result};

/// With this much not yet taken by the launcher, the ranks' output stays in their pipes.
const MOST_UNSENT: usize = 256 << 10;

/// `ringmesh agent ROLE`, which only the launcher runs.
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
    // Out of the launcher's session, no key and no `kill` of its group can reach us before we have cleaned up.
    let _ = nix::unistd::setsid();
    let _ = nix::sys::prctl::set_child_subreaper(true);
    link.send_bytes(Rc::new(format!("\n{GREETING}\n").into_bytes()));
    let mut agent = Agent {
        link,
        signals: Signals::take(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?,
        heartbeat: None,
        store: Store::default(),
        local: None,
        wanted: Wanted::All,
        finished: false,
        abandoned: false,
    };
    let outcome = agent.run();
    agent.finish();
    outcome
}

#[derive(Clone, Copy)]
enum Event {
    Link,
    Writable,
    Signals,
    Ranks(Source),
}

impl From<Source> for Event {
    fn from(source: Source) -> Event {
        Event::Ranks(source)
    }
}

struct Agent {
    link: Link,
    signals: Signals,
    heartbeat: Option<Heartbeat>,
    store: Store,
    /// From `ToAgent::Start` until all ranks have ended.
    local: Option<LocalRanks>,
    wanted: Wanted,
    finished: bool,
    /// The launcher is gone.
    abandoned: bool,
}

impl Agent {
    fn run(&mut self) -> Result<()> {
        loop {
            self.link.flush();
            if self.abandoned || self.finished && self.link.backlog() == 0 {
                return Ok(());
            }
            let wanted = if self.link.backlog() < MOST_UNSENT { self.wanted.clone() } else { Wanted::Only(Vec::new()) };
            let mut watch = Watch::new();
            self.link.watch(&mut watch, Event::Link, Event::Writable);
            self.local.iter().for_each(|local| local.watch(&mut watch, &wanted));
            watch.readable(&self.signals, Event::Signals);
            watch.until(self.heartbeat.as_ref().and_then(Heartbeat::deadline));
            let events = watch.wait()?;

            let now = Instant::now();
            for event in events {
                self.handle(event, now).unwrap_or_else(|error| self.fail(error, SIGKILL));
            }
            self.advance(now, &wanted).unwrap_or_else(|error| self.fail(error, SIGKILL));
        }
    }

    fn handle(&mut self, event: Event, now: Instant) -> Result<()> {
        match (event, &mut self.local) {
            (Event::Link, _) => {
                self.abandoned = !self.link.fill();
                self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now));
                while let Some((order, payload)) = self.link.next().context("the agent got a malformed order")? {
                    self.execute(order, payload, now).unwrap_or_else(|error| self.fail(error, SIGKILL));
                }
            }
            (Event::Signals, _) => self.on_signals(),
            (Event::Ranks(source), Some(local)) => local.serve(source, &mut self.link)?,
            (Event::Ranks(_), None) | (Event::Writable, _) => {}
        }
        Ok(())
    }

    fn execute(&mut self, order: ToAgent, payload: Vec<u8>, now: Instant) -> Result<()> {
        let known = |number: i32| Signal::try_from(number).context("the agent got an unknown signal");
        match (order, &mut self.local) {
            _ if self.finished => {}
            (ToAgent::Store { name }, _) => {
                let doing = format!("cannot copy {} to a temporary folder of {}", name.display(), self.host());
                self.store.add(name.as_ref(), &payload).context(doing)?;
            }
            (ToAgent::StartHeartbeats { timeout }, _) => self.heartbeat = Some(Heartbeat::new(timeout, now)),
            (ToAgent::Start(assignment), _) => {
                self.local = Some(LocalRanks::new(*assignment, std::mem::take(&mut self.store))?);
            }
            (ToAgent::Output(wanted), _) => self.wanted = wanted,
            (ToAgent::Suspended, _) => self.heartbeat.iter_mut().for_each(Heartbeat::pause_timeout),
            (ToAgent::Heartbeat, _) => self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.hear(now)),
            (_, None) => {}
            (ToAgent::Input, Some(local)) => local.stdin.push(payload),
            (ToAgent::Control { ranks }, Some(local)) => local.send(&ranks, payload),
            (ToAgent::Signal(number), Some(local)) => local.signal(known(number)?),
            (ToAgent::Stop { signal, grace }, Some(local)) => local.stop(known(signal)?, grace),
            (ToAgent::Inspect, Some(local)) => {
                local.inspect(&mut self.link);
                self.link.send(&FromAgent::Inspected, &[]);
            }
        }
        Ok(())
    }

    fn on_signals(&mut self) {
        while let Some(received) = self.signals.next() {
            match (received.signal, &mut self.local) {
                (SIGCHLD, Some(local)) => local.reap(&mut self.link),
                // A scheduler's warnings go to every process of the job, so the ranks have them already.
                (SIGCHLD | SIGUSR1 | SIGUSR2, _) => {}
                (signal, _) => {
                    let host = self.host();
                    self.fail(
                        Error::with_status(128 + signal as u8, format!("the agent on {host} got {signal}")),
                        signal,
                    );
                }
            }
        }
    }

    fn advance(&mut self, now: Instant, watched: &Wanted) -> Result<()> {
        if let Some(heartbeat) = &mut self.heartbeat {
            if heartbeat.is_due(now) && !self.finished {
                self.link.send(&FromAgent::Heartbeat, &[]);
            }
            if let Some(silence) = heartbeat.silence(now) {
                self.abandoned = true;
                let host = self.host();
                return Err(Error::new(format!("{host} ended its ranks, because the launcher was {silence}")));
            }
        }
        let Some(local) = &mut self.local else { return Ok(()) };
        local.advance(now, watched, &mut self.link)?;
        if local.is_done(now) {
            self.finish();
        }
        Ok(())
    }

    fn host(&self) -> String {
        self.local.as_ref().map_or_else(ringmesh_bootstrap::host_name, |local| local.host().to_owned())
    }

    fn fail(&mut self, error: Error, signal: Signal) {
        self.link.send(&FromAgent::Failed(error), &[]);
        match &mut self.local {
            Some(local) => local.stop(signal, if signal == SIGKILL { Duration::ZERO } else { Duration::from_secs(1) }),
            None => self.finish(),
        }
    }

    fn finish(&mut self) {
        if let Some(local) = self.local.take() {
            local.shut_down(&mut self.link);
        }
        self.store = Store::default();
        if !std::mem::replace(&mut self.finished, true) {
            self.link.send(&FromAgent::Finished, &[]);
        }
        self.link.flush();
    }
}
