//! Times one case on two ranks through the safe API, and prints it as `bench/speed.c` does: `beside_mpi CASE`.
//! `bench/rust-api` runs the cases in turn, and gives their ratios.

use std::time::Instant;

use ringmesh::{Communicator, Op, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const SHORT_STEPS: u32 = 1 << 15;
const LONG_STEPS: u32 = 1 << 7;

#[derive(Serialize, Deserialize, PartialEq)]
struct Sample {
    name: String,
    values: Vec<f64>,
}

/// The median of the seconds that a step takes. `batch` does that many steps.
fn measure(world: &Communicator, steps: u32, mut batch: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    let mut batches = [0.0; 7];
    for seconds in &mut batches {
        world.barrier()?;
        let began = Instant::now();
        batch(steps)?;
        *seconds = began.elapsed().as_secs_f64();
    }
    batches.sort_by(f64::total_cmp);
    Ok(batches[3] / f64::from(steps))
}

/// The time of one way.
fn ping_pong(
    world: &Communicator,
    steps: u32,
    send: impl Fn(usize) -> Result<()>,
    mut receive: impl FnMut(usize) -> Result<()>,
) -> Result<f64> {
    let mut step = || match world.rank() {
        0 => send(1).and_then(|()| receive(1)),
        _ => receive(0).and_then(|()| send(0)),
    };
    Ok(measure(world, steps, |steps| (0..steps).try_for_each(|_| step()))? / 2.0)
}

fn plain(world: &Communicator, steps: u32, input: Vec<f64>) -> Result<f64> {
    let mut output = vec![0.0; input.len()];
    let receive = |from| world.receive(&mut output, from, 0).map(drop);
    ping_pong(world, steps, |to| world.send(&input, to, 0), receive).inspect(|_| assert!(output == input))
}

fn as_value<T: Serialize + DeserializeOwned + PartialEq>(world: &Communicator, input: T) -> Result<f64> {
    let mut output = None;
    let receive = |from| world.receive_value(from, 0).map(|(value, _)| output = Some(value));
    let seconds = ping_pong(world, LONG_STEPS, |to| world.send_value(&input, to, 0), receive)?;
    assert!(output == Some(input));
    Ok(seconds)
}

fn awaited(world: &Communicator) -> Result<f64> {
    let (executor, other) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), 1 - world.rank());
    let batch = async |steps| {
        for step in 0..u64::from(steps) {
            if world.rank() == 0 {
                world.start_send(step, other, 0)?.await?;
            }
            assert_eq!(world.start_receive(0u64, other, 0)?.await?.0, step);
            if world.rank() == 1 {
                world.start_send(step, other, 0)?.await?;
            }
        }
        Ok(())
    };
    Ok(measure(world, SHORT_STEPS, |steps| executor.block_on(batch(steps)))? / 2.0)
}

fn allreduce(world: &Communicator) -> Result<f64> {
    let (input, mut output) = (vec![1f32; 2], vec![0f32; 2]);
    let batch = |steps| (0..steps).try_for_each(|_| world.allreduce(&input, &mut output, Op::Sum));
    measure(world, SHORT_STEPS, batch).inspect(|_| assert_eq!(output, [2.0; 2]))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (world, case) = (ringmesh::init()?.with_strict_types(), std::env::args().nth(1).unwrap_or_default());
    let mebibyte = || Vec::from_iter((0..1 << 17).map(f64::from));
    let seconds = match case.as_str() {
        _ if world.size() != 2 => return Err("this needs two ranks: run it by bench/rust-api".into()),
        "p2p/pingpong/8B" => plain(&world, SHORT_STEPS, vec![1.0])?,
        "p2p/pingpong/1MiB" => plain(&world, LONG_STEPS, mebibyte())?,
        "coll/allreduce/8B" => allreduce(&world)?,
        "awaited/8B" => awaited(&world)?,
        "value/1MiB" => as_value(&world, mebibyte())?,
        "field/1MiB" => as_value(&world, Sample { name: "pressure".into(), values: mebibyte() })?,
        _ => return Err(format!("there is no case {case:?}").into()),
    };
    if world.rank() == 0 {
        println!("{case} {:.4}", seconds * 1e6);
    }
    Ok(())
}
