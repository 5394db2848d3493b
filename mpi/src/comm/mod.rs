//! Communicators.
//!
//! An intercommunicator is one communicator of the engine's over both groups, one after the other. So a rank of the
//! program's becomes one of the engine's by adding where its group starts.

pub mod attributes;
pub mod create;
pub mod inter;
pub mod manage;
pub mod recovery;

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use ringmesh_engine::inter::Intercomm;
pub use ringmesh_engine::inter::label;
use ringmesh_engine::topology::Neighbors;
use ringmesh_engine::{Call, Comm, Engine, dynamic, exchange};

use crate::abi::*;
use crate::attributes::Attributes;
use crate::environment::lifecycle::{ensure_running, is_running};
use crate::errors::handler::{Handler, HandlerSlot};
use crate::errors::{Blame, Error, Result, ensure, index};
use crate::info::Info;
use crate::objects::{Name, Objects, Ref, lock};
use crate::p2p::buffered::Attachment;
use crate::p2p::partitioned::Loopback;
use crate::topology::Topology;

static COMMUNICATORS: Objects<CommKind, Communicator> = Objects::new();
/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`, whose handles are consecutive.
static PREDEFINED: OnceLock<[Arc<Communicator>; 2]> = OnceLock::new();
/// The intercommunicator with the processes that spawned this one, until it is freed.
static PARENT: Mutex<CommHandle> = Mutex::new(COMM_NULL);

/// The ranks that one group has in the engine's communicator, with the checks of C's arguments.
#[derive(Clone, Copy, PartialEq)]
pub struct Side(pub exchange::Side);

impl Deref for Side {
    type Target = exchange::Side;

    #[inline(always)]
    fn deref(&self) -> &exchange::Side {
        &self.0
    }
}

impl Side {
    /// The engine's rank for an argument that names a member.
    #[inline(always)]
    pub fn member(self, rank: i32, class: i32, name: &str) -> Result<u32> {
        Ok(self.first + index(rank, self.len as usize, class, name)? as u32)
    }
}

/// What a communicator handle stands for.
pub struct Communicator {
    pub handle: CommHandle,
    pub engine: Comm,
    /// In the local group.
    pub rank: u32,
    pub local: Side,
    /// Whom the ranks in messages name: the remote group if there is one, else the local.
    pub peers: Side,
    pub topology: Option<Arc<Topology>>,
    /// Those of the topology, once a collective has needed them.
    pub neighbors: OnceLock<Neighbors>,
    pub errors: HandlerSlot,
    pub attributes: Attributes,
    pub send_buffer: Attachment,
    pub loopback: Loopback,
    /// The session that it was derived from, if any.
    pub session: SessionHandle,
    name: Name,
    /// The hints that the program has given.
    hints: Mutex<Info>,
}

impl Communicator {
    /// An intracommunicator with no handle yet.
    pub fn new(engine: Comm) -> Communicator {
        let all = Side(exchange::Side::all(&engine));
        Communicator {
            handle: COMM_NULL,
            rank: engine.rank(),
            engine,
            local: all,
            peers: all,
            topology: None,
            neighbors: OnceLock::new(),
            errors: HandlerSlot::new(),
            attributes: Attributes::default(),
            send_buffer: Attachment::new(),
            loopback: Loopback::default(),
            session: SESSION_NULL,
            name: Name::default(),
            hints: Mutex::default(),
        }
    }

    /// An intercommunicator with no handle yet.
    pub fn between(Intercomm { comm, local, remote }: Intercomm) -> Communicator {
        Communicator {
            rank: comm.rank() - local.first,
            local: Side(local),
            peers: Side(remote),
            ..Communicator::new(comm)
        }
    }

    /// The engine's form of an intercommunicator.
    pub fn intercomm(&self) -> Intercomm {
        Intercomm { comm: self.engine.clone(), local: *self.local, remote: *self.peers }
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.local.first != self.peers.first
    }

    pub fn ensure_intra(&self) -> Result<()> {
        ensure(!self.is_inter(), ERR_COMM, || format!("{} is an intercommunicator", self.handle))
    }

    fn ensure_inter(&self) -> Result<()> {
        ensure(self.is_inter(), ERR_COMM, || format!("{} is not an intercommunicator", self.handle))
    }

    /// For a call that the engine would not see.
    pub fn ensure_not_revoked(&self) -> Result<()> {
        self.engine.revocation().map_or(Ok(()), |error| Err(error.into()))
    }

    /// The peers of one group.
    pub fn members(&self, side: Side) -> &[u32] {
        side.world_ranks(&self.engine)
    }

    /// Where the errors of a request made now will go.
    #[inline(always)]
    pub fn origin(&self) -> Blame {
        if self.errors.returns() { Blame::ReturningOrigin(self.handle) } else { Blame::FatalOrigin(self.handle) }
    }

    /// Gives the program a handle to a communicator made from this one, or `MPI_COMM_NULL` for none.
    pub fn hand_out_child(&self, child: Option<Communicator>, new: Out<CommHandle>) -> Result<()> {
        hand_out(child.map(|child| Communicator { session: self.session, ..child }), self.errors.handler(), new)
    }
}

fn hand_out(comm: Option<Communicator>, handler: Handler, new: Out<CommHandle>) -> Result<()> {
    new.set(match comm {
        Some(comm) => {
            comm.errors.set(handler);
            COMMUNICATORS.insert(|handle| Communicator { handle, ..comm })?
        }
        None => COMM_NULL,
    });
    Ok(())
}

pub fn create_predefined(engine: &Engine, call: Call) -> Result<()> {
    if let Some(parents) = dynamic::parents(engine, call)? {
        let parent = Communicator { name: Name::new("MPI_COMM_PARENT"), ..Communicator::between(parents) };
        *lock(&PARENT) = COMMUNICATORS.insert(|handle| Communicator { handle, ..parent })?;
    }
    let own = engine.comm_of(&[engine.rank()], label("self"));
    PREDEFINED.get_or_init(|| {
        [(COMM_WORLD, engine.world()), (COMM_SELF, own)]
            .map(|(handle, comm)| Arc::new(Communicator { handle, name: Name::new(handle), ..Communicator::new(comm) }))
    });
    Ok(())
}

/// The communicator, if the handle is valid and MPI is running.
#[inline(always)]
pub fn find(handle: CommHandle) -> Option<Ref<Communicator>> {
    let predefined = PREDEFINED.get().filter(|_| is_running())?;
    match predefined.get(handle.value().wrapping_sub(COMM_WORLD.value())) {
        Some(comm) => Some(Ref::predefined(comm)),
        None => COMMUNICATORS.find(handle),
    }
}

#[inline(always)]
pub fn get(handle: CommHandle) -> Result<Ref<Communicator>> {
    #[cold]
    fn why_not(handle: CommHandle) -> Error {
        ensure_running().err().unwrap_or_else(|| handle.invalid())
    }
    find(handle).ok_or_else(|| why_not(handle))
}
