//! Answers `ringmesh ps`, for the job's owner only.

use std::os::unix::net::{UnixListener, UnixStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::coordinator::Table;
use serde::{Deserialize, Serialize};

use crate::link::Outbox;
use crate::system::{Watch, accept_own_user, listen_abstract};

/// A rank that has not answered by then is computing.
const ANSWER_TIME: Duration = Duration::from_millis(300);
const MAX_CLIENTS: usize = 16;

/// A job at one moment: the answer to `ringmesh ps`, and an entry of its JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// The launcher's process id.
    pub job: u32,
    pub command: String,
    pub seconds: f64,
    #[serde(flatten)]
    pub table: Table,
}

/// How the names of the sockets of this user's launchers begin.
pub(crate) fn socket_prefix() -> String {
    format!("ringmesh-job.{}.", nix::unistd::geteuid())
}

pub(super) struct PsServer {
    listener: Option<UnixListener>,
    asking: Vec<UnixStream>,
    answer_at: Option<Instant>,
    reading: Vec<(UnixStream, Outbox)>,
}

impl PsServer {
    /// A job that cannot be looked at still runs.
    pub(super) fn listen() -> PsServer {
        let listener = listen_abstract(&format!("{}{}.", socket_prefix(), std::process::id())).ok();
        PsServer { listener: listener.map(|(it, _)| it), asking: Vec::new(), answer_at: None, reading: Vec::new() }
    }

    pub(super) fn watch<'a, Event: Copy>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        let has_room = self.asking.len() < MAX_CLIENTS;
        self.listener.iter().filter(|_| has_room).for_each(|listener| watch.readable(listener, event));
        self.reading.iter().for_each(|(stream, outbox)| outbox.watch(stream, watch, event));
        watch.until(self.answer_at);
    }

    /// Returns whether a new question has come, for which the ranks should be asked.
    pub(super) fn serve(&mut self, now: Instant) -> bool {
        self.flush();
        match self.listener.as_ref().map(accept_own_user) {
            Some(Ok(stream)) => self.asking.extend(stream),
            _ => self.listener = None,
        }
        let is_new = !self.asking.is_empty() && self.answer_at.is_none();
        if is_new {
            self.answer_at = Some(now + ANSWER_TIME);
        }
        is_new
    }

    /// Whether someone waits and should wait no longer.
    pub(super) fn is_due(&self, now: Instant, all_answered: impl FnOnce() -> bool) -> bool {
        self.answer_at.is_some_and(|answer_at| answer_at <= now || all_answered())
    }

    pub(super) fn answer(&mut self, snapshot: &Snapshot) {
        let answer = Rc::new(serde_json::to_vec(snapshot).unwrap_or_default());
        for stream in self.asking.drain(..) {
            let mut outbox = Outbox::default();
            outbox.push(answer.clone());
            self.reading.push((stream, outbox));
        }
        self.answer_at = None;
        self.flush();
        self.reading.drain(..self.reading.len().saturating_sub(MAX_CLIENTS));
    }

    fn flush(&mut self) {
        self.reading.retain_mut(|(stream, outbox)| outbox.flush(&*stream) && outbox.backlog() > 0);
    }
}
