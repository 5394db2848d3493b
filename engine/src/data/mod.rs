//! Buffers, and moving or reducing their bytes. All the engine's access to user memory is here.

mod buffer;
mod overlap;
mod reducer;
mod scratch;
mod sinks;
mod source;
mod streaming;

pub use buffer::Buffer;
pub(crate) use buffer::View;
pub(crate) use overlap::overlap;
pub(crate) use reducer::{Aligned, WIDE, average, combine, convert};
pub use reducer::{CustomOp, Reducer};
pub(crate) use scratch::Scratch;
pub(crate) use sinks::{CopySink, Discard, Fold, FoldSink, PendingFold, ReceiveSink, divide};
pub(crate) use source::{CopyHints, Payload};
