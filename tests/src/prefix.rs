//! The install under test.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the repository")
}

/// A folder among cargo's outputs for files that tests make.
pub fn scratch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let test = env::current_exe().expect("a test knows its file");
        let folder = test.ancestors().nth(2).expect("a test lies in target/PROFILE/deps").join("ringmesh-tests");
        fs::create_dir_all(&folder).expect("cargo's folder is writable");
        folder
    });
    &FOLDER
}

/// What `cargo xtask install --debug` makes, built on the first call.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = scratch().join("prefix");
        let lock = File::create(scratch().join("lock")).expect("cargo's folder is writable");
        lock.lock().expect("a local file can be locked");
        xtask::install(&prefix, xtask::Profile::Debug).expect("the checkout builds and installs");
        prefix
    });
    &PREFIX
}

/// One of the installed commands, such as `ringmesh` or `mpicc`.
pub fn tool(name: &str) -> Command {
    shielded(&prefix().join("bin").join(name))
}

/// A command that sees nothing of the scheduler, the settings or the libraries of whoever runs the tests.
pub fn shielded(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    for (name, _) in env::vars_os() {
        let starts = ["SLURM_", "RINGMESH_", "PMI_", "OMPI_", "LD_LIBRARY_PATH", "RUST_BACKTRACE"];
        if starts.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}
