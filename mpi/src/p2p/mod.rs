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
    #[inline(always)]
    pub fn valid(comm: &Communicator, dest: i32, tag: i32) -> Option<Destination> {
        (tag >= 0).then_some(Destination { rank: comm.peers.find(dest)?, tag })
    }

    /// `None` for `MPI_PROC_NULL`.
    fn new(comm: &Communicator, dest: i32, tag: i32) -> Result<Option<Destination>> {
        if dest != PROC_NULL {
            comm.peers.member(dest, ERR_RANK, "dest")?;
            natural(tag, ERR_TAG, "tag")?;
        }
        Ok(Destination::valid(comm, dest, tag))
    }
}

/// Which messages a receive or a probe takes, in the engine's terms. `None` is a wildcard.
#[derive(Clone, Copy)]
pub struct Filter {
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Filter {
    #[inline(always)]
    pub fn valid(comm: &Communicator, source: i32, tag: i32) -> Option<Filter> {
        let source = if source == ANY_SOURCE { None } else { Some(comm.peers.find(source)?) };
        (tag >= 0 || tag == ANY_TAG).then_some(Filter { source, tag: (tag >= 0).then_some(tag) })
    }

    /// `None` for `MPI_PROC_NULL`.
    fn new(comm: &Communicator, source: i32, tag: i32) -> Result<Option<Filter>> {
        if source != PROC_NULL && source != ANY_SOURCE {
            comm.peers.member(source, ERR_RANK, "source")?;
        }
        if source != PROC_NULL && tag != ANY_TAG {
            natural(tag, ERR_TAG, "tag")?;
        }
        Ok(Filter::valid(comm, source, tag))
    }
}
