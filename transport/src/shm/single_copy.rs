//! Single copy (CMA): the writer offers its buffer, and the reader fetches it with `process_vm_readv`.
//!
//! Either side can withdraw an offer, and the frame is then copied through the pool. The reader trusts what it has
//! fetched only if the offer still stands afterwards, so a writer may take its buffer back without waiting.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use nix::sys::socket::{getsockopt, sockopt};

/// How far an offer has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Offered,
    Fetching,
    Fetched,
    Withdrawn,
    /// Withdrawn because this reader is not allowed to fetch at all.
    Forbidden,
}

const STAGES: [Stage; 5] = [Stage::Offered, Stage::Fetching, Stage::Fetched, Stage::Withdrawn, Stage::Forbidden];

/// The latest offer of one ring: the position of its cell, and its stage.
#[repr(transparent)]
pub struct OfferWord(AtomicU64);

fn word(position: u64, stage: Stage) -> u64 {
    position << 3 | stage as u64
}

impl OfferWord {
    /// The cell, which is published next, carries this to the reader.
    pub fn offer(&self, position: u64) {
        self.0.store(word(position, Stage::Offered), Ordering::Relaxed);
    }

    pub fn stage(&self) -> Stage {
        // Pairs with `advance` to `Fetched`: the reader is done with the buffer.
        STAGES.get(self.0.load(Ordering::Acquire) as usize & 7).copied().unwrap_or(Stage::Forbidden)
    }

    /// Moves the offer on, unless the other side has moved it first.
    pub fn advance(&self, position: u64, from: Stage, to: Stage) -> bool {
        // Keeps the reader's fetch before this, and a writer's reuse of its buffer after it.
        fence(Ordering::SeqCst);
        self.0.compare_exchange(word(position, from), word(position, to), Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }
}

/// Lets the descendants of the process at the other end of `socket`, the ranks' agent, fetch from this process.
/// Where the Yama security module is on, only ancestors could. If this fails, frames are copied twice.
pub fn allow_single_copy_under(socket: BorrowedFd) {
    if let Ok(agent) = getsockopt(&socket, sockopt::PeerCredentials) {
        // SAFETY: this option takes a number and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, agent.pid() as libc::c_ulong, 0, 0, 0) };
    }
}

/// Fills `room` from `address` in process `pid`.
pub fn fetch(pid: i32, address: usize, room: &mut [MaybeUninit<u8>]) -> io::Result<()> {
    let local = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: room.len() };
    // SAFETY: the kernel writes only to `room`, and checks the other process's address itself.
    match unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        len if len as usize == room.len() => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
