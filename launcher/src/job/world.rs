//! The parts of a world's description that come from the launcher's options and surroundings.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ringmesh_bootstrap::control::AGENT_VARIABLE;

use super::nodes::Node;
use super::{Launch, Program};
use crate::cli::Variable;
use crate::environment::is_ours;
use crate::error::Context;
use crate::link::{EVERY_NODE, Environment, Executable, Frame, Invocation, ToAgent};
use crate::placement::Plan;
use crate::tree::Access;
use crate::{Error, Result};

/// PyTorch's usual `MASTER_PORT`, for a host that found no free one.
const USUAL_MASTER_PORT: u16 = 29500;

/// What the options set.
pub(super) fn environment(job: &Launch) -> Environment {
    let settings = job.options.settings().map(|(name, value)| (name.into(), value));
    settings.chain(job.options.variables.iter().filter_map(Variable::resolve)).collect()
}

/// What remote ranks get of ours.
pub(super) fn launcher_environment(job: &Launch) -> Environment {
    let is_sent = |name: &OsString| !job.options.foreign.withholds_environment || is_ours(name);
    env::vars_os().filter(|(name, _)| is_sent(name)).collect()
}

/// Where PyTorch's ranks meet: on the host of rank 0. A value that the user has set stands, but not that of an outer job.
pub(super) fn add_torch_master(environment: &mut Environment, first: &Node, hosts: usize) {
    let address = match first.target.access {
        _ if hosts == 1 => "127.0.0.1".to_owned(),
        Access::Local => ringmesh_bootstrap::host_name(),
        _ => first.host().to_owned(),
    };
    let port = first.facts.free_port.unwrap_or(USUAL_MASTER_PORT).to_string();
    for (name, value) in [("MASTER_ADDR", address), ("MASTER_PORT", port)] {
        if env::var_os(AGENT_VARIABLE).is_some() || env::var_os(name).is_none_or(|value| value.is_empty()) {
            environment.insert(0, (name.into(), value.into()));
        }
    }
}

/// `--copy` applies to the first world only.
pub(super) fn invocations(job: &Launch, programs: &[Program], is_first: bool) -> Result<Vec<Invocation>> {
    let invocation = |(index, program): (usize, &Program)| {
        let directory = match program.directory.as_ref().or(job.options.directory.as_ref()) {
            Some(directory) if directory.is_relative() => Some(working_directory()?.join(directory)),
            directory => directory.cloned(),
        };
        let name = program.command[0].clone();
        Ok(Invocation {
            executable: match is_first {
                true if job.runs_ringmesh => Executable::Ringmesh,
                true if job.options.copy => Executable::Copied { stored: stored_name(index, &name), name },
                _ => Executable::Named(name),
            },
            arguments: program.command[1..].to_vec(),
            environment: program.environment.iter().filter_map(Variable::resolve).collect(),
            withholds_environment: program.withholds_environment,
            directory: directory.map(PathBuf::into_os_string),
        })
    };
    programs.iter().enumerate().map(invocation).collect()
}

/// The path by which the user came here: what a link resolves to may be mounted elsewhere on another host.
pub(super) fn working_directory() -> Result<PathBuf> {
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

/// The frames of `--copy`, each of which crosses every link once.
pub(super) fn files_to_copy(job: &Launch, plan: &Plan) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    if !job.options.copy || job.runs_ringmesh || plan.hosts.iter().all(|host| host.access == Access::Local) {
        return Ok(frames);
    }
    let mut libraries = BTreeSet::new();
    let installed = crate::compiler::prefix()?.join("lib");
    for (index, program) in job.programs.iter().enumerate() {
        let name = &program.command[0];
        let path = crate::agent::locate(name, env::var_os("PATH").as_deref(), None).unwrap_or_else(|| name.into());
        let bytes = fs::read(&path).map_err(|error| Error::cannot_run(&path, "", error))?;
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::usage(format!("{} is over the 4 GiB that --copy can send", path.display())));
        }
        frames.push(Frame::new(EVERY_NODE, &ToAgent::Store { name: stored_name(index, name) }, &bytes));
        libraries.extend(crate::agent::libraries_for(&bytes));
    }
    for library in libraries {
        // One that is not installed beside us may still be installed there.
        if let Ok(bytes) = fs::read(installed.join(library)) {
            frames.push(Frame::new(EVERY_NODE, &ToAgent::Store { name: library.into() }, &bytes));
        }
    }
    Ok(frames)
}
