//! Makes a rank load this install's MPI library, whichever one its program was built with.
//!
//! A run path beats `LD_LIBRARY_PATH`, and a preloaded library would take the calls of programs of the other ABI. So the
//! choice is made in each process, by the auditor of the dynamic linker that `library/c/audit` builds.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::variables::Variables;
use crate::{Error, Result};

const AUDITOR: &str = "libringmesh-audit.so";

/// Keeps valgrind from reporting a fault that glibc has with any auditor.
const SUPPRESSIONS: &str = "ringmesh-valgrind.supp";

/// The auditor that `--copy` sent to `store`, or else the one installed with us. `cargo install` installs none.
pub(super) fn find_auditor(store: Option<&Path>) -> Option<PathBuf> {
    let installed = crate::compiler::prefix().ok().map(|prefix| prefix.join("lib"));
    store.into_iter().chain(installed.as_deref()).map(|folder| folder.join(AUDITOR)).find(|path| path.exists())
}

/// Gives a rank `auditor` in place of any that an outer job set.
pub(super) fn set_auditor(variables: &mut Variables, auditor: Option<&Path>) -> Result<()> {
    let inherited = variables.get("LD_AUDIT").unwrap_or_default();
    let others = env::split_paths(inherited).filter(|path| path.file_name().is_some_and(|name| name != AUDITOR));
    let list = env::join_paths(others.chain(auditor.map(Path::to_owned))).map_err(|_| {
        Error::new(
            "the path of this install has a colon, so LD_AUDIT cannot name it: move it, or pass --keep-mpi-library",
        )
    })?;
    if list.is_empty() {
        variables.remove("LD_AUDIT");
    } else {
        variables.set("LD_AUDIT", list);
    }
    if let Some(auditor) = auditor {
        // The user's own options come last, and so win.
        let options = [valgrind_option(auditor)].into_iter().chain(variables.get("VALGRIND_OPTS").map(OsStr::to_owned));
        variables.set("VALGRIND_OPTS", Vec::from_iter(options).join(OsStr::new(" ")));
    }
    Ok(())
}

/// valgrind splits its variable at spaces. The other option avoids the fault, but leaves each thread's storage unfreed.
fn valgrind_option(auditor: &Path) -> OsString {
    let file = auditor.with_file_name(SUPPRESSIONS);
    match file.to_str().filter(|path| !path.contains(char::is_whitespace) && file.exists()) {
        Some(path) => format!("--suppressions={path}").into(),
        None => "--run-libc-freeres=no".into(),
    }
}

/// The files of `lib/` that `--copy` sends along with a program: all, if it names an MPI library or `libeccl.so`.
pub(crate) fn libraries_for(program: &[u8]) -> Vec<&'static str> {
    const ALL: &[&str] = &[
        AUDITOR,
        SUPPRESSIONS,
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
