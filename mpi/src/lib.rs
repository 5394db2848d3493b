//! MPI-5.0 on ringmesh, in the standard ABI (`libmpi_abi.so.1`) and in MPICH's (`libmpi.so.12`).
//!
//! The exported functions are generated from `table/functions.txt`. Each wraps its raw pointers in the types of
//! `abi` and calls the function of the same name in one of the modules below, which checks the arguments,
//! translates the handles and calls the engine. Outside `abi`, every value is the standard ABI's.

// The standard fixes the parameter lists.
#![allow(clippy::too_many_arguments)]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("the MPI library needs 64-bit little-endian Linux");

mod abi;
mod attributes;
mod collective;
mod comm;
mod datatype;
mod dynamic;
mod environment;
mod errors;
mod file;
mod group;
mod info;
mod objects;
mod op;
mod p2p;
mod request;
mod rma;
mod scratch;
mod session;
mod tools;
mod topology;
