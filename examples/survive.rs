//! Goes on after a rank has died: `ringmesh run -n 4 --keep-going survive`.

use ringmesh::{Communicator, ErrorKind, Op, Result};

const STEPS: usize = 6;

/// Does the steps from `*step` on, until one fails.
fn work(ranks: &Communicator, step: &mut usize) -> Result<()> {
    // A collective can succeed on one rank and fail on another, so all go back to the earliest step that any is at.
    let mut earliest = 0;
    ranks.allreduce(step, &mut earliest, Op::Min)?;
    *step = earliest;
    while *step < STEPS {
        if ranks.world_rank(ranks.rank()) == Some(1) && *step == 3 {
            std::process::exit(7);
        }
        let mut workers = 1;
        ranks.allreduce_in_place(&mut workers, Op::Sum)?;
        if ranks.rank() == 0 {
            println!("step {step}: {workers} ranks at work");
        }
        *step += 1;
    }
    Ok(())
}

fn main() -> Result<()> {
    let (mut ranks, mut step) = (ringmesh::init()?, 0);
    loop {
        match work(&ranks, &mut step) {
            Err(error) if error.kind() == ErrorKind::PeerLost => ranks = ranks.survivors()?,
            outcome => return outcome,
        }
    }
}
