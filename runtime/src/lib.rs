#![doc = include_str!("tour.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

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

pub use communicator::{ANY_SOURCE, ANY_TAG, Communicator, Port, init};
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
