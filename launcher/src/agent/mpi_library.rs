//! Makes a rank load this install's MPI library, whichever one its program was built with.
//!
//! A run path beats `LD_LIBRARY_PATH`, and a preloaded library would take the calls of programs of the other ABI. So the
//! choice is made in each process, by the auditor of the dynamic linker that `library/c/audit` builds.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Error, Result};

const AUDITOR: &str = "libringmesh-audit.so";

/// With any auditor, glibc's clean-up for valgrind frees memory that is not from `malloc`, which valgrind reports.
const VALGRIND_OPTION: &str = "--run-libc-freeres=no";

/// The auditor that `--copy` sent to `store`, or else the one installed with us. `cargo install` installs none.
pub(super) fn find_auditor(store: Option<&Path>) -> Option<PathBuf> {
    let installed = crate::compiler::prefix().ok().map(|prefix| prefix.join("lib"));
    store.into_iter().chain(installed.as_deref()).map(|folder| folder.join(AUDITOR)).find(|path| path.exists())
}

/// Gives a rank `auditor` in place of any that an outer job set. `variable` reads the rank's environment.
pub(super) fn set_auditor(
    command: &mut Command,
    auditor: Option<&Path>,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Result<()> {
    let inherited = variable("LD_AUDIT").unwrap_or_default();
    let others = env::split_paths(&inherited).filter(|path| path.file_name().is_some_and(|name| name != AUDITOR));
    let list = env::join_paths(others.chain(auditor.map(Path::to_owned))).map_err(|_| {
        Error::new(
            "the path of this install has a colon, so LD_AUDIT cannot name it: move it, or pass --keep-mpi-library",
        )
    })?;
    if list.is_empty() {
        command.env_remove("LD_AUDIT");
        return Ok(());
    }
    // The user's own options come last, and so win.
    let options = [VALGRIND_OPTION.into()].into_iter().chain(variable("VALGRIND_OPTS")).collect::<Vec<OsString>>();
    command.env("LD_AUDIT", list).env("VALGRIND_OPTS", options.join(OsStr::new(" ")));
    Ok(())
}

/// The files of `lib/` that `--copy` sends along with a program: all, if it names an MPI library or `libeccl.so`.
pub(crate) fn libraries_for(program: &[u8]) -> Vec<&'static str> {
    const ALL: &[&str] = &[
        AUDITOR,
        "libeccl.so",
        "libmpi.so.12",
        "libmpi_abi.so.1",
        "libmpicxx.so.12",
        "libmpifort.so.12",
        "libmpifort_abi.so.1",
        "libringmesh-fortran-mpich.so",
        "libringmesh-fortran.so",
        "libringmesh.so.0",
    ];
    let occurs = |name: &[u8]| program.windows(name.len()).any(|window| window == name);
    if occurs(b"libmpi") || occurs(b"libeccl.so") { ALL.to_vec() } else { Vec::new() }
}
