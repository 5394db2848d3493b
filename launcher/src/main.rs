//! The ringmesh command: starts, watches and measures jobs.

fn main() {}
