//! The launcher's side of a job: plan it, start an agent on each host, and watch over it to its end.

mod input;
mod nodes;
mod parent;
mod pmi;
mod ps_server;
#[cfg(test)]
mod scale_tests;
mod supervisor;
mod trace;
mod world;

use std::ffi::OsString;
use std::path::PathBuf;

use ringmesh_bootstrap::Settings;

pub(crate) use ps_server::{STACKS_REQUEST, STACKS_TIME, Snapshot, socket_prefix};

use crate::agent::Survey;
use crate::cli::{Variable, note};
use crate::placement::Planner;
use crate::tree::{Access, TreeSettings};
use crate::{JobOptions, Result};

/// The most agents that one parent starts, unless the user says otherwise. Two levels then reach 1,000 hosts.
const FAN_OUT: u32 = 32;

/// One program of a job, with what applies to it alone.
#[derive(Clone, Default)]
pub(crate) struct Program {
    /// The program's name and its arguments.
    pub command: Vec<OsString>,
    pub ranks: Option<u32>,
    /// Host lists. With none, it shares the job's hosts.
    pub hosts: Vec<String>,
    pub directory: Option<PathBuf>,
    pub environment: Vec<Variable>,
    /// Its remote ranks get only the launcher's `RINGMESH_*` variables.
    pub withholds_environment: bool,
}

/// What the command line asks to run.
pub(crate) struct Launch {
    pub options: JobOptions,
    /// At least one.
    pub programs: Vec<Program>,
    /// The ranks are this very command, whatever the programs are called.
    pub runs_ringmesh: bool,
    /// The ranks get the variables that `torchrun` would set.
    pub sets_torch_variables: bool,
}

impl Launch {
    /// Spawns one world for a process that has no launcher of ours to ask.
    pub(crate) fn run_for_parent(options: JobOptions) -> Result<()> {
        let (parent, request) = parent::Parent::meet()?;
        let programs = request.programs.iter().map(|it| Program { command: it.command.clone(), ..Program::default() });
        let job = Launch { options, programs: programs.collect(), runs_ringmesh: false, sets_torch_variables: false };
        let settings = job.options.checked_settings()?;
        ringmesh_bootstrap::log::start_if(settings.debug_log);
        supervisor::supervise(&job, &Planner::new(&job.options)?, &settings, Some((parent, request)))
    }

    pub(crate) fn run(&self) -> Result<()> {
        self.run_with(&Planner::new(&self.options)?)
    }

    fn run_with(&self, planner: &Planner) -> Result<()> {
        let settings = self.options.checked_settings()?;
        ringmesh_bootstrap::log::start_if(settings.debug_log);
        self.options.foreign.announce(planner)?;
        if !planner.hosts.is_this_host() {
            tracing::debug!("the hosts come from {}", planner.hosts.source);
        }
        if self.options.dry_run {
            self.show_plan(planner)
        } else {
            supervisor::supervise(self, planner, &settings, None)
        }
    }

    /// A dry run asks no other host anything.
    fn show_plan(&self, planner: &Planner) -> Result<()> {
        if planner.hosts_to_survey(&self.programs)?.iter().any(|&(_, access)| access != Access::Local) {
            note("note: this plan takes every host to have the cores, caches and sockets of this one");
        }
        let shape = Survey { wants_shape: true, ..Survey::default() }.take().shape;
        crate::cli::print(&planner.plan(&self.programs, &|_, _| shape)?.describe(&planner.hosts, &self.programs))
    }

    fn reports_bindings(&self, planner: &Planner) -> bool {
        self.options.report_bindings || planner.policy.binding.is_reported
    }

    fn tree_settings(&self, planner: &Planner, settings: &Settings) -> Result<TreeSettings> {
        // A job that is to outlive a host must not reach others through it.
        let fan_out = self.options.fan_out.unwrap_or(if self.options.keep_going { u32::MAX } else { FAN_OUT });
        Ok(TreeSettings {
            fan_out: fan_out as usize,
            remote_shell: planner.hosts.remote_shell.clone(),
            tool_path: planner.hosts.tool_path.clone(),
            launcher_environment: None,
            host_timeout: settings.host_timeout,
            join_timeout: settings.join_timeout,
            grace: self.options.grace,
            survey: Survey {
                wants_shape: !planner.hosts_to_survey(&self.programs)?.is_empty(),
                wants_port: self.sets_torch_variables,
                ports: settings.ports.clone(),
            },
        })
    }
}

impl Program {
    /// As one would type it.
    pub(crate) fn command_line(&self) -> String {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()
    }
}

/// Runs `ringmesh ARGUMENTS...` as every rank of a job, and waits for it. The hosts need not have ringmesh.
///
/// With neither `-n` nor a list of hosts, the job has `default_ranks` ranks. While it runs, this thread takes over the
/// signals that end a process, so no other thread should exist.
pub fn launch_self(options: &JobOptions, default_ranks: u32, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Result<()> {
    let command = [OsString::from("ringmesh")].into_iter().chain(arguments.iter().map(OsString::from)).collect();
    let options = crate::cli::with_cluster_variables(options.clone())?;
    let planner = Planner::new(&options)?;
    let is_counted = !planner.hosts.is_this_host() || options.per_host.is_some() || planner.policy.counts_ranks();
    let program =
        Program { command, ranks: options.ranks.or((!is_counted).then_some(default_ranks)), ..Program::default() };
    Launch { options, programs: vec![program], runs_ringmesh: true, sets_torch_variables: false }.run_with(&planner)
}
