//! Opening, closing and deleting.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ringmesh_engine::{Call, Comm};

use super::{File, Parts, State};
use crate::background::Queue;
use crate::error::ensure;
use crate::hints::{Hints, Limits, Reader};
use crate::shared::SharedState;
use crate::storage::{FileSystem, Storage, path_error, path_of};
use crate::team::{Hosts, Team};
use crate::{Error, ErrorKind, GivenHints, Result, hint_file};

/// How a file is opened. All ranks give the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It is made if it does not exist.
    pub create: bool,
    /// Making it fails if it exists.
    pub exclusive: bool,
    /// The file pointers start at its end.
    pub append: bool,
    /// Only the shared file pointer may be used.
    pub sequential: bool,
    /// Closing it deletes it.
    pub delete_on_close: bool,
    /// Nobody opens it elsewhere meanwhile.
    pub unique: bool,
}

impl Mode {
    fn checked(self) -> Result<Self> {
        let rules = [
            (self.read || self.write, "a file must be opened for reading, for writing or for both"),
            (
                self.write || !(self.create || self.exclusive),
                "a file that is opened for reading only cannot be created",
            ),
            (!(self.sequential && self.read && self.write), "sequential access cannot both read and write"),
        ];
        rules.into_iter().try_for_each(|(holds, rule)| ensure(holds, ErrorKind::BadMode, || rule.into()))?;
        Ok(self)
    }
}

/// Deletes a file. This is no collective.
pub fn delete(name: &Path) -> Result<()> {
    let path = path_of(name);
    fs::remove_file(&path).map_err(|cause| path_error("delete", &path, cause))
}

/// Fails on all ranks unless each has opened the file, and finds what all of them can do with it.
fn compare(team: Team, hosts: &Hosts, storage: Result<Storage>) -> Result<(Storage, Limits)> {
    let mut greatest = storage.as_ref().map_or([0; 6], |storage| {
        let Storage { block_size, inode, can_map, cached_apart, system, .. } = *storage;
        [
            block_size,
            inode as usize,
            !inode as usize,
            (!can_map).into(),
            cached_apart.into(),
            (!system.is_local()).into(),
        ]
    });
    let storage = team.agree_on("the same call", (), storage, &mut greatest)?;
    let [block_size, inode, inverted_inode, cannot_map, cached_apart, is_remote] = greatest;
    let limits = Limits {
        block_size,
        is_local: is_remote == 0,
        crosses_caches: cached_apart != 0 && hosts.are_several(),
        can_map: cannot_map == 0,
        // Inputs are often copied to each host's own disk. Only a local file's inode number can be relied on.
        can_aggregate: is_remote != 0 || inode == !inverted_inode,
    };
    Ok((storage, limits))
}

impl File {
    /// Opens the file of this name, which may have a prefix such as `ufs:`. A collective.
    pub fn open(comm: &Comm, call: Call, request: Result<(&Path, Mode)>, hints: GivenHints) -> Result<Self> {
        let (team, hosts, engine) = (Team { comm, call }, Hosts::of(comm), comm.engine());
        let request = request.and_then(|(name, mode)| Ok((name, mode.checked()?)));
        let hints = |key: &str| hints(key).or_else(|| hint_file::value(engine, key));
        let reader = Reader { given: &hints, engine };
        let (mut agreed, mode) = (reader.collective(&hosts), request.as_ref().ok().map(|&(_, mode)| mode));
        let (name, mode) = team.agree_on("a call to open it in the same mode", mode, request, &mut agreed)?;

        // Ranks outside the communicator may open the same file by themselves.
        let job_has_other_hosts = || (0..engine.size()).any(|rank| !engine.shares_host(rank));
        let several_hosts = hosts.are_several() || (!mode.unique && job_has_other_hosts());
        let permissions = reader.file_perm().unwrap_or(0o666);
        let open = |mode| Storage::open(name, mode, permissions, several_hosts);
        // One rank makes the file. A host that does not see it then fails, rather than make one of its own.
        let made = if mode.create { team.agree(team.is_root().then(|| open(mode)).transpose())? } else { None };
        let storage = made.map_or_else(|| open(Mode { create: false, ..mode }), Ok);
        let (storage, limits) = compare(team, &hosts, storage)?;
        if !limits.can_aggregate && mode.write {
            let text =
                format!("{:?} is not the same file on all ranks, so each rank writes only its own", storage.path);
            engine.warn("different files", &text);
        }
        if storage.system == FileSystem::Lustre {
            reader.refuse_striping();
        }

        let shared = SharedState::new(comm, call)?;
        let to_end = || storage.size().and_then(|end| shared.set_pointer(call, end).map(|_| end));
        let position = if mode.append { team.at_root(to_end)? } else { 0 };
        // The ranks of one host would only contend for its one link to a remote file system.
        let aggregators = hosts.ranks_with(if limits.is_local { usize::MAX } else { 1 });
        let hints = Hints::new(aggregators, limits).updated(agreed, &reader);
        let state = State { view: Arc::default(), hints, atomic: false, position, shared_moved: position > 0 };
        let comm = comm.duplicate();
        let (independent, collective) = (Queue::new(&comm), Queue::new(&comm));
        let parts = Arc::new(Parts { name: name.to_string_lossy().into_owned(), comm, hosts, storage, shared });
        Ok(Self { parts, mode, state: Mutex::new(state), independent, collective })
    }

    /// Ends all accesses and closes the file. A collective; the file is closed even if it fails.
    pub fn close(self, call: Call) -> Result<()> {
        self.idle_team(call)?;
        let in_use = || Error::new(ErrorKind::InUse, "the file is still being accessed");
        // The shared state is served until all ranks have got here.
        let Parts { comm, storage, shared: _shared, .. } = Arc::into_inner(self.parts).ok_or_else(in_use)?;
        let (team, path) = (Team { comm: &comm, call }, storage.path.clone());
        let closed = team.agree_on("the same call to close it", (), storage.close(), &mut []);
        if closed.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotSame) {
            // The others are in another call, and must not wait for this rank in their next.
            let text = format!("rank {} has closed {path:?}", comm.engine().rank());
            comm.revoke(ringmesh_engine::Error::new(ringmesh_engine::ErrorKind::Mismatch, text));
            return closed;
        }
        let deleted = if self.mode.delete_on_close { team.at_root(|| delete(&path).map(|()| 0)) } else { Ok(0) };
        closed.and(deleted).map(drop)
    }
}
