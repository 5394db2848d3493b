//! What each agent is told to do.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

use ringmesh_bootstrap::UniqueId;
use ringmesh_bootstrap::control::Welcome;

use super::Launch;
use super::plan::{Access, Node, Plan};
use super::starter::SLURM_STEP_SHAPES;
use crate::cli::Variable;
use crate::error::Context;
use crate::link::{Assignment, Capturing, Executable, Invocation, ToAgent, frame};
use crate::{Error, Result};

/// Variables that describe a host or a login and not the user's work. A remote rank keeps its own.
const OF_THE_LOGIN: [&str; 12] = [
    "_",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "KRB5CCNAME",
    "LOGNAME",
    "SHLVL",
    "TMPDIR",
    "USER",
    "XAUTHORITY",
];
const OF_THE_LOGIN_BY_PREFIX: [&str; 4] = ["SSH_", "XDG_RUNTIME_", "XDG_SESSION_", "PMI_"];

/// The parts of the agents' orders that are the same for all of them.
pub(super) struct Assignments<'a> {
    job: &'a Launch,
    welcome: Welcome,
    capturing: Capturing,
    /// The `ToAgent::Store` frames of `--copy`.
    files: Vec<Rc<Vec<u8>>>,
}

impl<'a> Assignments<'a> {
    pub(super) fn new(job: &'a Launch, plan: &Plan, capturing: Capturing) -> Result<Assignments<'a>> {
        let welcome = Welcome {
            id: UniqueId::random()?,
            size: plan.node_of.len() as u32,
            cores: 0,
            loopback_only: plan.nodes.len() == 1,
            keep_going: job.options.keep_going,
            program_index: 0,
            world: Default::default(),
        };
        let copies = job.copies() && plan.nodes.iter().any(|node| node.access != Access::Local);
        Ok(Assignments { job, welcome, capturing, files: if copies { files_to_copy(job)? } else { Vec::new() } })
    }

    /// The frames that start one host's ranks.
    pub(super) fn orders(&self, node: &Node, relays_input: bool) -> Result<Vec<Rc<Vec<u8>>>> {
        let is_remote = node.access != Access::Local;
        let mut environment: Vec<_> = match node.access {
            // The local agent inherits our environment, and `srun` carries nearly all of it.
            Access::Local => Vec::new(),
            Access::Slurm => {
                SLURM_STEP_SHAPES.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect()
            }
            Access::RemoteShell => env::vars_os().filter(|(name, _)| !is_of_the_login(name)).collect(),
        };
        environment.extend(self.job.options.settings().map(|(name, value)| (name.into(), value)));
        environment.extend(self.job.options.variables.iter().filter_map(Variable::resolve));
        let programs = (0..self.job.programs.len()).map(|index| self.invocation(index, is_remote));
        let assignment = Assignment {
            host: node.host.bare_name().to_owned(),
            welcome: self.welcome.clone(),
            ranks: node.ranks.clone(),
            programs: programs.collect::<Result<_>>()?,
            environment,
            keeps_mpi_library: self.job.options.keep_mpi_library,
            binds: !self.job.options.no_bind,
            capturing: self.capturing,
            relays_input,
        };
        let files = self.files.iter().filter(|_| is_remote).cloned();
        Ok(files.chain([frame(&ToAgent::Start(Box::new(assignment)), &[])]).collect())
    }

    fn invocation(&self, index: usize, is_remote: bool) -> Result<Invocation> {
        let program = &self.job.programs[index];
        let directory = match program.directory.as_ref().or(self.job.options.directory.as_ref()) {
            Some(directory) if directory.is_absolute() => Some(directory.clone()),
            Some(directory) => Some(working_directory()?.join(directory)),
            // Our own commands need no directory, so they need no shared disk.
            None if is_remote && !self.job.runs_ringmesh => Some(working_directory()?),
            None => None,
        };
        let name = &program.command[0];
        Ok(Invocation {
            executable: match (self.job.runs_ringmesh, is_remote && self.job.copies()) {
                (true, _) => Executable::Ringmesh,
                (false, true) => Executable::Stored(stored_name(index, name)),
                (false, false) => Executable::Named(name.clone()),
            },
            arguments: program.command[1..].to_vec(),
            environment: program.environment.iter().filter_map(Variable::resolve).collect(),
            directory: directory.map(PathBuf::into_os_string),
        })
    }
}

fn is_of_the_login(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    OF_THE_LOGIN.contains(&&*name) || OF_THE_LOGIN_BY_PREFIX.iter().any(|prefix| name.starts_with(prefix))
}

/// The path by which the user came here: what a link resolves to may be mounted elsewhere on another host.
fn working_directory() -> Result<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|about| (about.dev(), about.ino()));
    match env::var_os("PWD").map(PathBuf::from) {
        Some(path) if path.is_absolute() && identity(&path) == identity(Path::new(".")) => Ok(path),
        _ => env::current_dir().context("cannot find the current directory"),
    }
}

/// Two programs may have the same name, so each gets a folder.
fn stored_name(index: usize, name: &OsStr) -> OsString {
    Path::new(&index.to_string()).join(Path::new(name).file_name().unwrap_or(name)).into_os_string()
}

fn files_to_copy(job: &Launch) -> Result<Vec<Rc<Vec<u8>>>> {
    let mut frames = Vec::new();
    let mut libraries = BTreeSet::new();
    let installed = crate::compiler::prefix()?.join("lib");
    for (index, program) in job.programs.iter().enumerate() {
        let name = &program.command[0];
        let path = crate::agent::locate(name, env::var_os("PATH").as_deref(), None).unwrap_or_else(|| name.into());
        let bytes = fs::read(&path).map_err(|error| Error::cannot_run(&path, "", error))?;
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::usage(format!("{} is over the 4 GiB that --copy can send", path.display())));
        }
        frames.push(frame(&ToAgent::Store { name: stored_name(index, name) }, &bytes));
        libraries.extend(crate::agent::libraries_for(&bytes));
    }
    for library in libraries {
        // One that is not installed beside us may still be installed there.
        if let Ok(bytes) = fs::read(installed.join(library)) {
            frames.push(frame(&ToAgent::Store { name: library.into() }, &bytes));
        }
    }
    Ok(frames)
}
