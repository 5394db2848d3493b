//! The mesh under ringmesh: ordered streams of frames between ranks, over TCP or shared memory.
//!
//! A [`Mesh`] connects to a peer on first use and never blocks. It knows no tag, communicator or collective:
//! a [`Header`] is opaque but for its length. This crate is internal to ringmesh and has no stable interface.

mod connect;
mod frame;
mod huge_pages;
mod mesh;
mod shm;
mod tcp;

pub use connect::Listeners;
pub use frame::{AT_ONCE, Header, Lendable, MAX_PAYLOAD, Runs, Sink, Source, Terms};
pub use mesh::{Event, Mesh, Options};
pub use shm::{Segment, admit_fetches_under};
pub use tcp::Inbox;
