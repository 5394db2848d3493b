//! Operations on parts that are not mapped here.
//!
//! An origin's frames reach a target in order and are applied in order, each by itself. Only a frame that has a result
//! or asks for confirmation is answered, and an answer vouches for all frames before it. So an atomic costs one frame
//! each way, and a flush after it none. An origin sends no more than its budget beyond what has been answered, which
//! bounds what either side holds.

mod attached;
mod lane;
mod lock_queue;
mod rehearsal;
mod server;
mod traffic;
mod wire;

pub(super) use lane::Lane;
pub use rehearsal::rehearse_target;
pub(super) use server::Server;
pub(crate) use traffic::{Purpose, Windows};
pub(crate) use wire::LONGEST_FRAME;
