//! Installs the Fortran bindings. Only the module files need a Fortran compiler.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use ringmesh_fortran_generator::{self as generator, Abi};

use crate::front::Exports;
use crate::install::{about, copy, replace};

/// The Fortran library of one ABI.
struct Library {
    abi: Abi,
    soname: &'static str,
    alias: &'static str,
    /// Its copy of the crate `ringmesh-fortran`. A shared one could be bound to only one ABI in a process.
    bindings: &'static str,
    c_library: &'static str,
}

const LIBRARIES: [Library; 2] = [
    Library {
        abi: Abi::Standard,
        soname: "libmpifort_abi.so.1",
        alias: "libmpifort_abi.so",
        bindings: "libringmesh-fortran.so",
        c_library: "libmpi_abi.so.1",
    },
    Library {
        abi: Abi::Mpich,
        soname: "libmpifort.so.12",
        alias: "libmpichfort.so.12",
        bindings: "libringmesh-fortran-mpich.so",
        c_library: "libmpi.so.12",
    },
];

/// Adds to a prefix that has the C libraries. `built` is what cargo made of the crate `ringmesh-fortran`.
pub(crate) fn install(prefix: &Path, built: &Path, exports: &Exports) -> io::Result<()> {
    let (include, lib) = (prefix.join("include"), prefix.join("lib"));
    for Library { abi, soname, alias, bindings, c_library } in LIBRARIES {
        copy(built, &lib.join(bindings))?;
        let data = tempfile::Builder::new().suffix(".c").tempfile()?;
        fs::write(&data, generator::front_data(abi))?;
        exports.link_front(&lib.join(soname), &generator::front_functions(abi), &[], |cc| {
            // The bindings have no soname, so a path would be recorded as it is.
            cc.arg(data.path()).arg("-L").arg(&lib).arg(format!("-l:{bindings}")).arg(lib.join(c_library));
        })?;
        replace(&lib.join(alias), |path| symlink(soname, path))?;
    }
    replace(&lib.join("libmpifort.so"), |path| symlink("libmpifort_abi.so.1", path))?;
    replace(&include.join("mpif.h"), |path| fs::write(path, generator::mpif_h()))?;
    replace(&include.join("mpi_modules.F90"), |path| fs::write(path, generator::modules()))
}

/// Has `mpifort` make the modules for the default compiler, if there is one, and puts them where `-I` finds them.
pub(crate) fn install_modules(prefix: &Path) -> io::Result<()> {
    let (mpifort, include) = (prefix.join("bin/mpifort"), prefix.join("include"));
    let answer = Command::new(&mpifort).arg("--showme:moddir").stderr(Stdio::inherit()).output();
    let answer = answer.map_err(about(&mpifort))?.stdout;
    let folder = shlex::split(&String::from_utf8_lossy(&answer)).and_then(|mut words| words.pop());
    let Some(folder) = folder.map(PathBuf::from) else { return Ok(()) };
    for file in fs::read_dir(&folder).map_err(about(&folder))? {
        let file = file?;
        if file.path().extension().is_some_and(|extension| extension == "mod") {
            copy(&file.path(), &include.join(file.file_name()))?;
        }
    }
    Ok(())
}
