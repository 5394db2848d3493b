//! Signals as events of a loop.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::Result;
use crate::error::Context;

/// The signals that ask a job to end.
pub(crate) const ENDING_SIGNALS: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
/// The signals that are only passed on to the ranks. Schedulers warn of a limit with them.
pub(crate) const FORWARDED_SIGNALS: [Signal; 5] =
    [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGURG, Signal::SIGALRM, Signal::SIGXCPU];

/// While this lives, some signals are read from a descriptor in place of having their effect.
pub(crate) struct Signals {
    descriptor: SignalFd,
    mask_before: SigSet,
}

/// A signal that has arrived.
pub(crate) struct Received {
    pub signal: Signal,
    /// It came from a key such as Ctrl-C, and not from `kill`.
    pub from_terminal: bool,
}

impl Signals {
    /// Takes over `signals` and SIGCHLD for this thread and those that it starts. Under `nohup`, SIGHUP stays ignored.
    pub(crate) fn take(signals: &[Signal]) -> Result<Signals> {
        let wanted = signals.iter().copied().filter(|&signal| signal != Signal::SIGHUP || !is_ignored(signal));
        let set: SigSet = wanted.chain([Signal::SIGCHLD]).collect();
        // An inherited SIG_IGN would make the kernel throw away our children's statuses.
        restore_default(Signal::SIGCHLD);
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let descriptor = SignalFd::with_flags(&set, flags).context("cannot watch for signals")?;
        let mask_before = set.thread_swap_mask(SigmaskHow::SIG_BLOCK).context("cannot block signals")?;
        Ok(Signals { descriptor, mask_before })
    }

    pub(crate) fn next(&self) -> Option<Received> {
        let details = self.descriptor.read_signal().ok()??;
        let signal = Signal::try_from(details.ssi_signo as i32).ok()?;
        Some(Received { signal, from_terminal: details.ssi_code == libc::SI_KERNEL })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // One that came too late to matter must not replace the job's status.
        while self.next().is_some() {}
        let _ = self.mask_before.thread_set_mask();
    }
}

/// Ends this process as `signal` would have. A shell leaves its loop on Ctrl-C only if the command died of it.
pub(crate) fn die_of(signal: Signal) {
    restore_default(signal);
    let _ = SigSet::from(signal).thread_unblock();
    let _ = raise(signal);
}

pub(super) fn restore_default(which: Signal) {
    // SAFETY: the default action runs no code of ours.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}

pub(super) fn ignore(which: Signal) {
    // SAFETY: ignoring a signal runs no code of ours.
    let _ = unsafe { signal(which, SigHandler::SigIgn) };
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only writes to it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
