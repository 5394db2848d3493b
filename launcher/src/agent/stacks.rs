//! Takes the stacks of running ranks with the host's own debugger, a few at a time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::rank::Rank;
use super::uplink::Uplink;
use crate::link::{FromAgent, RankNews};
use crate::system::ChildSetup;

/// A debugger that takes longer for one rank is killed, which lets the rank go on.
const TIME_PER_RANK: Duration = Duration::from_secs(20);

/// Each debugger with the arguments that come before a process id. The first is much quicker.
const DEBUGGERS: [(&str, &[&str]); 2] = [
    ("eu-stack", &["--source", "--module", "--inlines", "-p"]),
    (
        "gdb",
        &[
            "--batch",
            "--nx",
            "--init-eval-command=set auto-load off",
            "--eval-command=set print frame-arguments none",
            "--eval-command=set print address off",
            "--eval-command=set width 0",
            "--eval-command=thread apply all -ascending backtrace 256",
            "-p",
        ],
    ),
];

struct Run {
    rank: u32,
    debugger: Pid,
    output: File,
    kill_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Stacks {
    /// Positions among the host's ranks.
    queue: Range<usize>,
    runs: Vec<Run>,
    owes_answer: bool,
}

impl Stacks {
    pub(super) fn take(&mut self, ranks: Range<usize>) {
        (self.queue, self.owes_answer) = (ranks, true);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.runs.iter().filter_map(|run| run.kill_at).min()
    }

    pub(super) fn advance(&mut self, now: Instant, ranks: &[Rank], uplink: &mut Uplink) {
        for run in &mut self.runs {
            if run.kill_at.take_if(|kill_at| *kill_at <= now).is_some() {
                let _ = kill(run.debugger, Signal::SIGKILL);
            }
        }
        while !self.queue.is_empty() && self.runs.len() < ringmesh_bootstrap::usable_cores() as usize {
            // Looked up only now, since the id of a process that has ended may be anyone's.
            let Some(rank) = self.queue.next().and_then(|position| ranks.get(position)) else { continue };
            let (rank, Some(process)) = (rank.number, rank.process()) else { continue };
            match start_debugger(process) {
                Ok((debugger, output)) => {
                    self.runs.push(Run { rank, debugger, output, kill_at: Some(now + TIME_PER_RANK) })
                }
                Err(error) => uplink.report_rank(rank, RankNews::Stack, format!("no stack: {error}").as_bytes()),
            }
        }
        if self.runs.is_empty() && std::mem::take(&mut self.owes_answer) {
            uplink.report(FromAgent::Inspected);
        }
    }

    pub(super) fn on_exit(&mut self, pid: Pid, uplink: &mut Uplink) {
        for mut run in self.runs.extract_if(.., |run| run.debugger == pid) {
            let mut bytes = Vec::new();
            let _ = run.output.rewind().and_then(|()| run.output.read_to_end(&mut bytes));
            uplink.report_rank(run.rank, RankNews::Stack, normalize(&String::from_utf8_lossy(&bytes)).as_bytes());
        }
    }
}

fn start_debugger(process: Pid) -> io::Result<(Pid, File)> {
    let output = File::from(memfd_create("ringmesh-stack", MFdFlags::MFD_CLOEXEC)?);
    for (name, arguments) in DEBUGGERS {
        let mut command = Command::new(name);
        command.args(arguments).arg(process.to_string()).env_remove("DEBUGINFOD_URLS");
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        if let Ok(child) =
            (ChildSetup { parent_death: Some(Signal::SIGKILL), ..ChildSetup::default() }).spawn(&mut command)
        {
            return Ok((Pid::from_raw(child.id() as i32), output));
        }
    }
    Err(io::Error::other("neither eu-stack (from elfutils) nor gdb is installed on its host"))
}

/// Keeps the frames, without ids and addresses, so that ranks in the same place have the same text. The inner
/// frames of our own library say nothing to the user.
fn normalize(output: &str) -> String {
    let (mut text, mut threads, mut is_shown) = (String::new(), 0, false);
    for line in output.lines().skip_while(|line| !line.starts_with("Thread ") && !line.starts_with("TID ")) {
        let words = Vec::from_iter(line.split_whitespace().filter(|word| !word.starts_with("0x"))).join(" ");
        if line.starts_with("Thread ") || line.starts_with("TID ") {
            threads += 1;
            text += &format!("\nthread {threads}");
        } else if line.starts_with('#') {
            is_shown = !(line.contains("libringmesh.so") && line.contains("::"));
            text.extend(is_shown.then(|| format!("\n  {words}")));
        } else if line.starts_with("    ") && is_shown {
            text += &format!(" at {words}");
        }
    }
    match text.contains('#') {
        true => text.trim_start().to_owned(),
        false => format!(
            "no stack: {}",
            output.lines().rfind(|line| !line.is_empty()).unwrap_or("the debugger took too long")
        ),
    }
}
