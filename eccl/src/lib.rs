//! The collective C API of ringmesh.
