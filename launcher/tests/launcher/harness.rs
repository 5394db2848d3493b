//! Runs the `ringmesh` under test, with its ranks here or behind a remote shell.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub const RINGMESH: &str = env!("CARGO_BIN_EXE_ringmesh");
/// Only a guard against hangs.
const LONG: Duration = Duration::from_secs(30);

/// Stands in for `ssh HOST COMMAND`: another directory, a fresh environment and a talkative login.
pub const FAKE_SSH: &str =
    r#"sh -c 'printf "Welcome\nto $0"; echo mesg >&2; cd /; exec env -i PATH=/usr/bin:/bin "$@"'"#;

/// Where a test's ranks run.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Local,
    Remote,
}

pub const PLACES: [Place; 2] = [Place::Local, Place::Remote];

/// The command under one of its names, shielded from the scheduler and the settings of whoever runs the tests.
pub fn named(name: &str) -> Command {
    let mut command = Command::new(RINGMESH);
    command.arg0(name).stdin(Stdio::null());
    for (variable, _) in env::vars_os() {
        if ["SLURM_", "RINGMESH_", "PBS_", "LSB_", "PE_", "HYDRA_", "I_MPI_", "OMPI_", "MPIEXEC_"]
            .iter()
            .any(|start| variable.to_string_lossy().starts_with(start))
        {
            command.env_remove(variable);
        }
    }
    command
}

pub fn ringmesh(words: &[&str]) -> Command {
    let mut command = named("ringmesh");
    command.args(words);
    command
}

/// `ringmesh run -n RANKS`. On the test cluster, `RINGMESH_TEST_HOSTS` names real hosts for the remote ranks.
pub fn run(place: Place, ranks: u32) -> Command {
    let mut command = ringmesh(&["run", "-n", &ranks.to_string()]);
    match (place, env::var("RINGMESH_TEST_HOSTS")) {
        (Place::Local, _) => &mut command,
        (Place::Remote, Ok(hosts)) => command.args(["--host", &hosts]),
        (Place::Remote, Err(_)) => command.args(["--host", "far1.invalid,far2.invalid", "--remote-shell", FAKE_SSH]),
    };
    command
}

/// A job whose ranks run a shell script.
pub fn script(place: Place, ranks: u32, flags: &[&str], script: &str) -> Command {
    let mut command = run(place, ranks);
    command.args(flags).args(["sh", "-c", script]);
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The output of a job that succeeded without a word from the launcher.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status == Some(0) && self.stderr.is_empty(), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn sorted_lines(self) -> Vec<String> {
        let mut lines: Vec<String> = self.success().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// Checks for this status, and for one line on standard error that has all of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert!(self.status == Some(status) && self.stderr.lines().count() == 1, "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in {self:?}");
    }
}

pub trait Launch {
    fn start(&mut self) -> Running;

    fn finish(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let mut child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { stdout: child.stdout.take().map(BufReader::new), child }
    }
}

/// A launcher that is killed if the test fails first.
pub struct Running {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// The process ids on the next so many lines of output.
    pub fn pids(&mut self, lines: usize) -> Vec<i32> {
        let text: Vec<String> = (0..lines).map(|_| self.line()).collect();
        text.join(" ").split(' ').map(|word| word.parse().unwrap()).collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the launcher ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    pub fn finish(mut self) -> Outcome {
        let (stdout, stderr) = (self.stdout.take(), self.child.stderr.take());
        let stdout = thread::spawn(|| stdout.map_or(String::new(), |pipe| std::io::read_to_string(pipe).unwrap()));
        let stderr = thread::spawn(|| std::io::read_to_string(stderr.unwrap()).unwrap());
        Outcome { status: self.wait().code(), stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < LONG, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

/// The letter that `ps` shows for a process, or nothing if it has ended.
pub fn state_of(pid: i32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
}

#[track_caller]
pub fn all_end(pids: &[i32]) {
    eventually("all processes have ended", || pids.iter().all(|&pid| state_of(pid).is_none()));
}

/// Through `install`, because a file that this process had open for writing could still be open in another test's
/// forked child, and would then refuse to run.
pub fn install(from: impl AsRef<Path>, to: &Path) {
    assert!(Command::new("install").arg("-D").arg(from.as_ref()).arg(to).status().unwrap().success());
}

pub fn write_program(path: &Path, script: &str) {
    let draft = tempfile::NamedTempFile::new().unwrap();
    fs::write(&draft, format!("#!/bin/sh\n{script}\n")).unwrap();
    install(&draft, path);
}
