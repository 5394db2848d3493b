//! Trains as `train.rs` does, loses a rank, spawns another, and reaches the same loss.
//!
//! In `ringmesh run -n 4 --keep-going replace 1`, rank 1 dies at step 120. Or kill any rank at any time.

mod model;

use std::process::Command;

use model::Model;
use ringmesh::{Communicator, ErrorKind, Op, Result};

/// Trains to the end, unless a rank is lost.
fn train(ranks: &Communicator, model: &mut Model, victim: Option<usize>) -> Result<()> {
    // A new rank knows nothing, and a step may have failed on only some of the others. All copy the one that is furthest.
    let (mut furthest, mut copy) = (model.step * ranks.size() + ranks.rank(), *model);
    ranks.allreduce_in_place(&mut furthest, Op::Max)?;
    ranks.broadcast(&mut copy, furthest % ranks.size())?;
    *model = copy;
    while !model.is_trained() {
        if model.step == 120 && ranks.world_rank(ranks.rank()) == victim {
            std::process::exit(7);
        }
        model.train(ranks)?;
    }
    Ok(())
}

/// As many ranks as before, with new ones for the dead.
fn refill(mut ranks: Communicator) -> Result<Communicator> {
    let (size, program) = (ranks.size(), Command::new(std::env::current_exe().expect("the program has a file")));
    loop {
        ranks = ranks.shrink()?;
        match ranks.spawn(&program, size - ranks.size()) {
            Err(error) if error.kind() == ErrorKind::PeerLost => {}
            outcome => return Ok(outcome?.unite()),
        }
    }
}

fn main() -> Result<()> {
    let (world, mut model) = (ringmesh::init()?, Model::new());
    let victim = std::env::args().nth(1).map(|rank| rank.parse().expect("the argument is a rank"));
    let mut ranks = world.parents().map_or(world, |parents| parents.unite());
    loop {
        let is_trained = match train(&ranks, &mut model, victim) {
            Err(error) if error.kind() != ErrorKind::PeerLost => return Err(error),
            outcome => outcome.is_ok(),
        };
        if ranks.agree(is_trained)? {
            break;
        }
        ranks = refill(ranks)?;
    }
    if ranks.rank() == 0 {
        println!("trained by ranks {:?}", Vec::from_iter((0..ranks.size()).flat_map(|rank| ranks.world_rank(rank))));
    }
    Ok(())
}
