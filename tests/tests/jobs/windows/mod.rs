//! Windows through the Rust API, with ranks that share memory, that do not, and both at once.

mod access;
mod failure;
mod from_c;
mod locks;
mod reservations;

use ringmesh::testing::Job;
use ringmesh::{Communicator, Result};

/// All on shared memory, all on TCP, and the odd ranks on TCP.
fn placements(size: usize) -> [Job; 3] {
    let tcp_only: [fn(usize) -> bool; 3] = [|_| false, |_| true, |rank| rank % 2 == 1];
    tcp_only.map(|choose| Job::new(size).tcp_only(choose))
}

fn everywhere(size: usize, body: impl Fn(Communicator) -> Result<()> + Sync) {
    for job in placements(size) {
        job.run(&body);
    }
}
