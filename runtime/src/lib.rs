//! Message passing between processes: typed messages, collectives and remote atomics.

#[doc(hidden)]
pub mod engine;
