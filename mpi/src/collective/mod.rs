//! Collectives: each function describes its buffers, and the engine chooses and runs the plan.
//!
//! The forms with one block per peer (`v`, `w`, neighbourhood, intercommunicator) are the engine's `Exchange`.

pub mod all;
mod blocks;
mod lenient;
pub mod neighbor;
pub mod reduce;
pub mod rooted;
mod staged;

use std::ops::Range;

use ringmesh_engine::exchange::Transfers;
use ringmesh_engine::{Buffer, Collective, Pattern};

use self::blocks::Blocks;
use self::staged::Staged;
use crate::abi::*;
use crate::comm::Communicator;
use crate::errors::Result;
use crate::objects::Ref;
use crate::request::{Activity, Form, Mode};

/// Runs, starts or prepares a collective.
#[inline(always)]
fn launch(comm: &Ref<Communicator>, collective: Collective, form: Form) -> Result<()> {
    match form.mode {
        _ if lenient::is_needed(&collective, comm) => lenient::launch(comm, collective, form),
        Mode::Blocking(_) => Ok(comm.engine.run(form.call, &collective)?),
        Mode::Immediate(_) => {
            let started = comm.engine.start(form.call, &collective).map(Activity::Transfer);
            form.follow(started.or_else(|error| Activity::failed(error.into()))?, comm.origin())
        }
        Mode::Persistent(_) => Staged::new(collective).launch(comm, form),
    }
}

/// One block for each peer, in order.
fn per_peer(comm: &Communicator, blocks: Blocks) -> Result<Transfers> {
    blocks.assign(comm.peers.ranks().enumerate(), comm.peers.len as usize)
}

/// Whether the call is in place. Between two groups it cannot be, and the address is then refused as a buffer.
#[inline(always)]
fn in_place(comm: &Communicator, address: Address) -> bool {
    address.is_in_place() && !comm.is_inter()
}

/// The buffer, unless the call is in place.
#[inline(always)]
fn unless_in_place(
    comm: &Communicator,
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<Option<Buffer>> {
    if in_place(comm, address) { Ok(None) } else { address.buffer(count, datatype).map(Some) }
}

/// This process's part in a collective with a root.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Root,
    /// With the engine's rank of the root.
    Leaf(u32),
    /// In the root's group of an intercommunicator, but not the root.
    Idle,
}

impl Role {
    /// Says of an exchange between the root and the leaves which way it goes.
    fn relay(self, comm: &Communicator, exchange: Collective, pattern: fn(u32, Range<u32>) -> Pattern) -> Collective {
        match self {
            Role::Root => exchange.following(pattern(comm.engine.rank(), comm.peers.ranks()), comm.engine.size()),
            Role::Leaf(root) => exchange.following(pattern(root, comm.local.ranks()), comm.engine.size()),
            Role::Idle => exchange,
        }
    }

    #[inline(always)]
    fn new(comm: &Communicator, root: i32) -> Result<Role> {
        Ok(match root {
            ROOT if comm.is_inter() => Role::Root,
            PROC_NULL if comm.is_inter() => Role::Idle,
            _ if !comm.is_inter() && root == comm.rank as i32 => Role::Root,
            _ => Role::Leaf(comm.peers.member(root, ERR_ROOT, "root")?),
        })
    }
}
