//! `libeccl.so`: the functions of `eccl.h` and `tops_runtime.h`, which document them.
//!
//! This crate checks arguments and translates handles. Streams, groups and all communication are the runtime's.
//! It is linked into `libringmesh.so.0`, whose crate explains the names under which the functions are exported.
//!
//! Every exported function asks one thing of its caller: each pointer is null, or valid as the header describes for
//! as long as the call's work lasts.

// The functions have the names that C gives them.
#![allow(non_snake_case)]

mod abi;
mod calls;
mod communicator;
mod config;
mod error;
mod group;
mod handles;
mod host_memory;
mod tops;
