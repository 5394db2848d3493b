//! The one engine behind every face of ringmesh. Its public items are the faces' whole contract. It is an inner part of
//! `ringmesh`, and may change in any release.
//!
//! An [`Engine`] is one rank. All its state lies behind one lock, and whoever waits makes progress.
//!
//! Each layer below uses only those before it, and owns its state. One that has something to tell a higher layer
//! returns an event. `tests/layers.rs` holds the code to this order.

// Layer: requests and buffers.
mod call;
mod data;
mod error;
mod request;

// Layer: communicators and peers.
mod membership;

// Layer: messages.
mod message;

// Layer: agreement, collectives and remote memory access, which do not use each other.
mod agreement;
mod collective;
mod rma;

// Layer: progress.
pub mod platform;
mod progress;

// Layer: handles.
mod handle;
pub mod window;

// Layer: what several faces need, made of calls on the handles.
pub mod caller;
pub mod dynamic;
pub mod exchange;
pub mod inter;
mod joining;
pub mod lists;
pub mod region;
pub mod stream;
pub mod topology;
pub mod type_check;

pub use call::Call;
pub use collective::{Collective, Pattern};
pub use data::{Buffer, CustomOp, Reducer};
pub use error::{Error, ErrorKind, Result};
pub(crate) use handle::Turn;
pub use handle::{Agreement, Comm, Counters, Engine, Message, SendMode};
pub use joining::PendingJoin;
pub(crate) use platform::spawn_unsignalled;
pub use request::{Request, Status};
pub use ringmesh_bootstrap::{Settings, UniqueId};
