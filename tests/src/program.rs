//! Programs for ranks to run, and their jobs.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use ringmesh::Communicator;

use crate::prefix::shielded;
use crate::{Finish, Outcome, repository, scratch, tool};

/// The values of `--transport`: shared memory, and TCP.
pub const TRANSPORTS: [&str; 2] = ["auto", "tcp"];

/// Set in a test binary that runs as a rank. Its value holds the rank's arguments.
const AS_RANK: &str = "TEST_AS_RANK";
/// What the test runner prints before it gets to the rank's function.
const RUNNER_GREETING: &str = "\nrunning 1 test\n";

/// Something that ranks can run.
#[derive(Clone, Debug)]
pub struct Program {
    file: PathBuf,
    /// The name of the test, if the file is this test binary.
    test: Option<String>,
}

impl Program {
    /// A program whose `main` calls `ringmesh::init` and then `body`.
    ///
    /// This must come first in a `#[test]`: each rank runs that test again, and gets no further than here.
    pub fn rust(body: impl FnOnce(Communicator) -> ringmesh::Result<()>) -> Self {
        Self::rust_main(|| body(ringmesh::init()?))
    }

    /// As [`Program::rust`], where `main` is all that the rank does.
    pub fn rust_main(main: impl FnOnce() -> ringmesh::Result<()>) -> Self {
        if env::var_os(AS_RANK).is_some() {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(main));
            if let Ok(Err(error)) = &outcome {
                eprintln!("Error: {error:?}");
            }
            std::process::exit(outcome.map_or(101, |result| result.is_err().into()));
        }
        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        Self { file: env::current_exe().expect("a test knows its file"), test: Some(test) }
    }

    /// In the function of a Rust program: what [`Job::arg`] was given.
    pub fn arguments() -> Vec<String> {
        env::var(AS_RANK).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Compiles a C file, named from the root of the checkout, with `mpicc`, strict warnings and `flags`.
    #[track_caller]
    pub fn c(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        static DRAFTS: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}{}", source.as_ref().with_extension("").display(), flags.concat()).replace('/', "-");
        // Another test may be running the same program.
        let draft = scratch().join(format!("draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
        let mut compiler = tool("mpicc");
        compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&draft).arg(repository().join(source));
        compiler.args(flags).finish().success();
        let file = scratch().join(name);
        fs::rename(draft, &file).expect("the compiler made the file");
        Self::file(file)
    }

    /// A program that exists already.
    pub fn file(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), test: None }
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.file
    }

    /// The program with no launcher.
    pub fn alone(&self) -> Command {
        let mut command = shielded(&self.file);
        self.add_arguments(&mut command, &[]);
        command
    }

    /// A job of `ranks` processes, over one of [`TRANSPORTS`].
    pub fn job(&self, ranks: usize, transport: &str) -> Job {
        let mut launcher = tool("ringmesh");
        launcher.args(["run", "-n", &ranks.to_string(), "--transport", transport]);
        Job { launcher, program: self.clone(), arguments: Vec::new() }
    }

    fn add_arguments(&self, command: &mut Command, arguments: &[OsString]) {
        match &self.test {
            Some(test) => command
                .args(["--exact", test, "--include-ignored", "--nocapture", "--quiet"])
                .env(AS_RANK, arguments.join(OsStr::new("\n"))),
            None => command.args(arguments),
        };
    }
}

/// A job that is ready to launch.
#[derive(Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    launcher: Command,
    program: Program,
    arguments: Vec<OsString>,
}

impl Job {
    /// Adds a word for the launcher, such as `--timeout=5`.
    pub fn flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.launcher.arg(flag);
        self
    }

    /// Adds an argument for the program.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// Sets a variable for the launcher and the ranks.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.launcher.env(name, value);
        self
    }

    /// The launcher's command, for a test that starts it in its own way.
    pub fn command(mut self) -> Command {
        self.program.add_arguments(self.launcher.arg(&self.program.file), &self.arguments);
        self.launcher
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        let mut outcome = self.command().finish();
        let greets = |line: &str| RUNNER_GREETING.split_inclusive('\n').any(|own| own == line);
        if outcome.stdout.contains(RUNNER_GREETING.trim_start()) {
            outcome.stdout = outcome.stdout.split_inclusive('\n').filter(|line| !greets(line)).collect();
        }
        outcome
    }
}
