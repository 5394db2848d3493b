//! Which hosts a job may use, and which rank goes where. Nothing here starts a process.

mod hostfile;
mod placement;
mod ranges;
mod slurm;

use std::collections::HashMap;
use std::net::IpAddr;

pub use hostfile::{parse_hostfile, parse_list};
pub use placement::Placement;
pub use ranges::expand_ranges;
pub(crate) use slurm::current_allocation;
pub use slurm::parse_allocation;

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

impl Host {
    /// The name without its user.
    pub(crate) fn bare_name(&self) -> &str {
        self.name.rsplit('@').next().unwrap_or_default()
    }

    /// Whether this names the machine and the user that we already are. It asks no name server.
    pub(crate) fn is_local(&self) -> bool {
        if let Ok(address) = self.name.parse::<IpAddr>() {
            let is_ours = |interface: &if_addrs::Interface| interface.ip() == address;
            return address.is_loopback() || if_addrs::get_if_addrs().is_ok_and(|all| all.iter().any(is_ours));
        }
        let ours = ringmesh_bootstrap::host_name();
        let short = ours.split('.').next().unwrap_or_default();
        ["localhost", &ours, short].iter().any(|name| name.eq_ignore_ascii_case(&self.name))
    }
}

/// Hosts in the order of their first mention. Naming one again adds to its slots.
#[derive(Default)]
pub(crate) struct HostList {
    hosts: Vec<Host>,
    positions: HashMap<String, usize>,
}

impl HostList {
    /// Returns the host's position in the list.
    pub(crate) fn add(&mut self, host: Host) -> Result<usize, String> {
        let position = *self.positions.entry(host.name.to_ascii_lowercase()).or_insert(self.hosts.len());
        if position >= MAX_HOSTS {
            return Err(format!("there are more than {MAX_HOSTS} hosts"));
        }
        match self.hosts.get_mut(position) {
            Some(known) => known.slots = known.slots.saturating_add(host.slots).min(MAX_RANKS),
            None => self.hosts.push(host),
        }
        Ok(position)
    }

    pub(crate) fn into_hosts(self) -> Vec<Host> {
        self.hosts
    }
}
