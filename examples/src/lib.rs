//! Example programs for ringmesh.
