//! Builds the command and the C libraries, and lays them out under a prefix.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use crate::fortran;
use crate::front::{CORE, Exports, link};

/// Which of cargo's profiles to build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    /// Quick to build, for tests.
    Debug,
    /// What users run.
    Release,
}

/// A library that programs link.
struct Library {
    /// What follows `-l` where it is at home.
    name: &'static str,
    soname: &'static str,
    /// Other names for it.
    aliases: &'static [&'static str],
    /// The C files in `library/c` that it holds besides its functions.
    sources: &'static [&'static str],
}

const LIBRARIES: [Library; 4] = [
    Library { name: "eccl", soname: "libeccl.so", aliases: &[], sources: &[] },
    Library { name: "mpi_abi", soname: "libmpi_abi.so.1", aliases: &["libmpi_abi.so", "libmpi.so"], sources: &[] },
    Library { name: "mpi", soname: "libmpi.so.12", aliases: &["libmpich.so.12"], sources: &["mpich_symbols.c"] },
    // Empty: MPICH's wrapper links it into every C++ program, but MPI-3 removed the bindings that it held.
    Library { name: "mpicxx", soname: "libmpicxx.so.12", aliases: &["libmpichcxx.so.12"], sources: &[] },
];

/// The C files of the library through which the launcher substitutes these for another MPI's.
const AUDITOR_SOURCES: [&str; 6] =
    ["audit/elf.c", "audit/hooks.c", "audit/lazy_binding.c", "audit/names.c", "audit/static_tls.c", "audit/system.c"];

/// The name of each pkg-config file, the library that it links, and its description.
const PKG_CONFIG: [[&str; 3]; 7] = [
    ["mpich", "mpi_abi", "MPI, for builds that ask for MPICH"],
    ["mpi", "mpi_abi", "MPI"],
    ["mpi-c", "mpi_abi", "MPI for C"],
    ["mpi-cxx", "mpi_abi", "MPI for C++"],
    ["mpi-fort", "mpifort_abi -lmpi_abi", "MPI for Fortran"],
    ["mpi_abi", "mpi_abi", "The MPI standard ABI"],
    ["eccl", "eccl", "The collective C API"],
];

const PACKAGES: [&str; 3] = ["ringmesh-launcher", "ringmesh-library", "ringmesh-fortran"];
const COMMAND_LINKS: &[&str] =
    &["mpiexec", "mpiexec.hydra", "mpirun", "mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"];
const HEADER_FOLDERS: [&str; 2] = ["mpi/include", "eccl/include"];

/// Makes `bin/`, `include/`, `lib/` and `share/man/` under `prefix`.
///
/// Each file is replaced in one step, so running jobs and other installs into the same prefix are not disturbed.
pub fn install(prefix: &Path, profile: Profile) -> io::Result<()> {
    install_portable(prefix, profile, &[])?;
    fortran::install_modules(prefix)
}

/// All but the Fortran modules, which fit only one compiler. `settings` are variables for cargo.
pub(crate) fn install_portable(prefix: &Path, profile: Profile, settings: &[(String, OsString)]) -> io::Result<()> {
    let (bin, include, lib) = (prefix.join("bin"), prefix.join("include"), prefix.join("lib"));
    for folder in [&bin, &include, &lib.join("pkgconfig")] {
        fs::create_dir_all(folder).map_err(about(folder))?;
    }
    let built = build(profile, &["ringmesh"], settings)?;
    let built = |name| built.get(name).ok_or_else(|| io::Error::other(format!("cargo built no {name}")));

    copy(built("ringmesh")?, &bin.join("ringmesh"))?;
    for name in COMMAND_LINKS {
        replace(&bin.join(name), |path| symlink("ringmesh", path))?;
    }
    copy(built("libringmesh_library.so")?, &lib.join(CORE))?;
    let exports = Exports::read(&lib)?;
    for Library { name, soname, aliases, sources } in LIBRARIES {
        exports.make_front(&lib, name, soname, sources)?;
        for alias in aliases {
            replace(&lib.join(alias), |path| symlink(soname, path))?;
        }
    }
    fortran::install(prefix, built("libringmesh_fortran.so")?, &exports)?;
    link(&lib.join("libringmesh-audit.so"), &AUDITOR_SOURCES, |cc| {
        cc.args(["-fvisibility=hidden", "-Wl,-z,defs"]);
    })?;
    copy(&repository().join("library/valgrind.supp"), &lib.join("ringmesh-valgrind.supp"))?;
    for headers in HEADER_FOLDERS.map(|folder| repository().join(folder)) {
        for header in fs::read_dir(&headers).map_err(about(&headers))? {
            let header = header?;
            copy(&header.path(), &include.join(header.file_name()))?;
        }
    }
    for [name, library, description] in PKG_CONFIG {
        let text = pkg_config(name, library, description);
        replace(&lib.join(format!("pkgconfig/{name}.pc")), |path| fs::write(path, text))?;
    }
    crate::man::install_pages(prefix)
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

/// One build for the libraries and these programs. Returns its files by name, wherever cargo's settings put them.
pub(crate) fn build(
    profile: Profile,
    programs: &[&str],
    settings: &[(String, OsString)],
) -> io::Result<HashMap<String, PathBuf>> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository()).args(["build", "--message-format=json-render-diagnostics"]);
    cargo.envs(settings.iter().cloned());
    cargo.arg("--lib").args(programs.iter().flat_map(|program| ["--bin", program]));
    match profile {
        Profile::Release => cargo.arg("--release").args(PACKAGES.iter().flat_map(|package| ["--package", package])),
        // With these two, every dependency gets the features that it has under `cargo test --workspace`, so that
        // nothing which that has built is built again.
        Profile::Debug => cargo.args(["--workspace", "--examples", "--quiet"]),
    };
    // Cargo sets these for the program that calls us; build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.stderr(Stdio::inherit()).output().map_err(about(Path::new("cargo")))?;
    if !output.status.success() {
        return Err(io::Error::other("the build failed"));
    }
    let mut files = HashMap::new();
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let Ok(message) = serde_json::from_str::<serde_json::Value>(line) else { continue };
        for file in message["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str()) {
            let name = Path::new(file).file_name().and_then(OsStr::to_str).unwrap_or_default();
            files.insert(name.to_owned(), PathBuf::from(file));
        }
    }
    Ok(files)
}

fn pkg_config(name: &str, library: &str, description: &str) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
         Name: {name}\nDescription: {description} on ringmesh\nVersion: {}\n\
         Cflags: -I${{includedir}}\nLibs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{library}\n",
        env!("CARGO_PKG_VERSION")
    )
}

pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    replace(to, |path| fs::copy(from, path).map(drop))
}

/// Makes the file beside its place and renames it: writing into a library would crash the programs that use it.
pub(crate) fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let mut fresh = path.as_os_str().to_owned();
    fresh.push(format!(".{}.new", std::process::id()));
    let outcome = make(Path::new(&fresh)).and_then(|()| fs::rename(&fresh, path));
    if outcome.is_err() {
        let _ = fs::remove_file(&fresh);
    }
    outcome.map_err(about(path))
}

pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
