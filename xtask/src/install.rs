//! Builds the command and the C libraries, and lays them out under a prefix.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// Which of cargo's profiles to build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    /// Quick to build, for tests.
    Debug,
    /// What users run.
    Release,
}

struct Library {
    folder: &'static str,
    /// What follows `-l`, and the name of its pkg-config file.
    name: &'static str,
    soname: &'static str,
    description: &'static str,
}

const PACKAGES: [&str; 3] = ["ringmesh-launcher", "ringmesh-mpi", "ringmesh-eccl"];
const COMMAND_LINKS: [&str; 4] = ["mpiexec", "mpirun", "mpicc", "mpicxx"];
const LIBRARIES: [Library; 2] = [
    Library { folder: "mpi", name: "mpi_abi", soname: "libmpi_abi.so.1", description: "The MPI standard ABI" },
    Library { folder: "eccl", name: "eccl", soname: "libeccl.so", description: "The collective C API" },
];

/// Makes `bin/`, `include/` and `lib/` under `prefix`.
///
/// Each file is replaced in one step, so running jobs and other installs into the same prefix are not disturbed.
pub fn install(prefix: &Path, profile: Profile) -> io::Result<()> {
    let (bin, include, lib) = (prefix.join("bin"), prefix.join("include"), prefix.join("lib"));
    for folder in [&bin, &include, &lib.join("pkgconfig")] {
        fs::create_dir_all(folder).map_err(about(folder))?;
    }
    let built = build(profile, &["ringmesh"])?;

    let command = built.get("ringmesh").ok_or_else(|| io::Error::other("cargo built no ringmesh command"))?;
    copy(command, &bin.join("ringmesh"))?;
    for name in COMMAND_LINKS {
        replace(&bin.join(name), |path| symlink("ringmesh", path))?;
    }
    for library in &LIBRARIES {
        let file_name = format!("lib{}.so", library.name);
        let Some(file) = built.get(&file_name) else { continue };
        copy(file, &lib.join(library.soname))?;
        if file_name != library.soname {
            replace(&lib.join(file_name), |path| symlink(library.soname, path))?;
        }
        let headers = repository().join(library.folder).join("include");
        for header in fs::read_dir(&headers).map_err(about(&headers))? {
            let header = header?;
            copy(&header.path(), &include.join(header.file_name()))?;
        }
        replace(&lib.join(format!("pkgconfig/{}.pc", library.name)), |path| fs::write(path, pkg_config(library)))?;
    }
    Ok(())
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

/// One build for the libraries and these programs. Returns its files by name, wherever cargo's settings put them.
pub(crate) fn build(profile: Profile, programs: &[&str]) -> io::Result<HashMap<String, PathBuf>> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository()).args(["build", "--message-format=json-render-diagnostics"]);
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

fn pkg_config(library: &Library) -> String {
    let Library { name, description, .. } = library;
    format!(
        "prefix=${{pcfiledir}}/../..\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
         Name: {name}\nDescription: {description} on ringmesh\nVersion: {}\n\
         Cflags: -I${{includedir}}\nLibs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{name}\n",
        env!("CARGO_PKG_VERSION")
    )
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    replace(to, |path| fs::copy(from, path).map(drop))
}

/// Makes the file beside its place and renames it: writing into a library would crash the programs that use it.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let mut fresh = path.as_os_str().to_owned();
    fresh.push(format!(".{}.new", std::process::id()));
    let outcome = make(Path::new(&fresh)).and_then(|()| fs::rename(&fresh, path));
    if outcome.is_err() {
        let _ = fs::remove_file(&fresh);
    }
    outcome.map_err(about(path))
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
