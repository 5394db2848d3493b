//! Starting children, and hearing of their ends.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, Pid, getpid, getppid, setsid};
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

/// CPUs beyond those that a set can hold are left out.
pub(crate) fn cpu_set(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        let _ = set.set(cpu);
    }
    set
}

/// How a child differs from its parent.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChildSetup {
    /// What it gets when we die.
    pub parent_death: Option<Signal>,
    /// It stays in the terminal's foreground, to ask for passwords, but leaves Ctrl-C and Ctrl-Z to us.
    pub ignores_keys: bool,
    pub cores: Option<CpuSet>,
    /// A descriptor of ours, and the number under which the child keeps it.
    pub inherits: Option<(RawFd, RawFd)>,
    /// It starts a session, whose controlling terminal is its standard input.
    pub takes_terminal: bool,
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
        if let Some((ours, theirs)) = self.inherits {
            // SAFETY: it changes only the child's table of descriptors, which no Rust value outlives.
            Errno::result(unsafe { libc::dup2(ours, theirs) })?;
        }
        if self.takes_terminal {
            setsid()?;
            // SAFETY: this request takes a number, and touches no memory.
            Errno::result(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) })?;
        }
        if let Some(OpenFiles { soft, hard }) = self.open_files {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

/// Returns the child's id in the parent, and nothing in the child. Only for the start of `ringmesh agent`.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the agent starts no thread, so the child has no lock of ours that it cannot take.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Any child that has ended, stopped or continued. It does not go through `nix`, which loses a real-time signal.
pub(crate) fn next_child_change() -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: the call writes one integer.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) };
    (pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status)))
}

/// Nothing if the process has only stopped or continued.
pub(crate) fn exit_of(status: ExitStatus) -> Option<Exit> {
    status.code().map(Exit::Code).or(status.signal().map(Exit::Signal))
}
