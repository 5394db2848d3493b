//! Windows: memory that a rank opens to the others.
//!
//! Each rank has one *part* of a window. A rank that has a part mapped works on it directly, without the engine's lock.
//! Any other sends frames, and the part's owner runs the very same code on its behalf. So local and remote operations
//! are atomic against each other by construction.
//!
//! | Where | Job |
//! |---|---|
//! | `access` | What an operation does, and to which bytes |
//! | `memory` | Applies one to a part: atomic instructions, latches, the lock word |
//! | `remote` | Carries one to a part that is not mapped here |
//! | `create`, `sharing` | Make a window, and map its parts where the ranks can |
//! | `handle`, `atomics`, `synchronize` | What the faces call |

mod access;
mod atomics;
mod create;
mod handle;
mod memory;
mod remote;
mod sharing;
mod synchronize;

pub use access::{Effect, Element, LINE, Target};
pub use atomics::Reservation;
pub use create::{Backing, Blueprint};
pub use handle::{Completion, Extent, Window};
pub use memory::LockMode;
pub use remote::rehearse_target;
pub(crate) use remote::{LONGEST_FRAME, Purpose, Windows};
pub use synchronize::Exposure;
