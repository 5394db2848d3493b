//! What all ranks of a file share: the file pointer, and the lock of atomic mode.
//!
//! Both lie in a window on rank 0, so they need neither a helper file nor a file lock.

use std::sync::{Mutex, PoisonError};

use ringmesh_collectives::Op;
use ringmesh_datatypes::Basic;
use ringmesh_engine::window::{Backing, Completion, Effect, LockMode, Target, Window, WindowOptions};
use ringmesh_engine::{Call, Comm};

use crate::memory::with_buffer;
use crate::{Direction, Result};

const WORD: usize = size_of::<u64>();

pub struct SharedState {
    window: Window,
    /// The window's lock knows ranks, not their threads.
    threads: Mutex<()>,
}

impl SharedState {
    /// A collective. The pointer starts at 0.
    pub fn new(comm: &Comm, call: Call) -> Result<Self> {
        let len = if comm.rank() == 0 { WORD } else { 0 };
        let options = WindowOptions {
            backing: Backing::Allocated,
            len,
            unit: 1,
            alignment: WORD,
            reservations: false,
            direct_puts: false,
        };
        // SAFETY: no memory is lent.
        Ok(Self { window: unsafe { Window::new(comm, call, options) }?, threads: Mutex::new(()) })
    }

    /// Moves the pointer on, and returns where it was.
    pub fn advance(&self, call: Call, etypes: usize) -> Result<usize> {
        self.update(call, Effect::Combine(Op::Sum), etypes)
    }

    pub fn pointer(&self, call: Call) -> Result<usize> {
        self.update(call, Effect::Read, 0)
    }

    pub fn set_pointer(&self, call: Call, offset: usize) -> Result<usize> {
        self.update(call, Effect::Replace, offset)
    }

    fn update(&self, call: Call, effect: Effect, operand: usize) -> Result<usize> {
        let mut words = [operand, 0];
        with_buffer(&mut words, Basic::U64, |words| {
            let (operand, old, target) = (words.slice(0, WORD), words.slice(WORD, WORD), Target::bytes(0, 0, WORD));
            self.window.accumulate(
                call,
                (Basic::U64.into(), effect),
                &operand,
                Some(&old),
                target,
                Completion::Blocking,
            )
        })?;
        Ok(words[1])
    }

    /// Does `access` while no other rank writes or, if it writes itself, reads.
    pub fn locked<T>(&self, call: Call, direction: Direction, access: impl FnOnce() -> Result<T>) -> Result<T> {
        let mode = if direction == Direction::Write { LockMode::Exclusive } else { LockMode::Shared };
        let _turn = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        self.window.lock(call, 0, mode)?;
        let outcome = access();
        let released = self.window.unlock(call, 0, mode);
        outcome.and_then(|value| Ok(released.map(|()| value)?))
    }
}

impl Drop for SharedState {
    /// This waits for no rank: closing the file has done that.
    fn drop(&mut self) {
        self.window.close();
    }
}
