//! `libeccl.so`: the functions of `eccl.h` and `tops_runtime.h`, which document them.
//!
//! This crate checks arguments and translates handles. Streams, groups and all communication are the runtime's.
//!
//! Every exported function asks one thing of its caller: each pointer is null, or valid as the header describes for
//! as long as the call's work lasts.

mod abi;
mod calls;
mod communicator;
mod error;
mod group;
mod handles;
mod tops;
