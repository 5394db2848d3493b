//! Locks on the elements of a rank.

use std::{fmt, thread};

use super::Window;
use super::free::abandon;
use crate::{Receivable, Result};
use ringmesh_engine::Call;
use ringmesh_engine::window::{self as engine, LockMode};

/// A lock on one rank's elements of a [`Window`]. It keeps out other locks, and not calls that are made without one.
///
/// Dropping it waits until the calls on those elements have taken effect, and then releases it. If it is dropped in a
/// panic, the elements may be half changed, so the window fails instead.
#[must_use = "the lock is released when this is dropped"]
pub struct WindowLock<'a> {
    window: &'a engine::Window,
    rank: u32,
    mode: LockMode,
    /// Where it was taken.
    call: Call,
}

impl<T: Receivable> Window<T> {
    /// Waits until nobody holds a lock on the elements of `rank`, and takes it.
    ///
    /// MPI: `MPI_Win_lock` with `MPI_LOCK_EXCLUSIVE`.
    #[track_caller]
    pub fn lock(&self, rank: usize) -> Result<WindowLock<'_>> {
        self.lock_as(Call::here("lock"), rank, LockMode::Exclusive)
    }

    /// Like [`lock`](Self::lock), but others may hold a shared lock at the same time.
    ///
    /// MPI: `MPI_Win_lock` with `MPI_LOCK_SHARED`.
    #[track_caller]
    pub fn lock_shared(&self, rank: usize) -> Result<WindowLock<'_>> {
        self.lock_as(Call::here("lock_shared"), rank, LockMode::Shared)
    }

    fn lock_as(&self, call: Call, rank: usize, mode: LockMode) -> Result<WindowLock<'_>> {
        let (window, rank) = (self.engine(), self.rank(call, rank)?);
        window.lock(call, rank, mode)?;
        Ok(WindowLock { window, rank, mode, call })
    }
}

impl WindowLock<'_> {
    /// As dropping it, but tells of a failure now. Otherwise the window's next call does.
    ///
    /// MPI: `MPI_Win_unlock`.
    #[track_caller]
    pub fn unlock(self) -> Result<()> {
        let lock = std::mem::ManuallyDrop::new(self);
        lock.window.unlock(Call::here("unlock"), lock.rank, lock.mode)
    }
}

impl Drop for WindowLock<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            abandon(self.window);
        } else {
            let _ = self.window.unlock(Call { name: "unlock", ..self.call }, self.rank, self.mode);
        }
    }
}

impl fmt::Debug for WindowLock<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("WindowLock").field("rank", &self.rank).field("mode", &self.mode).finish()
    }
}
