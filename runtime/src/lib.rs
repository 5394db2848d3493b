//! Message passing between processes: typed messages, collectives and remote atomics.
//!
//! ```
//! fn main() -> ringmesh::Result<()> {
//!     let world = ringmesh::init()?;
//!     let mut sum = world.rank();
//!     world.allreduce_in_place(&mut sum, ringmesh::Op::Sum)?;
//!     println!("rank {} of {}: the ranks add up to {sum}", world.rank(), world.size());
//!     Ok(())
//! }
//! ```
//!
//! `ringmesh run -n 4 PROGRAM` starts four ranks of it. Started by itself, it is rank 0 of 1.
//!
//! | To | See |
//! |---|---|
//! | send, receive and do collectives | [`Communicator`] |
//! | send structs, or parts of a slice | [`Sendable`], [`Receivable`], [`Selection`], [`Datatype`] |
//! | compute while data moves | [`Scope`], [`Request`] |
//! | start many calls together, or queue them | [`Group`], [`Stream`] |
//! | reduce | [`Op`], [`CustomOp`] |
//! | read, write and update other ranks' memory | [`Window`], [`ReservationWindow`] |
//! | read and write one file from all ranks | [`File`] |
//! | start a job with no launcher | [`UniqueId`] |
//! | run several ranks in a `#[test]` | [`testing`] |

mod communicator;
mod file;
mod inter;
mod membership;
mod nonblocking;
mod reduction;
mod status;
pub mod stream;
pub mod testing;
mod topology;
mod unique_id;
#[cfg(feature = "serde")]
mod value;
mod window;

pub use communicator::{ANY_SOURCE, ANY_TAG, Communicator, init};
pub use file::File;
pub use half::{bf16, f16};
pub use inter::{Intercommunicator, Root};
pub use nonblocking::{Pending, Persistent, Request, Scope};
pub use reduction::{CustomOp, Op, Reduction};
pub use ringmesh_datatypes::{
    Basic, Datatype, Distribution, Error as DatatypeError, Order, Receivable, Selection, Sendable, Sink, Source, View,
    ViewMut, pack, unpack,
};
pub use ringmesh_engine::{Error, ErrorKind, Result};
pub use status::Status;
pub use stream::{Group, Stream, StreamBuffer};
pub use topology::{CartesianCommunicator, GraphCommunicator};
pub use unique_id::UniqueId;
pub use window::{Place, Reservation, ReservationWindow, Updated, Window, WindowLock};

#[cfg(doctest)]
#[doc = include_str!("../../docs/windows.md")]
struct WindowsManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/datatypes.md")]
struct DatatypesManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
struct FilesManual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct RustManual;
