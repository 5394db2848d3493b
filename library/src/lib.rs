//! `libringmesh.so.0`: every C interface in one file, so that a process has one engine whichever of them it loads.
//!
//! The two ABIs of MPI use the same names for different functions, so this library exports a function `NAME` of
//! `libLIBRARY.so` as `ringmesh_LIBRARY__NAME`. The libraries that programs link hold only a jump to each, and
//! `cargo xtask install` makes them from those names.

extern crate ringmesh_eccl;
extern crate ringmesh_mpi;
extern crate ringmesh_python;
