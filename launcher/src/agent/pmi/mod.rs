//! A PMI server, versions 1 and 2, for programs that keep an MPI library of MPICH's family.
//!
//! The agent answers all but barriers, for which the launcher collects the stored pairs and sends them to every host.

mod wire;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use wire::{Command, Version};

use crate::link::{Outbox, PmiEvent, World};
use crate::system::{Watch, read_available};

/// What the ranks of a world have stored, as far as this host knows it.
pub(super) struct KeyValues {
    /// The world's name.
    name: String,
    size: u32,
    universe_size: u32,
    values: HashMap<String, String>,
    /// PMI-2's node attributes, and how often one was stored.
    host_values: HashMap<String, String>,
    host_generation: u64,
}

impl KeyValues {
    pub(super) fn new(world: &World) -> KeyValues {
        let (size, universe_size) = (world.welcome.size, world.welcome.world.slots.max(world.welcome.size));
        let known =
            [("PMI_process_mapping", world.process_mapping.clone()), ("universeSize", universe_size.to_string())];
        let known = known.into_iter().filter(|(_, value)| !value.is_empty());
        KeyValues {
            name: world.pmi_name.clone(),
            size,
            universe_size,
            values: known.map(|(key, value)| (key.to_owned(), value)).collect(),
            host_values: HashMap::new(),
            host_generation: 0,
        }
    }

    pub(super) fn extend(&mut self, pairs: Vec<(String, String)>) {
        self.values.extend(pairs);
    }

    pub(super) fn host_generation(&self) -> u64 {
        self.host_generation
    }
}

/// One rank's connection. The programs that the rank runs in turn each begin it anew.
pub(super) struct Session {
    stream: UnixStream,
    received: Vec<u8>,
    outbox: Outbox,
    open: bool,
    rank: u32,
    program: usize,
    /// Since the last barrier.
    stored: Vec<(String, String)>,
    /// The request that has yet to be answered.
    waiting: Option<(Version, Command)>,
}

impl Session {
    /// Also returns the rank's end.
    pub(super) fn open(rank: u32, program: usize) -> io::Result<(Session, UnixStream)> {
        let (stream, theirs) = UnixStream::pair()?;
        stream.set_nonblocking(true)?;
        let (received, outbox, stored) = Default::default();
        Ok((Session { stream, received, outbox, open: true, rank, program, stored, waiting: None }, theirs))
    }

    pub(super) fn is_open(&self) -> bool {
        self.open
    }

    pub(super) fn watch_unsent<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        self.outbox.watch(&self.stream, watch, event);
    }

    /// Returns how many bytes are still unsent.
    pub(super) fn flush(&mut self) -> usize {
        self.outbox.flush(&self.stream);
        self.outbox.backlog()
    }

    /// Answers the requests that have arrived, and returns what the launcher must know. A malformed one ends the session.
    pub(super) fn serve(&mut self, values: &mut KeyValues) -> Vec<PmiEvent> {
        self.open = read_available(&self.stream, 1 << 20, &mut self.received);
        let mut events = Vec::new();
        while let Ok(Some((version, command))) = Command::take(&mut self.received).inspect_err(|_| self.open = false) {
            events.extend(self.execute(version, command, values));
        }
        events
    }

    pub(super) fn end_barrier(&mut self) {
        let is_barrier =
            |(_, command): &mut (_, Command)| matches!(command.get("cmd"), Some("barrier_in" | "kvs-fence"));
        if let Some((version, command)) = self.waiting.take_if(is_barrier) {
            self.reply(version, &command, "barrier_out", &[("rc", "0")]);
        }
    }

    /// Answers a wait for a node attribute, if that has now been stored.
    pub(super) fn retry(&mut self, values: &KeyValues) {
        let stored = |command: &Command| values.host_values.get(command.get("key")?);
        if let Some((version, command)) = self.waiting.take_if(|(_, command)| stored(command).is_some()) {
            self.reply_with_value(version, &command, stored(&command));
        }
    }

    fn execute(&mut self, version: Version, command: Command, values: &mut KeyValues) -> Option<PmiEvent> {
        let text = |key| command.get(key).unwrap_or_default().to_owned();
        let (rank, size, program) = (self.rank.to_string(), values.size.to_string(), self.program.to_string());
        let mut succeed =
            |name, fields: &[(&str, &str)]| self.reply(version, &command, name, &[&[("rc", "0")], fields].concat());
        match command.get("cmd").or(command.get("endcmd").map(|_| "spawn"))? {
            "init" => {
                let (major, minor) = if command.get("pmi_version") == Some("2") { ("2", "0") } else { ("1", "1") };
                succeed("response_to_init", &[("pmi_version", major), ("pmi_subversion", minor)]);
                return Some(PmiEvent::Initialized);
            }
            "fullinit" => {
                let about =
                    [("pmi-version", "2"), ("pmi-subversion", "0"), ("debugged", "FALSE"), ("pmiverbose", "FALSE")];
                succeed("", &[&about[..], &[("rank", &rank), ("size", &size), ("appnum", &program)]].concat());
            }
            "get_maxes" => succeed("maxes", &[("kvsname_max", "256"), ("keylen_max", "64"), ("vallen_max", "1024")]),
            "get_appnum" => succeed("appnum", &[("appnum", &program)]),
            "get_universe_size" => succeed("universe_size", &[("size", &values.universe_size.to_string())]),
            "get_my_kvsname" => succeed("my_kvsname", &[("kvsname", &values.name)]),
            "job-getid" => succeed("", &[("jobid", &values.name)]),
            "put" | "kvs-put" => {
                succeed("put_result", &[]);
                values.values.insert(text("key"), text("value"));
                self.stored.push((text("key"), text("value")));
            }
            "info-putnodeattr" => {
                succeed("", &[]);
                values.host_values.insert(text("key"), text("value"));
                values.host_generation += 1;
            }
            "get" | "kvs-get" | "info-getjobattr" => {
                self.reply_with_value(version, &command, values.values.get(&text("key")))
            }
            "info-getnodeattr" => match values.host_values.get(&text("key")) {
                None if text("wait").eq_ignore_ascii_case("true") => self.waiting = Some((version, command)),
                value => self.reply_with_value(version, &command, value),
            },
            // A barrier of some ranks only, as MPI sessions want it, would wait for all.
            "barrier_in" | "kvs-fence" if command.get("group").is_none_or(|group| group.ends_with("WORLD")) => {
                self.waiting = Some((version, command));
                return Some(PmiEvent::Barrier(std::mem::take(&mut self.stored)));
            }
            "finalize" => {
                succeed("finalize_ack", &[]);
                return Some(PmiEvent::Finalized);
            }
            "abort" => {
                let message = ["message", "error_msg", "msg"].map(text).concat();
                return Some(PmiEvent::Aborted { status: text("exitcode").parse().unwrap_or(1), message });
            }
            other => {
                let name = if other == "barrier_in" {
                    "barrier_out".to_owned()
                } else {
                    format!("{}_result", other.trim_end_matches("_name"))
                };
                self.reply(version, &command, &name, &[("rc", "1"), ("msg", "not_supported")]);
                return Some(PmiEvent::Unsupported(other.to_owned()));
            }
        }
        None
    }

    fn reply_with_value(&mut self, version: Version, request: &Command, value: Option<&String>) {
        let fields: &[(&str, &str)] = match (version, value) {
            (Version::One, Some(value)) => &[("rc", "0"), ("msg", "success"), ("value", value)],
            (Version::One, None) => &[("rc", "-1"), ("msg", "key_not_found"), ("value", "unknown")],
            (Version::Two, Some(value)) => &[("found", "TRUE"), ("value", value), ("rc", "0")],
            (Version::Two, None) => &[("found", "FALSE"), ("rc", "0")],
        };
        self.reply(version, request, "get_result", fields);
    }

    /// `name` is for version 1. In version 2 a reply is named after its request, and repeats its thread.
    fn reply(&mut self, version: Version, request: &Command, name: &str, fields: &[(&str, &str)]) {
        let response = format!("{}-response", request.get("cmd").unwrap_or_default());
        let thread = Vec::from_iter(request.get("thrid").map(|thread| ("thrid", thread)));
        let name = if version == Version::One { name } else { &response };
        self.outbox.push(Rc::new(wire::encode(version, name, &[&thread, fields].concat())));
        self.flush();
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
