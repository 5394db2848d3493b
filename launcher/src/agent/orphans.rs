//! Ends whatever the ranks left running.
//!
//! The agent is a subreaper: a process whose parent has died becomes its child, even from another session. A child's
//! id cannot pass to a stranger before it is reaped, so signalling only children never hits anyone else.

use std::fs;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

/// Makes this process the parent of its descendants' orphans, and takes it out of its parent's session: there no key
/// and no `kill` of a group can reach it before it has cleaned up.
pub(super) fn adopt() {
    let _ = nix::unistd::setsid();
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

/// Kills and reaps every descendant but the `spared` children. It costs one system call when there is none.
pub(super) fn sweep(spared: impl Fn(Pid) -> bool) {
    while is_unreaped(Id::All) {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
        let children = ids.filter(|&pid| !spared(pid) && is_unreaped(Id::Pid(pid)));
        let killed: Vec<Pid> = children.filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).collect();
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            while waitid(Id::Pid(pid), WaitPidFlag::WEXITED) == Err(Errno::EINTR) {}
        }
    }
}

fn is_unreaped(child: Id) -> bool {
    waitid(child, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) != Err(Errno::ECHILD)
}
