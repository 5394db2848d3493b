//! Buffers, and moving or reducing their bytes. All the engine's access to user memory is here.

mod buffer;
mod caches;
mod landing;
mod reducer;
mod scratch;

pub use buffer::Buffer;
pub(crate) use buffer::{Payload, View};
pub(crate) use caches::{is_beyond_caches, loan_terms};
pub(crate) use landing::{Copying, Discard, Fold, Folded, Landing, divide};
pub use reducer::{CustomOp, Reducer};
pub(crate) use reducer::{WIDE, average, convert};
pub(crate) use scratch::Scratch;
