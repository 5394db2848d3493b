//! Starts the process of one rank.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, Pid, access};
use tempfile::TempDir;

use super::capture::Capture;
use super::local_world::LocalWorld;
use super::mpi_library;
use super::pmi::Session;
use super::rank::Rank;
use super::stdin::StdinPipe;
use super::variables::Variables;
use crate::error::Context;
use crate::link::{Executable, Invocation, World};
use crate::system::{ChildSetup, OpenFiles, cpu_set, own_program, reserve_descriptor};
use crate::tree::{Access, Target};
use crate::{Error, Result};

/// The least number of `PMI_FD`. Shell scripts use those below for files of their own.
const LEAST_PMI_DESCRIPTOR: i32 = 10;

/// The files that `--copy` sent. They are removed with this.
#[derive(Default)]
struct Store(Option<TempDir>);

impl Store {
    fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        let folder = match &mut self.0 {
            Some(folder) => folder,
            empty => {
                let private = fs::Permissions::from_mode(0o700);
                empty.insert(tempfile::Builder::new().prefix("ringmesh.").permissions(private).tempdir()?)
            }
        };
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        OpenOptions::new().write(true).create_new(true).mode(0o700).open(path)?.write_all(bytes)
    }

    fn folder(&self) -> Option<&Path> {
        self.0.as_ref().map(TempDir::path)
    }
}

pub(super) struct Spawner {
    /// The user's name for this host.
    pub host: String,
    access: Access,
    store: Store,
    open_files: Option<OpenFiles>,
    /// Keeps free the number under which each rank finds its PMI connection.
    pmi_descriptor: OwnedFd,
}

impl Spawner {
    pub(super) fn new(target: &Target, open_files: Option<OpenFiles>) -> io::Result<Spawner> {
        Ok(Spawner {
            host: crate::hosts::without_user(&target.name).to_owned(),
            access: target.access,
            store: Store::default(),
            open_files,
            pmi_descriptor: reserve_descriptor(LEAST_PMI_DESCRIPTOR)?,
        })
    }

    /// The launcher's own host has the original.
    pub(super) fn store(&mut self, name: &Path, bytes: &[u8]) -> Result<()> {
        let stored = if self.access == Access::Local { Ok(()) } else { self.store.add(name, bytes) };
        stored.context(format_args!("cannot copy {} to a temporary folder of {}", name.display(), self.host))
    }

    pub(super) fn clear_store(&mut self) {
        self.store = Store::default();
    }

    /// Whether so many ranks cannot each have two output streams, a control channel and a PMI connection.
    pub(super) fn is_short_of_descriptors(&self, ranks: usize) -> bool {
        getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(limit, _)| 4 * ranks as u64 + 64 > limit)
    }

    /// Starts the next rank of `world`, which is the host's `index`th, as the leader of a new process group.
    pub(super) fn spawn(&self, world: &mut LocalWorld, index: usize) -> Result<(Pid, Rank)> {
        let local_rank = world.next_local_rank();
        let (rank, program) = world.assignment.ranks[local_rank];
        let mut stdin = world.unstarted_inputs.remove(&rank);
        let mut command = self.command(world, local_rank)?;
        let spec = &world.spec;
        let cannot_start = format!("cannot start rank {rank} on {}", self.host);
        let (captures, takes_terminal) = connect(&mut command, spec, rank, &mut stdin).context(&cannot_start)?;
        let (pmi, pmi_end) = Session::open(rank, program).context(&cannot_start)?;
        if !takes_terminal {
            command.process_group(0);
        }
        let setup = ChildSetup {
            parent_death: Some(Signal::SIGKILL),
            cores: world.cpus[local_rank].as_deref().map(cpu_set),
            inherits: Some((pmi_end.as_raw_fd(), self.pmi_descriptor.as_raw_fd())),
            takes_terminal,
            open_files: self.open_files,
            ignores_keys: false,
        };
        let child = setup.spawn(&mut command);
        let child =
            child.map_err(|it| Error::cannot_run(command.get_program(), format_args!(" on {}", self.host), it))?;
        let pid = Pid::from_raw(child.id() as i32);
        let (number, pmi) = (world.first() + rank, Some(pmi));
        Ok((
            pid,
            Rank { number, world: index, program, pid: Some(pid), captures, stdin, channel: None, pmi, stopped: false },
        ))
    }

    fn command(&self, world: &LocalWorld, local_rank: usize) -> Result<Command> {
        let (spec, (rank, program)) = (&world.spec, world.assignment.ranks[local_rank]);
        let invocation = &spec.programs[program];
        let directory = self.directory(spec, invocation)?;
        let mut variables = Variables::inherited(spec, invocation, self.access);
        variables.describe_rank(world, local_rank, self.access, self.pmi_descriptor.as_raw_fd());
        self.choose_libraries(spec, &mut variables)?;

        let (executable, name) = match &invocation.executable {
            Executable::Ringmesh => (own_program(), None),
            Executable::Copied { stored, .. } if self.access != Access::Local => {
                (self.store.folder().unwrap_or(Path::new("")).join(stored), None)
            }
            Executable::Named(name) | Executable::Copied { name, .. } => {
                let first = spec.search_path.as_deref().and_then(|folders| locate(name, Some(folders), directory));
                (
                    first.or_else(|| locate(name, variables.get("PATH"), directory)).unwrap_or_else(|| name.into()),
                    Some(name),
                )
            }
        };
        let mut command = Command::new(&executable);
        if spec.debugged == Some(rank) {
            command = Command::new("gdb");
            command.args(["--quiet", "--return-child-result", "--args"]).arg(executable);
        } else if let Some(name) = name {
            command.arg0(name);
        }
        if let Some(directory) = directory {
            command.current_dir(directory);
            variables.set("PWD", directory);
        }
        command.args(&invocation.arguments).env_clear().envs(variables.into_pairs());
        Ok(command)
    }

    fn choose_libraries(&self, spec: &World, variables: &mut Variables) -> Result<()> {
        if let Some(folder) = self.store.folder() {
            let inherited = variables.get("LD_LIBRARY_PATH").into_iter().flat_map(env::split_paths);
            let folders = env::join_paths([folder.to_owned()].into_iter().chain(inherited)).map_err(Error::new)?;
            variables.set("LD_LIBRARY_PATH", folders);
        }
        let auditor = mpi_library::find_auditor(self.store.folder()).filter(|_| !spec.keeps_mpi_library);
        mpi_library::set_auditor(variables, auditor.as_deref())
    }

    /// Checked here, since the error of a failed start would not say whether the directory or the program is at fault.
    fn directory<'a>(&'a self, spec: &'a World, invocation: &'a Invocation) -> Result<Option<&'a Path>> {
        let launchers = spec.launcher_directory.as_ref().filter(|_| self.access != Access::Local);
        let Some(directory) = invocation.directory.as_ref().or(launchers).map(Path::new) else { return Ok(None) };
        match (access(&directory.join("."), AccessFlags::X_OK), self.store.folder()) {
            // With no shared disk, the user's directory is not expected to exist.
            (Err(_), Some(folder)) => Ok(Some(folder)),
            (outcome, _) => outcome.map(|()| Some(directory)).context(format_args!(
                "cannot enter the directory {} on {}",
                directory.display(),
                self.host
            )),
        }
    }
}

/// Connects the standard streams. Also returns whether all three are one terminal, which the rank should control.
fn connect(
    command: &mut Command,
    spec: &World,
    rank: u32,
    stdin: &mut Option<StdinPipe>,
) -> io::Result<([Option<Capture>; 2], bool)> {
    let is_debugged = spec.debugged == Some(rank);
    let (output, stdout) = Capture::open(spec.capturing.terminals[0])?;
    let output = if is_debugged { output.unbuffered() } else { output };
    let takes_terminal = is_debugged && spec.relays_keys;
    let input = match (stdin, output.source()) {
        (Some(stdin), Some(terminal)) if takes_terminal => {
            stdin.connect_to(terminal.try_clone()?);
            stdout.try_clone()?.into()
        }
        (Some(stdin), _) => stdin.connect()?.into(),
        (None, _) if spec.readers.contains(rank) => Stdio::inherit(),
        (None, _) => Stdio::null(),
    };
    let (error, stderr) = match spec.capturing.merged || takes_terminal {
        true => (None, stdout.try_clone()?),
        false => Capture::open(spec.capturing.terminals[1]).map(|(error, stderr)| (Some(error), stderr))?,
    };
    command.stdin(input).stdout(stdout).stderr(stderr);
    Ok(([Some(output), error], takes_terminal))
}

/// Where a bare name leads: to `search_path` as in a shell, and then, as with every `mpiexec`, to the directory.
pub(crate) fn locate(name: &OsStr, search_path: Option<&OsStr>, directory: Option<&Path>) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return None;
    }
    let folders = search_path.into_iter().flat_map(env::split_paths).chain([PathBuf::from(".")]);
    folders.map(|folder| Path::new(".").join(folder).join(name)).find(|candidate| {
        let path = directory.unwrap_or(Path::new("")).join(candidate);
        path.is_file() && access(&path, AccessFlags::X_OK).is_ok()
    })
}
