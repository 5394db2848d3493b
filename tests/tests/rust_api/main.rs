//! What the Rust API has beyond blocking calls on slices.

mod collectives;
mod dynamic;
mod futures;
mod inter;
mod timeouts;
mod topologies;
mod types;
mod values;

use ringmesh::testing::Job;
use ringmesh::{Communicator, ErrorKind, Result};

/// Elements: too many to be sent before a receive wants them.
const LONG: usize = 1 << 18;

fn on_both_transports(size: usize, body: impl Fn(Communicator) -> Result<()> + Sync) {
    for tcp_only in [false, true] {
        Job::new(size).tcp_only(|_| tcp_only).run(&body);
    }
}

#[track_caller]
fn fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it fails");
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}
