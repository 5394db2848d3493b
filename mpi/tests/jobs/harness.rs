//! Builds C programs against a debug install, and runs them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{fmt, fs};

pub const TRANSPORTS: [&str; 2] = ["auto", "tcp"];

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpi");
    xtask::install(&prefix, xtask::Profile::Debug).expect("the install works");
    prefix
});

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Program(PathBuf);

/// A job that has ended.
pub struct Job {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "status {:?}\n{}{}", self.status, self.stdout, self.stderr)
    }
}

fn finish(command: &mut Command) -> Job {
    let output = command.output().expect("the command starts");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Job { status: output.status.code(), stdout, stderr }
}

impl Program {
    /// One of `tests/programs`.
    pub fn named(name: &str) -> Program {
        Program::build(name, &repository().join(format!("mpi/tests/programs/{name}.c")))
    }

    pub fn from_source(name: &str, source: &str) -> Program {
        let path = PREFIX.join(format!("{name}.c"));
        fs::write(&path, source).unwrap();
        Program::build(name, &path)
    }

    fn build(name: &str, source: &Path) -> Program {
        let binary = PREFIX.join(name);
        let mut mpicc = Command::new(PREFIX.join("bin/mpicc"));
        let build =
            finish(mpicc.arg(source).args(["-Wall", "-Wextra", "-Werror", "-pthread", "-lm", "-o"]).arg(&binary));
        assert_eq!(build.status, Some(0), "{build}");
        Program(binary)
    }

    /// `timeout` is a guard against hangs that the runtime cannot see, such as a program that polls.
    pub fn run(&self, ranks: u32, transport: &str, arguments: &[&str]) -> Job {
        let mut command = Command::new("timeout");
        command.arg("120").arg(PREFIX.join("bin/mpiexec")).args(["-n", &ranks.to_string()]).arg(&self.0);
        // Cargo's library path would win over the run path that `mpicc` sets.
        finish(command.args(arguments).env("RINGMESH_TRANSPORT", transport).env_remove("LD_LIBRARY_PATH"))
    }
}
