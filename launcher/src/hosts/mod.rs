//! Which hosts a job may use, and how each is reached. Nothing here starts a process.

mod hostfile;
mod job_hosts;
mod placement;
mod ranges;
mod schedulers;
mod slurm;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

pub(crate) use hostfile::{decode, hostfile_entries, text_lines};
pub use hostfile::{parse_hostfile, parse_list};
pub(crate) use job_hosts::JobHosts;
pub use placement::Placement;
pub use ranges::expand_ranges;
pub(crate) use schedulers::Scheduler;
pub use slurm::parse_allocation;

use crate::error::explain;
use crate::{Error, Result};

/// The most hosts that a list may name. It bounds what `n[0-99999999]` can cost.
pub const MAX_HOSTS: usize = 100_000;
/// The most ranks of a job, and so the most slots of a host.
pub const MAX_RANKS: u32 = 1 << 20;

/// A host and the number of ranks that it is meant to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// As the remote shell wants it: `name` or `user@name`, an IPv6 address without brackets.
    pub name: String,
    /// How many ranks it takes before the next host does.
    pub slots: u32,
}

/// One mention of a host in a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entry {
    pub name: String,
    /// None if the list does not say.
    pub slots: Option<u32>,
    /// Open MPI's `max_slots`.
    pub most: Option<u32>,
    /// The list asks for a slot for each core.
    pub counts_cores: bool,
    /// The keys of its line that have no effect.
    pub ignored: Vec<&'static str>,
}

impl Entry {
    fn with_a_slot(self) -> Entry {
        Entry { slots: self.slots.or((!self.counts_cores).then_some(1)), ..self }
    }

    /// Its name as a `--host` list has it, so that `:N` may follow.
    fn listed_name(&self) -> String {
        let host = without_user(&self.name);
        if host.contains(':') { self.name.replace(host, &format!("[{host}]")) } else { self.name.clone() }
    }

    /// As a `--host` list has it.
    pub(crate) fn listed(&self) -> String {
        let count = self.slots.map(|slots| slots.to_string()).or(self.counts_cores.then(|| "*".to_owned()));
        self.listed_name() + &count.map(|count| format!(":{count}")).unwrap_or_default()
    }
}

/// Open MPI's `+n2` is the third of `hosts`. None if `word` has another form.
pub(crate) fn relative<'a>(word: &str, hosts: &'a [Entry]) -> Option<Result<&'a Entry, String>> {
    let entry = word.strip_prefix("+n").or(word.strip_prefix("+N"))?.parse().ok().and_then(|at: usize| hosts.get(at));
    Some(entry.ok_or_else(|| format!("{word} is none of the job's {} hosts, which count from +n0", hosts.len())))
}

/// One entry for each host, in the order of their first mention. Naming one again adds to its slots.
pub(crate) fn merge(entries: &[Entry]) -> Vec<Entry> {
    let (mut merged, mut positions) = (Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let position = *positions.entry(entry.name.to_ascii_lowercase()).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(known) => known.slots = Some((known.slots.unwrap_or(1) + entry.slots.unwrap_or(1)).min(MAX_RANKS)),
            None => merged.push(entry.clone()),
        }
    }
    merged
}

/// `name`, from `user@name`.
pub(crate) fn without_user(login: &str) -> &str {
    login.rsplit('@').next().unwrap_or_default()
}

/// Whether this names the machine and the user that we already are. It asks no name server.
fn is_local(name: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        let is_ours = |interface: &if_addrs::Interface| interface.ip() == address;
        return address.is_loopback() || if_addrs::get_if_addrs().is_ok_and(|all| all.iter().any(is_ours));
    }
    let ours = ringmesh_bootstrap::host_name();
    let short = ours.split('.').next().unwrap_or_default();
    ["localhost", &ours, short].iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// A file that the user has named.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::usage(format!("cannot read {}: {}", path.display(), explain(&error))))
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
