//! The mesh under ringmesh: ordered streams of frames between ranks.
//!
//! A [`Mesh`] holds one [`Link`] for each peer that it has talked to, and asks its [`Network`] for a new one on first
//! use. [`Sockets`] makes links over TCP and shared memory; [`memory`] makes them inside one process, for simulations.
//! The mesh knows no tag, communicator or collective: a [`Header`] is opaque but for its length.
//!
//! This crate is internal to ringmesh and has no stable interface.

mod address_book;
mod descriptors;
mod frame;
mod huge_pages;
mod link;
pub mod memory;
mod mesh;
mod network;
mod shm;
mod sockets;
mod stream;

pub use address_book::{AddressBook, PeerId};
pub use frame::{Header, MAX_INLINE, MAX_PAYLOAD, Runs, SingleCopy, Sink, Source};
pub use link::{Link, Resources};
pub use mesh::{LinkKind, Mesh, Options};
pub use network::{Event, Links, Network};
pub use shm::{FirstCall, Post, Segment, SlotId, Slots, allow_single_copy_under};
pub use sockets::{Listeners, Sockets, raise_descriptor_limit};
pub use stream::Inbox;
