//! Which hosts a job has, of all the places that may name some, and how each is reached.

use std::collections::HashSet;
use std::path::PathBuf;

use ringmesh_bootstrap::{host_name, usable_cores};

use super::hostfile::{hostfile_entries, list_entries};
use super::schedulers::{Allocation, Scheduler, current_allocation};
use super::{Entry, merge, read, relative, variable};
use crate::cli::{ForeignOptions, StarterChoice};
use crate::tree::{Access, SchedulerTool};
use crate::{Error, HostOptions, Result};

pub(crate) struct JobHosts {
    /// Those that the user names, or else the scheduler's, or else this one with a slot for each core. An entry with no
    /// slots has one for each of its cores.
    pub entries: Vec<Entry>,
    /// Where they come from, for the debug log.
    pub source: &'static str,
    /// A program and its first arguments.
    pub remote_shell: Vec<String>,
    /// Where the scheduler's starter is installed.
    pub tool_path: Option<PathBuf>,
    tool: Option<SchedulerTool>,
    allocation: Option<Allocation>,
    allocated: HashSet<String>,
    /// A program's own list chooses among these.
    from_file: Option<Vec<Entry>>,
    forks: bool,
}

impl JobHosts {
    pub(crate) fn new(options: &HostOptions, foreign: &ForeignOptions) -> Result<JobHosts> {
        let allocation = if foreign.ignores_scheduler { None } else { current_allocation(foreign.scheduler)? };
        let default_file =
            foreign.default_hostfile.as_ref().filter(|_| allocation.is_none() && options.host.is_empty());
        let file = options.hostfile.as_ref().or(default_file);
        let mut from_file = file.map(|path| hostfile_entries(&path.display().to_string(), &read(path)?)).transpose()?;
        from_file.iter_mut().for_each(|entries| give_default_slots(entries, foreign));
        let (tool, tool_path) = choose_tool(options, foreign, allocation.as_ref()).unzip();
        let mut hosts = JobHosts {
            entries: Vec::new(),
            source: "",
            remote_shell: remote_shell(options, foreign)?,
            tool_path: tool_path.flatten(),
            tool,
            allocated: allocation.iter().flat_map(|it| &it.entries).map(|entry| entry.name.clone()).collect(),
            allocation,
            from_file,
            forks: foreign.starter == Some(StarterChoice::Fork),
        };
        (hosts.entries, hosts.source) = match (&hosts.from_file, &hosts.allocation) {
            _ if !options.host.is_empty() => (hosts.select(&options.host)?, "the list of hosts"),
            (Some(entries), _) => (entries.clone(), "the host file"),
            (None, Some(allocation)) => (allocation.entries.clone(), "the scheduler's allocation"),
            (None, None) => (vec![Entry { name: host_name(), slots: Some(usable_cores()), ..Entry::default() }], ""),
        };
        for list in &foreign.added_hosts {
            hosts.entries.extend(list_entries(list)?.into_iter().map(Entry::with_a_slot));
        }
        if let Some(is_descending) = foreign.sorts_descending {
            hosts.entries = merge(&hosts.entries);
            hosts.entries.sort_by_key(|entry| i64::from(entry.slots.unwrap_or(0)) * if is_descending { -1 } else { 1 });
        }
        Ok(hosts)
    }

    /// Whether nothing names any hosts.
    pub(crate) fn is_this_host(&self) -> bool {
        self.source.is_empty()
    }

    /// The entries of `--host` lists. With a host file too, they choose among its hosts.
    pub(crate) fn select(&self, lists: &[String]) -> Result<Vec<Entry>> {
        let known = self.from_file.as_deref().map(merge).unwrap_or_default();
        let listed = list_entries(&self.with_relative_hosts_named(&lists.join(","))?)?;
        let is_named_once = |name: &str| listed.iter().filter(|entry| entry.name == name).count() == 1;
        let complete = |entry: &Entry| match known.iter().find(|known| known.name.eq_ignore_ascii_case(&entry.name)) {
            Some(known) if entry.slots.is_none() && !entry.counts_cores && is_named_once(&entry.name) => known.clone(),
            _ => entry.clone().with_a_slot(),
        };
        Ok(listed.iter().map(complete).collect())
    }

    /// `+n1` counts among the hosts of the file, or else of the allocation.
    fn with_relative_hosts_named(&self, list: &str) -> Result<String> {
        let known = self.from_file.as_ref().or(self.allocation.as_ref().map(|allocation| &allocation.entries));
        let known = known.map(|entries| merge(entries)).unwrap_or_default();
        let named = |item: &str| {
            let (host, count) = item.split_at(item.find(':').unwrap_or(item.len()));
            relative(host, &known).map_or(Ok(item.to_owned()), |entry| Ok(entry?.listed_name() + count))
        };
        let items: Result<Vec<_>, String> = list.split(',').map(named).collect();
        items.map(|items| items.join(",")).map_err(Error::usage)
    }

    /// Whether this names the machine and the user that we already are. A scheduler may add a domain to its name.
    pub(crate) fn is_local(&self, name: &str) -> bool {
        let short =
            name.split('.').next().filter(|short| self.allocated.contains(name) && short.parse::<u8>().is_err());
        super::is_local(name) || short.is_some_and(super::is_local)
    }

    pub(crate) fn access(&self, name: &str) -> Access {
        let is_allocated = self.allocated.contains(name) || self.allocation.is_none();
        match self.tool.filter(|_| is_allocated) {
            _ if self.forks || self.allocation.is_none() && self.is_local(name) => Access::Local,
            // Only a step gets the job's signals and GPUs, so even this host needs one, unless we run in one already.
            Some(SchedulerTool::Srun(_))
                if !(self.allocated.len() == 1 && self.is_local(name) && self.needs_no_step()) =>
            {
                let share = self.allocation.as_ref().and_then(|allocation| allocation.shares.get(name).copied());
                Access::Scheduler(SchedulerTool::Srun(share.unwrap_or_default()))
            }
            _ if self.is_local(name) => Access::Local,
            Some(tool) => Access::Scheduler(tool),
            None => Access::RemoteShell,
        }
    }

    /// What starts the agent of a host, for the user.
    pub(crate) fn starter_name(&self, access: Access) -> String {
        match access {
            Access::Local => "this process".to_owned(),
            Access::RemoteShell => shlex::try_join(self.remote_shell.iter().map(String::as_str)).unwrap_or_default(),
            Access::Scheduler(tool) => tool.name().to_owned(),
        }
    }

    /// In a container there may be no `srun`.
    fn needs_no_step(&self) -> bool {
        variable("SLURM_STEP_NODELIST").is_some() || self.tool_path.is_none()
    }
}

/// A host that a file names once and with no count has one slot, but in Open MPI one for each core.
fn give_default_slots(entries: &mut [Entry], foreign: &ForeignOptions) {
    let mut mentions = std::collections::HashMap::new();
    entries.iter().for_each(|entry| *mentions.entry(entry.name.clone()).or_insert(0) += 1);
    for entry in entries.iter_mut().filter(|entry| entry.slots.is_none() && !entry.counts_cores) {
        entry.slots = if foreign.is_open_mpi && mentions[&entry.name] == 1 { foreign.default_slots } else { Some(1) };
    }
}

/// A scheduler's starter is used if the user asks for it, or if it is installed and the user asks for nothing else.
fn choose_tool(
    options: &HostOptions,
    foreign: &ForeignOptions,
    allocation: Option<&Allocation>,
) -> Option<(SchedulerTool, Option<PathBuf>)> {
    match foreign.starter {
        // Sites set a variable for this, so a remote shell that is not that very starter wins.
        Some(StarterChoice::Scheduler(scheduler)) => match (scheduler.tool()?, &options.remote_shell) {
            ((tool, _), Some(command)) => command.ends_with(tool.name()).then(|| (tool, Some(command.into()))),
            (found, None) => Some(found),
        },
        None if options.remote_shell.is_none() => {
            let scheduler = allocation?.scheduler;
            scheduler.tool().filter(|(_, path)| path.is_some() || scheduler == Scheduler::Slurm)
        }
        _ => None,
    }
}

fn remote_shell(options: &HostOptions, foreign: &ForeignOptions) -> Result<Vec<String>> {
    let default = if foreign.starter == Some(StarterChoice::Rsh) { "rsh" } else { "ssh" };
    let command = options.remote_shell.as_deref().unwrap_or(default);
    let words = shlex::split(command).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Error::usage(format!("--remote-shell '{command}' is no command")))?;
    Ok([words, foreign.remote_shell_arguments.clone()].concat())
}
