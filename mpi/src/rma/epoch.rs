//! The calls that open and close epochs, and the record of which are open.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use ringmesh_engine::Call;
use ringmesh_engine::window::{Exposure, LockMode};

use super::{Win, get};
use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::group;
use crate::objects::lock;

/// What allows access to one rank, or to all.
mod open_by {
    pub const NOTHING: u8 = 0;
    pub const FENCE: u8 = 1;
    pub const START: u8 = 2;
    /// A lock that was not taken, since the program vouched that none conflicts with it.
    pub const UNCHECKED_LOCK: u8 = 3;
    pub const SHARED_LOCK: u8 = 4;
    pub const EXCLUSIVE_LOCK: u8 = 5;
}
use open_by::*;

/// Threads may hold different epochs of a window, but the program orders those that use the same.
pub(super) struct Epochs {
    all: AtomicU8,
    each: Box<[AtomicU8]>,
    /// How many ranks are locked one by one.
    locked: AtomicU32,
    /// The targets of `MPI_Win_start`.
    started: Mutex<Option<Vec<u32>>>,
    posted: Mutex<Option<Exposure>>,
}

#[cold]
fn out_of_order(message: impl Into<String>) -> Error {
    Error::new(ERR_RMA_SYNC, message.into())
}

impl Epochs {
    /// Whether the present epoch will end with a fence.
    #[inline(always)]
    pub(super) fn is_fenced(&self) -> bool {
        self.all.load(Relaxed) == FENCE
    }

    pub fn new(size: u32) -> Self {
        let (all, locked, started, posted) = Default::default();
        Self { all, each: (0..size).map(|_| NOTHING.into()).collect(), locked, started, posted }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.each.len()
    }

    #[inline(always)]
    pub fn ensure_access(&self, rank: u32) -> Result<()> {
        let open = self.all.load(Relaxed) != NOTHING || self.each[rank as usize].load(Relaxed) != NOTHING;
        ensure(open, ERR_RMA_SYNC, || {
            format!(
                "no epoch allows access to rank {rank}: call MPI_Win_fence, MPI_Win_lock, MPI_Win_lock_all or MPI_Win_start first"
            )
        })
    }

    /// Fails if an access epoch is open that only its own call can close. One of a fence just lapses.
    fn ensure_no_access(&self) -> Result<()> {
        if self.all.load(Relaxed) > FENCE {
            Err(out_of_order("MPI_Win_lock_all has had no MPI_Win_unlock_all"))
        } else if self.locked.load(Relaxed) > 0 {
            Err(out_of_order("MPI_Win_lock has had no MPI_Win_unlock"))
        } else if lock(&self.started).is_some() {
            Err(out_of_order("MPI_Win_start has had no MPI_Win_complete"))
        } else {
            Ok(())
        }
    }

    fn ensure_not_posted(&self) -> Result<()> {
        ensure(lock(&self.posted).is_none(), ERR_RMA_SYNC, || "MPI_Win_post has had no MPI_Win_wait".into())
    }

    pub fn ensure_closed(&self) -> Result<()> {
        self.ensure_no_access().and_then(|()| self.ensure_not_posted())
    }
}

/// Whether the program asserts that the ranks need not check on each other.
fn unchecked(assert: i32) -> Result<bool> {
    let known = MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED;
    ensure(assert & !known == 0, ERR_ASSERT, || {
        format!("assert is {assert}, which is no set of MPI_MODE_NO... flags")
    })?;
    Ok(assert & MODE_NOCHECK != 0)
}

impl Win {
    fn ranks_of(&self, group: GroupHandle) -> Result<Vec<u32>> {
        let positions = group::positions(self.engine.comm().world_ranks());
        let stranger = |member| Error::new(ERR_GROUP, format!("rank {member} of MPI_COMM_WORLD is not in the window"));
        group::get(group)?.iter().map(|member| positions.get(member).copied().ok_or_else(|| stranger(member))).collect()
    }
}

pub fn win_fence(assert: i32, win: WinHandle, call: Call) -> Result<()> {
    let win = get(win)?;
    unchecked(assert)?;
    win.epochs.ensure_closed()?;
    win.epochs.all.store(if assert & MODE_NOSUCCEED == 0 { FENCE } else { NOTHING }, Relaxed);
    Ok(win.engine.fence(call)?)
}

pub fn win_lock(lock_type: i32, rank: i32, assert: i32, win: WinHandle, call: Call) -> Result<()> {
    let (mode, held) = match lock_type {
        LOCK_SHARED => (LockMode::Shared, SHARED_LOCK),
        LOCK_EXCLUSIVE => (LockMode::Exclusive, EXCLUSIVE_LOCK),
        _ => {
            return Err(Error::new(
                ERR_LOCKTYPE,
                format!("{lock_type} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE"),
            ));
        }
    };
    let (win, unchecked) = (get(win)?, unchecked(assert)?);
    let Some(rank) = win.member(rank, "rank")? else { return Ok(()) };
    let (epochs, own) = (&win.epochs, &win.epochs.each[rank as usize]);
    ensure(own.load(Relaxed) == NOTHING && epochs.all.load(Relaxed) <= FENCE, ERR_RMA_SYNC, || {
        format!("this process already has an epoch of access to rank {rank}")
    })?;
    if !unchecked {
        win.engine.lock(call, rank, mode)?;
    }
    epochs.all.store(NOTHING, Relaxed);
    own.store(if unchecked { UNCHECKED_LOCK } else { held }, Relaxed);
    epochs.locked.fetch_add(1, Relaxed);
    Ok(())
}

pub fn win_unlock(rank: i32, win: WinHandle, call: Call) -> Result<()> {
    let win = get(win)?;
    let Some(rank) = win.member(rank, "rank")? else { return Ok(()) };
    let own = &win.epochs.each[rank as usize];
    let held = own.load(Relaxed);
    ensure(held >= UNCHECKED_LOCK, ERR_RMA_SYNC, || format!("rank {rank} was not locked by MPI_Win_lock"))?;
    own.store(NOTHING, Relaxed);
    win.epochs.locked.fetch_sub(1, Relaxed);
    Ok(match held {
        SHARED_LOCK => win.engine.unlock(call, rank, LockMode::Shared),
        EXCLUSIVE_LOCK => win.engine.unlock(call, rank, LockMode::Exclusive),
        _ => win.engine.flush(call, rank, false),
    }?)
}

pub fn win_lock_all(assert: i32, win: WinHandle, call: Call) -> Result<()> {
    let (win, unchecked) = (get(win)?, unchecked(assert)?);
    win.epochs.ensure_no_access()?;
    if !unchecked {
        win.engine.lock_all(call)?;
    }
    win.epochs.all.store(if unchecked { UNCHECKED_LOCK } else { SHARED_LOCK }, Relaxed);
    Ok(())
}

pub fn win_unlock_all(win: WinHandle, call: Call) -> Result<()> {
    let win = get(win)?;
    let held = win.epochs.all.load(Relaxed);
    ensure(held >= UNCHECKED_LOCK, ERR_RMA_SYNC, || "the window was not locked by MPI_Win_lock_all".into())?;
    win.epochs.all.store(NOTHING, Relaxed);
    Ok(if held == SHARED_LOCK { win.engine.unlock_all(call) } else { win.engine.flush_all(call, false) }?)
}

pub fn win_start(group: GroupHandle, assert: i32, win: WinHandle, call: Call) -> Result<()> {
    let (win, unchecked) = (get(win)?, unchecked(assert)?);
    let targets = win.ranks_of(group)?;
    win.epochs.ensure_no_access()?;
    if !unchecked {
        win.engine.start(call, &targets)?;
    }
    win.epochs.all.store(NOTHING, Relaxed);
    targets.iter().for_each(|&rank| win.epochs.each[rank as usize].store(START, Relaxed));
    *lock(&win.epochs.started) = Some(targets);
    Ok(())
}

pub fn win_complete(win: WinHandle, call: Call) -> Result<()> {
    let win = get(win)?;
    let targets = lock(&win.epochs.started).take().ok_or_else(|| out_of_order("there was no MPI_Win_start"))?;
    targets.iter().for_each(|&rank| win.epochs.each[rank as usize].store(NOTHING, Relaxed));
    Ok(win.engine.complete(call, &targets)?)
}

pub fn win_post(group: GroupHandle, assert: i32, win: WinHandle, call: Call) -> Result<()> {
    let (win, unchecked) = (get(win)?, unchecked(assert)?);
    win.epochs.ensure_not_posted()?;
    let exposure = win.engine.post(call, &win.ranks_of(group)?, !unchecked)?;
    *lock(&win.epochs.posted) = Some(exposure);
    Ok(())
}

fn conclude(win: WinHandle, call: Call, block: bool) -> Result<bool> {
    let win = get(win)?;
    let mut exposure = lock(&win.epochs.posted).take().ok_or_else(|| out_of_order("there was no MPI_Win_post"))?;
    let ended = win.engine.conclude(call, &mut exposure, block)?;
    if !ended {
        *lock(&win.epochs.posted) = Some(exposure);
    }
    Ok(ended)
}

pub fn win_wait(win: WinHandle, call: Call) -> Result<()> {
    conclude(win, call, true).map(drop)
}

pub fn win_test(win: WinHandle, flag: Out<i32>, call: Call) -> Result<()> {
    flag.set(conclude(win, call, false)?.into());
    Ok(())
}

/// The standard wants a lock around each flush, but a flush does no harm anywhere.
#[inline(always)]
fn flush(rank: i32, win: WinHandle, call: Call, locally: bool) -> Result<()> {
    let win = get(win)?;
    win.member(rank, "rank")?.map_or(Ok(()), |rank| Ok(win.engine.flush(call, rank, locally)?))
}

#[inline(always)]
pub fn win_flush(rank: i32, win: WinHandle, call: Call) -> Result<()> {
    flush(rank, win, call, false)
}

pub fn win_flush_local(rank: i32, win: WinHandle, call: Call) -> Result<()> {
    flush(rank, win, call, true)
}

pub fn win_flush_all(win: WinHandle, call: Call) -> Result<()> {
    Ok(get(win)?.engine.flush_all(call, false)?)
}

pub fn win_flush_local_all(win: WinHandle, call: Call) -> Result<()> {
    Ok(get(win)?.engine.flush_all(call, true)?)
}

pub fn win_sync(win: WinHandle, call: Call) -> Result<()> {
    Ok(get(win)?.engine.sync(call)?)
}
