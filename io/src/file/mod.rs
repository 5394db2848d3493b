//! An open file, and the calls on it that move no data.

mod access;
mod open;
mod pointers;
mod task;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringmesh_engine::{Call, Comm};

pub use self::access::{Access, Position};
pub use self::open::{Mode, delete};
pub use self::pointers::Seek;
use crate::background::Queue;
use crate::error::ensure;
use crate::hints::{Hints, Reader};
use crate::shared::SharedState;
use crate::storage::Storage;
use crate::team::{Hosts, Team};
use crate::{ErrorKind, GivenHints, Result, View};

/// A file that the ranks of a communicator have opened together. Any thread may use it.
///
/// A collective call that fails on one rank fails on all. So its arguments may be a `Result`: a rank that found fault
/// with its own still takes part, and no other waits for it.
pub struct File {
    parts: Arc<Parts>,
    mode: Mode,
    state: Mutex<State>,
    /// Independent accesses have a queue of their own, so that they never wait for another rank.
    independent: Queue,
    collective: Queue,
}

/// What an access in the background needs of its file.
struct Parts {
    /// As the program gave it.
    name: String,
    comm: Comm,
    hosts: Hosts,
    storage: Storage,
    shared: SharedState,
}

struct State {
    view: Arc<View>,
    hints: Hints,
    atomic: bool,
    /// This rank's file pointer, in etypes.
    position: usize,
    /// Whether this rank may have moved the shared pointer from 0.
    shared_moved: bool,
}

impl File {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Begins a blocking collective call, after the nonblocking ones that came before it.
    fn team(&self, call: Call) -> Result<Team<'_>> {
        self.collective.drain(call)?;
        Ok(Team { comm: &self.parts.comm, call })
    }

    /// Like [`Self::team`], once no access of this rank is left.
    fn idle_team(&self, call: Call) -> Result<Team<'_>> {
        self.independent.drain(call)?;
        self.team(call)
    }

    /// The ranks that opened it.
    pub fn comm(&self) -> &Comm {
        &self.parts.comm
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.parts.storage.path
    }

    /// How it was opened.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        self.state().view.clone()
    }

    /// Sets this rank's view, and both file pointers to 0. A collective.
    pub fn set_view(&self, call: Call, view: Result<View>, hints: GivenHints) -> Result<()> {
        let team = self.team(call)?;
        let (reader, mut words) = (Reader { given: hints, engine: team.comm.engine() }, [0; 7]);
        words[..6].copy_from_slice(&reader.collective(&self.parts.hosts));
        words[6] = self.state().shared_moved.into();
        let representation = view.as_ref().map(|view| view.representation.clone()).ok();
        let view = team.agree_on("a view with the same data representation", representation, view, &mut words)?;
        let [agreed @ .., shared_moved] = words;
        if shared_moved != 0 {
            team.at_root(|| self.parts.shared.set_pointer(call, 0))?;
        }
        let mut state = self.state();
        let hints = state.hints.updated(agreed, &reader);
        *state = State { view: Arc::new(view), hints, atomic: state.atomic, position: 0, shared_moved: false };
        Ok(())
    }

    /// The hints that are in effect.
    pub fn hints(&self) -> Vec<(&'static str, String)> {
        let mut hints = self.state().hints.report();
        hints.push(("filename", self.parts.name.clone()));
        hints
    }

    /// Changes the hints that are given. A collective.
    pub fn set_hints(&self, call: Call, hints: GivenHints) -> Result<()> {
        let team = self.team(call)?;
        let reader = Reader { given: hints, engine: team.comm.engine() };
        let mut agreed = reader.collective(&self.parts.hosts);
        team.agree_on("the same call to set hints", (), Ok(()), &mut agreed)?;
        let mut state = self.state();
        state.hints = state.hints.updated(agreed, &reader);
        Ok(())
    }

    /// Whether each access is whole to all other ranks as soon as it has ended.
    pub fn is_atomic(&self) -> bool {
        self.state().atomic
    }

    /// Turns atomic mode on or off. A collective.
    pub fn set_atomic(&self, call: Call, atomic: bool) -> Result<()> {
        self.idle_team(call)?.agree_on("the same choice of atomic mode", atomic, Ok(()), &mut [])?;
        self.state().atomic = atomic;
        Ok(())
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<usize> {
        self.parts.storage.size()
    }

    /// Cuts or extends the file. A collective.
    pub fn set_size(&self, call: Call, size: Result<usize>) -> Result<()> {
        self.resize(call, "a call to set the same size", size, Storage::set_size)
    }

    /// Reserves space for the first `size` bytes, and extends the file if it is shorter. A collective.
    pub fn preallocate(&self, call: Call, size: Result<usize>) -> Result<()> {
        self.resize(call, "a call to preallocate the same size", size, Storage::preallocate)
    }

    fn resize(
        &self,
        call: Call,
        what: &str,
        size: Result<usize>,
        action: fn(&Storage, usize) -> Result<()>,
    ) -> Result<()> {
        let (team, storage) = (self.idle_team(call)?, &self.parts.storage);
        let checked = self.ensure_writable().and(storage.publish()).and(size);
        let size = team.agree_on(what, checked.as_ref().ok().copied(), checked, &mut [])?;
        team.at_root(|| action(storage, size).map(|()| 0))?;
        storage.refresh();
        Ok(())
    }

    /// Stores what any rank has written, and makes it visible to all. A collective.
    pub fn sync(&self, call: Call) -> Result<()> {
        let (team, storage) = (self.idle_team(call)?, &self.parts.storage);
        team.agree_on("the same call to sync", (), if self.mode.write { storage.sync() } else { Ok(()) }, &mut [])?;
        storage.refresh();
        Ok(())
    }

    fn ensure_writable(&self) -> Result<()> {
        let path = &self.parts.storage.path;
        ensure(self.mode.write, ErrorKind::ReadOnly, || format!("{path:?} was opened for reading only"))
    }

    fn ensure_random_access(&self) -> Result<()> {
        ensure(!self.mode.sequential, ErrorKind::Unsupported, || {
            format!("{:?} was opened for sequential access, through the shared file pointer", self.parts.storage.path)
        })
    }
}
