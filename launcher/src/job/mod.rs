//! The launcher's side of a job: plan it, start an agent on each host, and watch over it to its end.

mod agents;
mod assignment;
mod connection;
mod input;
pub(crate) mod plan;
mod ps_server;
mod starter;
mod supervisor;
mod trace;

use std::ffi::OsString;
use std::path::PathBuf;

use plan::Plan;
pub(crate) use ps_server::{Snapshot, socket_prefix};

use crate::cli::Variable;
use crate::{JobOptions, Result};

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
}

/// What the command line asks to run.
pub(crate) struct Launch {
    pub options: JobOptions,
    /// At least one.
    pub programs: Vec<Program>,
    /// The ranks are this very command, whatever the programs are called.
    pub runs_ringmesh: bool,
}

impl Launch {
    pub(crate) fn run(&self) -> Result<()> {
        let settings = self.options.checked_settings()?;
        let plan = Plan::make(&self.options, &self.programs)?;
        if self.options.dry_run {
            return crate::cli::print(&plan.describe(&self.options, &self.programs));
        }
        supervisor::supervise(self, &plan, &settings)
    }

    fn copies(&self) -> bool {
        self.options.copy && !self.runs_ringmesh
    }
}

impl Program {
    /// As one would type it.
    fn command_line(&self) -> String {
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
    let names_hosts = options.hosts.names_hosts() || options.per_host.is_some();
    let ranks =
        options.ranks.or((!names_hosts && crate::hosts::current_allocation()?.is_none()).then_some(default_ranks));
    let program = Program { command, ranks, ..Program::default() };
    Launch { options: options.clone(), programs: vec![program], runs_ringmesh: true }.run()
}
