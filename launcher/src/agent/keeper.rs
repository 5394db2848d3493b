//! The keeper: the process that was started as the agent, and then only waits for the real one, its child.
//!
//! Whichever of the two is killed, the other ends all that the ranks have started. The keeper also stays in the process
//! group that a scheduler made, and tells the agent which signals arrive there.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::orphans;
use crate::Result;
use crate::error::Context;
use crate::system::{Signals, Watch, fork, next_child_change, set_nonblocking};

/// The agent's view of its keeper.
pub(super) struct Keeper(PipeReader);

impl Keeper {
    /// Forks, and returns in the child only. No other thread may exist.
    pub(super) fn split_off(signals: &Signals) -> Result<Keeper> {
        let (reader, writer) = io::pipe().context("cannot make a pipe")?;
        set_nonblocking(&writer).context("cannot make a pipe")?;
        orphans::adopt();
        if let Some(agent) = fork().context("cannot start the agent")? {
            std::process::exit(keep(agent, signals, writer));
        }
        orphans::adopt();
        Ok(Keeper(reader))
    }

    /// The signals that the keeper has got, once it is readable. None if it is dead.
    pub(super) fn signals(&mut self) -> Option<Vec<Signal>> {
        let mut numbers = [0; 16];
        let count = self.0.read(&mut numbers).ok().filter(|&count| count > 0)?;
        Some(numbers[..count].iter().filter_map(|&number| Signal::try_from(i32::from(number)).ok()).collect())
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Returns the agent's status, as a shell would give it.
fn keep(agent: Pid, signals: &Signals, mut to_agent: PipeWriter) -> i32 {
    loop {
        let mut watch = Watch::new();
        watch.readable(signals, ());
        let _ = watch.wait();
        while let Some(received) = signals.next() {
            if received.signal != Signal::SIGCHLD {
                let _ = to_agent.write(&[received.signal as u8]);
            }
        }
        while let Some((pid, status)) = next_child_change() {
            if let Some(status) = status.code().or(status.signal().map(|signal| 128 + signal)).filter(|_| pid == agent)
            {
                orphans::sweep(|_| false);
                return status;
            }
        }
    }
}
