//! Whole ringmesh jobs over loopback.
