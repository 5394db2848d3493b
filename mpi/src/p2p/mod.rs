//! Point-to-point messages.

pub mod buffered;
pub mod partitioned;
pub mod receive;
pub mod send;
pub mod sendrecv;

use crate::abi::*;
use crate::comm::Communicator;
use crate::errors::{Result, natural};

/// Where a message goes, in the engine's terms.
#[derive(Clone, Copy)]
pub struct Destination {
    pub rank: u32,
    pub tag: i32,
}

impl Destination {
    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn new(comm: &Communicator, dest: i32, tag: i32) -> Result<Option<Destination>> {
        if dest == PROC_NULL {
            return Ok(None);
        }
        Ok(Some(Destination {
            rank: comm.peers.member(dest, ERR_RANK, "dest")?,
            tag: natural(tag, ERR_TAG, "tag")? as i32,
        }))
    }
}

/// Which messages a receive or a probe takes, in the engine's terms. `None` is a wildcard.
#[derive(Clone, Copy)]
pub struct Filter {
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Filter {
    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn new(comm: &Communicator, source: i32, tag: i32) -> Result<Option<Filter>> {
        let source = match source {
            PROC_NULL => return Ok(None),
            ANY_SOURCE => None,
            _ => Some(comm.peers.member(source, ERR_RANK, "source")?),
        };
        Ok(Some(Filter { source, tag: if tag == ANY_TAG { None } else { Some(natural(tag, ERR_TAG, "tag")? as i32) } }))
    }
}

/// For a call that would write bytes that it also sends. The caller then sends a copy.
#[cold]
pub fn tolerate_overlap(call: ringmesh_engine::Call) -> Result<()> {
    let (engine, fault) = (crate::environment::lifecycle::engine(), "its send and receive buffers overlap");
    let tolerated = engine.tolerate(call, "overlap", fault, "It sends a copy");
    tolerated.map_err(|_| crate::errors::Error::new(ERR_BUFFER, fault.into()))
}
