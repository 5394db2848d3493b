//! The TCP and shared-memory mesh under ringmesh.
