//! Starting children, and hearing of their ends.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getpid, getppid};
use ringmesh_bootstrap::coordinator::Exit;

use super::signals::{ignore, restore_default};

/// A limit on open files.
#[derive(Clone, Copy)]
pub(crate) struct OpenFiles {
    soft: u64,
    hard: u64,
}

impl OpenFiles {
    /// Allows this process all that it may have, and returns the limit that its children should get back.
    pub(crate) fn raise() -> Option<OpenFiles> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        (soft < hard && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok()).then_some(OpenFiles { soft, hard })
    }
}

/// How a child differs from its parent.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChildSetup {
    /// What it gets when we die.
    pub parent_death: Option<Signal>,
    /// It stays in the terminal's foreground, to ask for passwords, but leaves Ctrl-C and Ctrl-Z to us.
    pub ignores_keys: bool,
    pub cores: Option<CpuSet>,
    pub open_files: Option<OpenFiles>,
}

impl ChildSetup {
    pub(crate) fn spawn(self, command: &mut Command) -> io::Result<Child> {
        let parent = getpid();
        // SAFETY: `apply` makes system calls only: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || self.apply(parent)) }.spawn()
    }

    fn apply(&self, parent: Pid) -> io::Result<()> {
        if let Some(signal) = self.parent_death {
            prctl::set_pdeathsig(signal)?;
            if getppid() != parent {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
        }
        for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP] {
            if self.ignores_keys { ignore(signal) } else { restore_default(signal) }
        }
        if let Some(cores) = &self.cores {
            // Binding is only for speed, so a sandbox that forbids it still runs the job.
            let _ = sched_setaffinity(Pid::from_raw(0), cores);
        }
        if let Some(OpenFiles { soft, hard }) = self.open_files {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

/// What has happened to a child.
pub(crate) enum Change {
    Ended(Exit),
    Stopped(bool),
}

/// Reaps any child that has ended. It does not go through `nix`, which loses a death by a real-time signal.
pub(crate) fn next_child_change() -> Option<(Pid, Change)> {
    let mut status = 0;
    // SAFETY: the call writes one integer.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) };
    let status = ExitStatus::from_raw(status);
    let change = match status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)) {
        Some(exit) => Change::Ended(exit),
        None => Change::Stopped(!status.continued()),
    };
    (pid > 0).then_some((Pid::from_raw(pid), change))
}
