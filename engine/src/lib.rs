//! The one engine behind the Rust, `eccl.h` and MPI faces. It is internal: it may change in any release.
//!
//! An [`Engine`] is one rank. All its state lies behind one lock, and whoever waits drives it.
//!
//! | Folder | Job |
//! |---|---|
//! | `data` | Buffers, and moving or reducing their bytes |
//! | `message` | The protocol between two ranks: eager and rendezvous sends, credit, matching |
//! | `collective` | Runs the plans of `ringmesh-collectives` as messages |
//! | `window` | One-sided access to the memory of other ranks |
//! | `drive` | The lock, progress, waiting, and the helper thread |
//! | `fault` | Failure, and reports to the job's coordinator |

mod call;
mod collective;
mod comm;
mod context;
mod data;
mod drive;
mod error;
mod fault;
mod handle;
mod joining;
mod message;
mod operation;
mod operations;
mod order;
mod state;
pub mod stream;
pub mod window;

// What several faces need, written on the public methods of `Engine` and `Comm` alone.
pub mod caller;
pub mod exchange;
pub mod inter;
pub mod lists;
pub mod region;
pub mod topology;

pub use call::Call;
pub use collective::Collective;
pub use comm::{Comm, Message, SendMode};
pub use data::{Buffer, CustomOp, Reducer};
pub(crate) use drive::spawn_unsignalled;
pub use error::{Error, ErrorKind, Result};
pub use handle::Engine;
pub use joining::PendingJoin;
pub use operation::{Request, Status};
pub(crate) use order::Turn;
pub use ringmesh_bootstrap::{Settings, UniqueId};
