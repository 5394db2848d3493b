//! Answers `ringmesh ps`, for the job's owner only. A client sends one line, and gets a [`Snapshot`] in JSON.

use std::fmt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::coordinator::Table;
use serde::{Deserialize, Serialize};

use crate::RankSet;
use crate::link::Outbox;
use crate::system::{Watch, accept_own_user, listen_abstract, read_available};

/// The line with which a client asks for stacks too. Any other asks for the states alone.
pub(crate) const STACKS_REQUEST: &str = "stacks\n";
/// How long the hosts get to take the stacks.
pub(crate) const STACKS_TIME: Duration = Duration::from_secs(120);
/// How long a client gets to send its line. Those of version 0.1.0 send none.
const REQUEST_TIME: Duration = Duration::from_millis(500);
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
}

/// The stacks of all threads, for the ranks in which they are the same.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stack {
    pub ranks: Vec<u32>,
    pub text: String,
}

impl Stack {
    pub(super) fn new(mut ranks: Vec<u32>, text: String) -> Stack {
        ranks.sort_unstable();
        Stack { ranks, text }
    }
}

/// The table, and then the stacks.
impl fmt::Display for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.table)?;
        self.stacks.iter().try_for_each(|Stack { ranks, text }| {
            let ranks = RankSet::from_iter(ranks.iter().copied()).with_noun();
            write!(formatter, "\n\n  {ranks}:\n    {}", text.replace('\n', "\n    "))
        })
    }
}

/// How the names of the sockets of this user's launchers begin.
pub(crate) fn socket_prefix() -> String {
    format!("ringmesh-job.{}.", nix::unistd::geteuid())
}

struct Client {
    stream: UnixStream,
    request: Vec<u8>,
    /// None once the request is complete.
    request_due: Option<Instant>,
}

pub(super) struct PsServer {
    listener: Option<UnixListener>,
    asking: Vec<Client>,
    /// Those for whom the ranks are being asked.
    waiting: Vec<UnixStream>,
    reading: Vec<(UnixStream, Outbox)>,
}

impl PsServer {
    /// A job that cannot be looked at still runs.
    pub(super) fn listen() -> PsServer {
        let listener = listen_abstract(&format!("{}{}.", socket_prefix(), std::process::id())).ok();
        PsServer { listener: listener.map(|(it, _)| it), asking: Vec::new(), waiting: Vec::new(), reading: Vec::new() }
    }

    pub(super) fn watch<'a, Event: Copy>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        let has_room = self.asking.len() < MAX_CLIENTS;
        self.listener.iter().filter(|_| has_room).for_each(|listener| watch.readable(listener, event));
        for client in self.asking.iter().filter(|client| client.request_due.is_some()) {
            watch.readable(&client.stream, event);
            watch.until(client.request_due.filter(|_| self.waiting.is_empty()));
        }
        self.reading.iter().for_each(|(stream, outbox)| outbox.watch(stream, watch, event));
    }

    pub(super) fn serve(&mut self, now: Instant) {
        self.flush();
        let client = |stream| Client { stream, request: Vec::new(), request_due: Some(now + REQUEST_TIME) };
        match self.listener.as_ref().map(accept_own_user) {
            Some(Ok(stream)) => self.asking.extend(stream.map(client)),
            _ => self.listener = None,
        }
        for client in self.asking.iter_mut().filter(|client| client.request_due.is_some()) {
            if !read_available(&client.stream, STACKS_REQUEST.len(), &mut client.request) || !client.request.is_empty()
            {
                client.request_due = None;
            }
        }
    }

    /// If some clients want the next answer, whether one of them wants stacks.
    pub(super) fn take_questions(&mut self, now: Instant) -> Option<bool> {
        let ready = self.asking.extract_if(.., |client| client.request_due.is_none_or(|due| due <= now));
        let wants_stacks = |client: Client| {
            self.waiting.push(client.stream);
            client.request == STACKS_REQUEST.as_bytes()
        };
        ready.map(wants_stacks).max()
    }

    pub(super) fn answer(&mut self, snapshot: &Snapshot) {
        let answer = Rc::new(serde_json::to_vec(snapshot).unwrap_or_default());
        for stream in self.waiting.drain(..) {
            let mut outbox = Outbox::default();
            outbox.push(answer.clone());
            self.reading.push((stream, outbox));
        }
        self.flush();
        self.reading.drain(..self.reading.len().saturating_sub(MAX_CLIENTS));
    }

    fn flush(&mut self) {
        self.reading.retain_mut(|(stream, outbox)| outbox.flush(&*stream) && outbox.backlog() > 0);
    }
}
