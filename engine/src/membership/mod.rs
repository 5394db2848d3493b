//! Who takes part: peers and what became of them, groups, and communicators. It knows no operation.
//!
//! A *peer* is a process that this rank knows of, named by its index in the address book. A *rank* is a place in a group.

mod communicators;
mod group;
mod peers;

pub(crate) use communicators::{Communicator, Communicators, Origin};
pub(crate) use group::{Group, check_rank, hash};
pub(crate) use peers::Peers;
