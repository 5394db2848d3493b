//! The MPI standard ABI on ringmesh.
