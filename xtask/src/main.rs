//! Installs and checks ringmesh.

fn main() {}
