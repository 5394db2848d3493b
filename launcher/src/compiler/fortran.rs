//! The module files of `use mpi` and `use mpi_f08`. They suit only one compiler, so each gets its own on first use.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::error::Context;
use crate::{Error, Result};

/// The source of all modules, in the prefix's `include/`.
const SOURCE: &str = "mpi_modules.F90";

/// Module files that are ready for use.
pub(super) struct Modules {
    pub folder: PathBuf,
    /// Whether programs need `libmpi_modules.a` from the folder. What gfortran needs is in our shared library.
    pub has_library: bool,
}

/// Finds or makes the modules for a compiler. `None` if it cannot be run, which the caller will find out.
pub(super) fn modules(prefix: &Path, compiler: &[String]) -> Result<Option<Modules>> {
    let version = command(compiler).arg("--version").env("LC_ALL", "C").output();
    let Ok(version) = version.map(|output| output.stdout) else { return Ok(None) };
    let source = prefix.join("include").join(SOURCE);
    let text = fs::read(&source).context(format_args!("cannot read {}", source.display()))?;

    let mut hasher = DefaultHasher::new();
    (&version, text).hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    let has_library = !version.starts_with(b"GNU Fortran");

    let homes: Vec<_> = [prefix.join("lib/fortran")].into_iter().chain(user_cache()).collect();
    if let Some(folder) = homes.iter().map(|home| home.join(&name)).find(|folder| folder.is_dir()) {
        return Ok(Some(Modules { folder, has_library }));
    }
    let scratch_in = |home| Some((home, fs::create_dir_all(home).and_then(|()| tempfile::tempdir_in(home)).ok()?));
    let Some((home, scratch)) = homes.iter().find_map(scratch_in) else {
        let tried: Vec<_> = homes.iter().map(|home| home.display().to_string()).collect();
        return Err(Error::new(format!("cannot write to {}: set XDG_CACHE_HOME", tried.join(" or "))));
    };
    compile(compiler, &source, scratch.path(), has_library)?;

    // Renaming publishes all files at once. In a parallel build it fails for all but the first.
    let folder = home.join(name);
    let published = fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755))
        .and_then(|()| fs::rename(scratch.path(), &folder));
    if !folder.is_dir() {
        published.context(format_args!("cannot make {}", folder.display()))?;
    }
    Ok(Some(Modules { folder, has_library }))
}

/// For a prefix that the user cannot write to.
fn user_cache() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("ringmesh/fortran"))
}

/// Without the flags in the compiler's command: one such as `-fdefault-integer-8` would change the interfaces.
fn command(compiler: &[String]) -> Command {
    // The modules are compiled in another folder.
    let located = |word: &String| match word.contains('/') {
        true => std::path::absolute(word).unwrap_or_else(|_| word.into()),
        false => word.into(),
    };
    let mut command = Command::new(located(&compiler[0]));
    command.args(compiler[1..].iter().take_while(|word| !word.starts_with('-')).map(located)).stdin(Stdio::null());
    command
}

fn compile(compiler: &[String], source: &Path, folder: &Path, with_library: bool) -> Result<()> {
    let run = |command: &mut Command| {
        let program = command.get_program().display().to_string();
        let output = command.current_dir(folder).output().context(format_args!("cannot run {program}"))?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        let complaints: Vec<_> = complaints.lines().take(10).collect();
        let failure = || Error::new(format!("{program} failed on {}:\n{}", source.display(), complaints.join("\n")));
        output.status.success().then_some(()).ok_or_else(failure)
    };
    if !with_library {
        return run(command(compiler).arg("-fsyntax-only").arg(source));
    }
    run(command(compiler).args(["-c", "-fPIC", "-o", "mpi_modules.o"]).arg(source))?;
    run(Command::new("ar").args(["rcs", "libmpi_modules.a", "mpi_modules.o"]))
}
