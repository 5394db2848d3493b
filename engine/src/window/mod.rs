//! Windows: memory that a rank opens to the others.

mod atomics;
mod create;
mod handle;
mod sharing;
mod synchronize;

pub use atomics::Reservation;
pub use create::{Backing, WindowOptions};
pub use handle::{Completion, Extent, Window};
pub use synchronize::Exposure;

pub use crate::rma::{Effect, Element, LINE, LockMode, Target, replay_frames};
