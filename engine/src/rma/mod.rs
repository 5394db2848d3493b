//! Remote memory access: the protocol and the memory operations behind [`window`](crate::window).
//!
//! Each rank has one *part* of a window. A rank that has a part mapped works on it directly, without the engine's lock.
//! Any other sends frames, and the part's owner runs the very same code on its behalf. So local and remote operations
//! are atomic against each other by construction.
//!
//! An origin's frames reach a target in order and are applied in order, each by itself. Only a frame that has a result
//! or asks for confirmation is answered, and an answer vouches for all frames before it. So an atomic costs one frame
//! each way, and a flush after it none. An origin sends no more than its budget beyond what has been answered, which
//! bounds what either side holds.

pub(crate) mod access;
mod attached;
mod lock_queue;
pub(crate) mod memory;
mod origin;
mod replay;
mod target;
mod windows;
mod wire;

pub use access::{Effect, Element, LINE, Target};
pub use memory::LockMode;
pub(crate) use origin::Origin;
pub use replay::replay_frames;
pub(crate) use target::Server;
pub(crate) use windows::Windows;
pub(crate) use wire::WINDOW_FRAME;
