//! An 8-byte allreduce and ping-pong through the safe API, timed and printed as `bench/speed.c` does through MPI.
//! `bench/rust-api` runs the two in turn.

use std::time::Instant;

use ringmesh::{Communicator, Op, Result};

fn measure(world: &Communicator, name: &str, per: f64, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    const STEPS: u32 = 1 << 16;
    let mut batches = [0.0; 7];
    for seconds in &mut batches {
        world.barrier()?;
        let began = Instant::now();
        (0..STEPS).try_for_each(|_| step())?;
        *seconds = began.elapsed().as_secs_f64();
    }
    batches.sort_by(f64::total_cmp);
    if world.rank() == 0 {
        println!("{name} {:.4}", batches[3] / f64::from(STEPS) / per * 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    let world = ringmesh::init()?;
    let (input, mut output, rank) = (vec![1f32; 2], vec![0f32; 2], world.rank());
    let other = (rank + 1) % world.size();
    measure(&world, "p2p/pingpong/8B", 2.0, || {
        if rank == 0 {
            world.send(&input, other, 0)?;
        }
        world.receive(&mut output, other, 0)?;
        if rank == 0 { Ok(()) } else { world.send(&input, other, 0) }
    })?;
    measure(&world, "coll/allreduce/8B", 1.0, || world.allreduce(&input, &mut output, Op::Sum))
}
