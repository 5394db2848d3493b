//! The heat equation in a periodic cube, cut into one box for each rank: `heat [CELLS_PER_EDGE [STEPS]]`.
//!
//! A box has a layer of ghost cells around it, which one call fills before each step. Any number of ranks gives the
//! same bits as one.

use std::error::Error;

use ndarray::{Array3, indices};
use ringmesh::Op;

/// The share of a difference in temperature that flows to a neighbour in one step. Above 1/6 the method is unstable.
const DIFFUSION: f64 = 0.125;

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |number, default| std::env::args().nth(number).map_or(Ok(default), |text| text.parse::<usize>());
    let (edge, steps) = (argument(1, 48)?, argument(2, 100)?);
    let grid = ringmesh::init()?.cartesian(&[0; 3], &[true; 3])?;
    let (ranks, place) = (grid.dimensions(), grid.coordinates());
    if ranks.iter().any(|&ranks| ranks > edge) {
        return Err(format!("an edge of {edge} cells is too short for a grid of {ranks:?} ranks").into());
    }
    let [start, end] = [0, 1].map(|next| [0, 1, 2].map(|axis| edge * (place[axis] + next) / ranks[axis]));
    let shape = [0, 1, 2].map(|axis| end[axis] - start[axis]);
    // Each of this rank's own cells: its index in the array, and its position in the cube.
    let own = || {
        let cell = |(i, j, k)| ([i + 1, j + 1, k + 1], [start[0] + i, start[1] + j, start[2] + k]);
        indices(shape).into_iter().map(cell)
    };

    // A hot brick in a corner.
    let mut now = Array3::<f64>::zeros(shape.map(|len| len + 2));
    for (index, [x, y, z]) in own() {
        now[index] = if x < edge / 2 && y < edge / 3 && z < edge / 4 { 100.0 } else { 0.0 };
    }
    let mut next = now.clone();
    for _ in 0..steps {
        grid.exchange_halo(&mut now, &[1; 3])?;
        for (at @ [i, j, k], _) in own() {
            let around = [[i - 1, j, k], [i + 1, j, k], [i, j - 1, k], [i, j + 1, k], [i, j, k - 1], [i, j, k + 1]];
            next[at] = now[at] + DIFFUSION * (around.iter().map(|&cell| now[cell]).sum::<f64>() - 6.0 * now[at]);
        }
        std::mem::swap(&mut now, &mut next);
    }

    // Integers add up the same in any order, so this depends on every bit of every cell, but not on the cut.
    let (mut hottest, mut checksum) = (0.0, 0u64);
    for (index, [x, y, z]) in own() {
        hottest = f64::max(hottest, now[index]);
        checksum = checksum.wrapping_add(now[index].to_bits().wrapping_mul(2 * ((x * edge + y) * edge + z) as u64 + 1));
    }
    grid.reduce_in_place(&mut hottest, Op::Max, 0)?;
    grid.reduce_in_place(&mut checksum, Op::Sum, 0)?;
    if grid.rank() == 0 {
        println!("{edge}^3 cells on a grid of {ranks:?} ranks");
        println!("after {steps} steps: hottest cell {hottest:.6}, checksum {checksum:016x}");
    }
    Ok(())
}
