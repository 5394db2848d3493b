//! The one error type of the launcher: a sentence for the user and an exit status.

use std::fmt::Display;
use std::path::Path;
use std::{env, io};

use serde::{Deserialize, Serialize};

/// Why a command failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Names the cause. It is empty if that has been said already.
    pub message: String,
    /// What the command exits with.
    pub status: u8,
}

/// The result of everything in the launcher that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// A failure at run time, with status 1.
    pub fn new(message: impl Display) -> Error {
        Error::with_status(1, message)
    }

    /// A mistake in the command line or in a file that it names, with status 2.
    pub fn usage(message: impl Display) -> Error {
        Error::with_status(2, message)
    }

    pub(crate) fn with_status(status: u8, message: impl Display) -> Error {
        Error { message: message.to_string(), status }
    }

    /// A program that could not be started, with the status that a shell would give. `aside` follows its name.
    pub(crate) fn cannot_run(program: impl AsRef<Path>, aside: impl Display, cause: io::Error) -> Error {
        let program = program.as_ref();
        // A search of PATH also says "permission denied" when the program is nowhere, and some folder is closed to us.
        let was_searched_for = program.parent() == Some(Path::new("")) && cause.raw_os_error() == Some(libc::EACCES);
        let is_in_path = |path| env::split_paths(&path).any(|folder| folder.join(program).exists());
        let is_absent = was_searched_for && !env::var_os("PATH").is_some_and(is_in_path);
        let cause = if is_absent { io::Error::from_raw_os_error(libc::ENOENT) } else { cause };
        let status = match cause.raw_os_error() {
            Some(libc::ENOENT | libc::ENOTDIR) => 127,
            Some(libc::EACCES | libc::ENOEXEC | libc::EISDIR) => 126,
            _ => 1,
        };
        Error::with_status(status, format!("cannot run {}{aside}: {}", program.display(), explain(&cause)))
    }
}

impl From<ringmesh_bootstrap::Error> for Error {
    fn from(error: ringmesh_bootstrap::Error) -> Error {
        match error.kind() {
            ringmesh_bootstrap::ErrorKind::InvalidArgument => Error::usage(error),
            _ => Error::new(error),
        }
    }
}

impl From<ringmesh::Error> for Error {
    fn from(error: ringmesh::Error) -> Error {
        Error::new(error)
    }
}

/// The system's words for an error, with the cure where a limit is the cause.
pub(crate) fn explain(error: &io::Error) -> String {
    let Some(code) = error.raw_os_error() else { return error.to_string() };
    let words = nix::errno::Errno::from_raw(code).desc();
    match code {
        libc::EMFILE => format!("{words} (out of file descriptors: raise `ulimit -n`, or run fewer ranks on a host)"),
        libc::EAGAIN => format!("{words} (out of processes: raise `ulimit -u`, or run fewer ranks on a host)"),
        _ => words.to_owned(),
    }
}

/// Says what was being done when a system call failed.
pub(crate) trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format!("{doing}: {}", explain(&error.into()))))
    }
}
