//! Starts the process of one rank.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use nix::unistd::{AccessFlags, Pid, access};
use ringmesh_bootstrap::control::{AGENT_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};
use tempfile::TempDir;

use super::capture::Capture;
use super::{binding, mpi_library};
use crate::error::Context;
use crate::link::{Assignment, Executable, Invocation};
use crate::system::{ChildSetup, OpenFiles, own_program};
use crate::{Error, Result};

/// The files that `--copy` sent. They are removed with this.
#[derive(Default)]
pub(super) struct Store(Option<TempDir>);

impl Store {
    pub(super) fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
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
    pub assignment: Assignment,
    socket_name: String,
    store: Store,
    core_shares: Option<Vec<Vec<usize>>>,
    open_files: Option<OpenFiles>,
}

impl Spawner {
    pub(super) fn new(mut assignment: Assignment, socket_name: String, store: Store) -> Spawner {
        assignment.welcome.cores = ringmesh_bootstrap::usable_cores();
        let shares = || binding::core_shares(assignment.ranks.len(), assignment.welcome.cores);
        let core_shares = assignment.binds.then(shares).flatten();
        Spawner { assignment, socket_name, store, core_shares, open_files: OpenFiles::raise() }
    }

    /// Starts the rank at `position` among this host's, as the leader of a new process group.
    pub(super) fn spawn(&self, position: usize, input: Stdio) -> Result<(Pid, [Option<Capture>; 2])> {
        let Assignment { host, ranks, programs, capturing, welcome, .. } = &self.assignment;
        let (rank, program) = ranks[position];
        let invocation = &programs[program];
        let directory = self.directory(invocation)?;
        let executable = self.executable(invocation, directory);

        let mut command = Command::new(&executable);
        if let Executable::Named(name) = &invocation.executable {
            command.arg0(name);
        }
        command.args(&invocation.arguments).stdin(input).process_group(0);
        command.envs(self.assignment.environment.iter().chain(&invocation.environment).cloned());
        if let Some(directory) = directory {
            command.current_dir(directory).env("PWD", directory);
        }
        if let Some(folder) = self.store.folder() {
            let inherited = self.variable(invocation, "LD_LIBRARY_PATH");
            let folders = [folder.to_owned()].into_iter().chain(inherited.iter().flat_map(env::split_paths));
            command.env("LD_LIBRARY_PATH", env::join_paths(folders).map_err(Error::new)?);
        }
        let auditor = mpi_library::find_auditor(self.store.folder()).filter(|_| !self.assignment.keeps_mpi_library);
        mpi_library::set_auditor(&mut command, auditor.as_deref(), |name| self.variable(invocation, name))?;
        command.env(AGENT_VARIABLE, &self.socket_name);
        command.env(RANK_VARIABLE, rank.to_string()).env(SIZE_VARIABLE, welcome.size.to_string());
        command.env("RINGMESH_LOCAL_RANK", position.to_string()).env("RINGMESH_LOCAL_SIZE", ranks.len().to_string());

        let mut connect = || -> io::Result<_> {
            let (output, stdout) = Capture::open(capturing.terminals[0])?;
            let (error, stderr) = match capturing.merged {
                true => (None, stdout.try_clone()?),
                false => Capture::open(capturing.terminals[1]).map(|(error, stderr)| (Some(error), stderr))?,
            };
            command.stdout(stdout).stderr(stderr);
            Ok([Some(output), error])
        };
        let captures = connect().context(format_args!("cannot start rank {rank} on {host}"))?;
        let setup = ChildSetup {
            parent_death: Some(Signal::SIGKILL),
            cores: self.core_shares.as_ref().map(|shares| binding::as_set(&shares[position])),
            open_files: self.open_files,
            ignores_keys: false,
        };
        match setup.spawn(&mut command) {
            Ok(child) => Ok((Pid::from_raw(child.id() as i32), captures)),
            Err(error) => Err(Error::cannot_run(&executable, format_args!(" on {host}"), error)),
        }
    }

    /// Checked here, since the error of a failed start would not say whether the directory or the program is at fault.
    fn directory<'a>(&'a self, invocation: &'a Invocation) -> Result<Option<&'a Path>> {
        let Some(directory) = invocation.directory.as_deref().map(Path::new) else { return Ok(None) };
        match (access(&directory.join("."), AccessFlags::X_OK), self.store.folder()) {
            // With no shared disk, the user's directory is not expected to exist.
            (Err(_), Some(folder)) => Ok(Some(folder)),
            (outcome, _) => outcome.map(|()| Some(directory)).context(format_args!(
                "cannot enter the directory {} on {}",
                directory.display(),
                self.assignment.host
            )),
        }
    }

    fn executable(&self, invocation: &Invocation, directory: Option<&Path>) -> PathBuf {
        match &invocation.executable {
            Executable::Ringmesh => own_program(),
            Executable::Stored(name) => self.store.folder().unwrap_or(Path::new("")).join(name),
            Executable::Named(name) => {
                locate(name, self.variable(invocation, "PATH").as_deref(), directory).unwrap_or_else(|| name.into())
            }
        }
    }

    /// A variable as the rank will see it.
    fn variable(&self, invocation: &Invocation, name: &str) -> Option<OsString> {
        let given = self.assignment.environment.iter().chain(&invocation.environment).rfind(|(key, _)| key == name);
        given.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
    }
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
