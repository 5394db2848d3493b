//! Buffers, and moving or reducing their bytes. All the engine's access to user memory is here.

mod buffer;
mod landing;
mod reducer;
mod scratch;
mod streaming;

pub use buffer::Buffer;
pub(crate) use buffer::{Payload, View};
pub(crate) use landing::{Copying, Discard, Fold, Folded, Landing, divide};
pub use reducer::{CustomOp, Reducer};
pub(crate) use reducer::{WIDE, average, convert};
pub(crate) use scratch::Scratch;
pub(crate) use streaming::{BEYOND_CACHE, streaming_pays};
