//! Runs a command to its end, and judges what it did.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Only a guard against hangs.
const LONGEST: Duration = Duration::from_secs(120);

/// What a command did.
pub struct Outcome {
    /// Its exit status, or 128 plus the signal that killed it.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Checks that it succeeded with nothing on standard error, and gives its output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status == 0 && self.stderr.is_empty(), "{self}");
        self.stdout
    }

    /// As [`Outcome::success`], in sorted lines, since ranks write in any order.
    #[track_caller]
    pub fn sorted_lines(self) -> Vec<String> {
        let mut lines: Vec<String> = self.success().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// Checks for this status, and that standard error has all of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        let has_all = words.iter().all(|word| self.stderr.contains(word));
        assert!(self.status == status && has_all, "expected status {status} and {words:?}, but {self}");
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { status, stdout, stderr, command } = self;
        write!(f, "{command}\nended with status {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Running a [`Command`] in a test.
pub trait Finish {
    /// Runs it to its end. One that hangs is killed, and fails the test.
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        match self.finish_within(LONGEST) {
            Ok(outcome) => outcome,
            Err(outcome) => panic!("it hung: {outcome}"),
        }
    }

    /// Runs it to its end, or kills it after `limit` and gives `Err`.
    fn finish_within(&mut self, limit: Duration) -> Result<Outcome, Outcome>;
}

impl Finish for Command {
    #[track_caller]
    fn finish_within(&mut self, limit: Duration) -> Result<Outcome, Outcome> {
        let command = format!("{self:?}");
        let spawned = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
        let (stdout, stderr) = (collect(child.stdout.take()), collect(child.stderr.take()));
        let start = Instant::now();
        let is_running = |child: &mut std::process::Child| child.try_wait().is_ok_and(|status| status.is_none());
        while is_running(&mut child) && start.elapsed() < limit {
            thread::sleep(Duration::from_millis(2));
        }
        let hung = is_running(&mut child) && child.kill().is_ok();
        let status = child.wait().expect("it is our child");
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().expect("reading does not panic"));
        let outcome = Outcome { status, stdout, stderr, command };
        if hung { Err(outcome) } else { Ok(outcome) }
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> thread::JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    })
}
