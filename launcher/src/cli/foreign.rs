//! What only other launchers' flags and variables can ask for.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::{note, print};
use crate::error::Context;
use crate::hosts::{Scheduler, merge};
use crate::placement::Planner;
use crate::{RankSet, Result};

/// Hydra's `-launcher`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StarterChoice {
    Ssh,
    Rsh,
    /// Every rank runs on this host, whatever its host is called.
    Fork,
    Scheduler(Scheduler),
}

/// Each field has its flag in `docs/mpiexec.md`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ForeignOptions {
    /// We were called as `mpiexec` or by one of its other names.
    pub is_mpiexec: bool,
    /// The command line has a flag that only Open MPI has.
    pub is_open_mpi: bool,
    /// It names its hosts as ringmesh and Open MPI do.
    pub merges_hosts: bool,
    /// The flags and variables that have no effect.
    pub ignored: Vec<String>,
    pub names_timeout: bool,
    pub is_quiet: bool,
    /// From `--mca`.
    pub parameters: Vec<(String, OsString)>,
    /// `OMP_NUM_THREADS`, as the ranks will see it.
    pub omp_threads: Option<String>,

    pub default_hostfile: Option<PathBuf>,
    pub default_slots: Option<u32>,
    /// Lists, as `--host` takes them.
    pub added_hosts: Vec<String>,
    pub sorts_descending: Option<bool>,
    pub scheduler: Option<Scheduler>,
    pub ignores_scheduler: bool,
    pub starter: Option<StarterChoice>,
    pub remote_shell_arguments: Vec<String>,
    /// For each rank, the position of its host.
    pub rank_map: Vec<usize>,
    pub universe_size: Option<u32>,
    pub gpus_per_rank: Option<usize>,

    pub withholds_environment: bool,
    pub unset: Vec<OsString>,
    pub search_path: Option<OsString>,
    /// The words before each program.
    pub wrapper: Vec<String>,

    pub label_pattern: Option<String>,
    /// The part of Open MPI's label that names the rank.
    pub tag: Option<&'static str>,
    pub has_timestamps: bool,
    pub merges_stderr: bool,
    pub copies_output: bool,
    pub shown_ranks: Option<RankSet>,
    pub shows_map: bool,
    pub shows_hosts: bool,
    pub prints_exit_codes: bool,
    pub stacks_at_time_limit: bool,
    pub pid_channel: Option<OsString>,
}

impl ForeignOptions {
    /// Whether a host list is followed entry by entry, and again from its start.
    pub(crate) fn follows_hydra(&self) -> bool {
        self.is_mpiexec && !self.is_open_mpi && !self.merges_hosts
    }

    /// The pattern of what each line of output starts with.
    pub(crate) fn label(&self) -> Option<String> {
        let time = if self.has_timestamps { "[%d]" } else { "" };
        let tagged = (self.tag.is_some() || self.has_timestamps)
            .then(|| format!("{time}{}<%s>: ", self.tag.unwrap_or_default()));
        self.label_pattern.clone().or(tagged)
    }

    /// Says what was asked to be said before the job starts, and what will have no effect.
    pub(crate) fn announce(&self, planner: &Planner) -> Result<()> {
        let keys = BTreeSet::from_iter(planner.hosts.entries.iter().flat_map(|entry| &entry.ignored));
        let keys = Vec::from_iter(keys.into_iter().map(|key| format!("the host file's {key}=")));
        match &[&self.ignored[..], &planner.policy.ignored, &keys].concat()[..] {
            _ if self.is_quiet => {}
            [] => {}
            [one] => note(&format!("note: {one} has no effect")),
            several => note(&format!("note: these have no effect: {}", several.join(", "))),
        }
        if self.names_timeout && self.is_open_mpi && !self.is_quiet {
            note(
                "note: --timeout bounds each call here, and has no effect on the job's length; --time-limit bounds that",
            );
        }
        if self.shows_hosts {
            let slots =
                |slots: Option<u32>| slots.map_or("a slot for each core".to_owned(), |slots| format!("slots={slots}"));
            let lines: String =
                merge(&planner.hosts.entries).iter().map(|it| format!("\n  {} {}", it.name, slots(it.slots))).collect();
            note(&format!("the hosts:{lines}"));
        }
        let pid = std::process::id();
        match &self.pid_channel {
            None => Ok(()),
            Some(channel) if channel == "-" => print(&pid.to_string()),
            Some(channel) if channel == "+" => {
                super::write_error_line(&pid.to_string());
                Ok(())
            }
            Some(path) => fs::write(path, format!("{pid}\n"))
                .context(format_args!("cannot write to {}", Path::new(path).display())),
        }
    }
}
