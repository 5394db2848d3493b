//! The heat equation in a periodic cube, cut into one box for each rank: `heat [CELLS_PER_EDGE [STEPS]]`.
//!
//! A box has a layer of halo cells around it. Before each step, each of its six faces goes into a neighbour's halo as
//! one message, straight from the array, by a subarray type. Any number of ranks gives the same bits as one.

use std::error::Error;
use std::ops::Range;

use ringmesh::{Op, Selection};

/// The share of a difference in temperature that flows to a neighbour in one step. Above 1/6 the method is unstable.
const DIFFUSION: f64 = 0.125;

/// A grid of ranks that is as near to a cube as their prime factors allow.
fn grid_of(mut ranks: usize) -> [usize; 3] {
    let mut grid = [1; 3];
    while let Some(factor) = (2..=ranks).find(|&factor| ranks.is_multiple_of(factor)) {
        grid.sort();
        grid[0] *= factor;
        ranks /= factor;
    }
    grid
}

/// One of the six exchanges of a step.
struct Shift {
    face: Selection<f64>,
    to: usize,
    halo: Selection<f64>,
    from: usize,
}

/// One rank's part of the cube.
struct Part {
    grid: [usize; 3],
    place: [usize; 3],
    /// Which cells of the cube it has.
    cells: [Range<usize>; 3],
    /// Of its array, halo included.
    shape: [usize; 3],
}

impl Part {
    fn new(edge: usize, grid: [usize; 3], rank: usize) -> Self {
        let place = [rank / grid[2] / grid[1], rank / grid[2] % grid[1], rank % grid[2]];
        let cells = [0, 1, 2].map(|axis| edge * place[axis] / grid[axis]..edge * (place[axis] + 1) / grid[axis]);
        Self { grid, place, shape: cells.each_ref().map(|range| range.len() + 2), cells }
    }

    fn neighbour(&self, axis: usize, steps: usize) -> usize {
        let mut place = self.place;
        place[axis] = (place[axis] + steps) % self.grid[axis];
        (place[0] * self.grid[1] + place[1]) * self.grid[2] + place[2]
    }

    fn layer(&self, axis: usize, index: usize) -> ringmesh::Result<Selection<f64>> {
        let mut ranges = self.shape.map(|length| 1..length - 1);
        ranges[axis] = index..index + 1;
        Ok(Selection::block(&self.shape, &ranges)?)
    }

    fn shifts(&self) -> ringmesh::Result<Vec<Shift>> {
        let mut shifts = Vec::new();
        for axis in 0..3 {
            let (up, down) = (self.neighbour(axis, 1), self.neighbour(axis, self.grid[axis] - 1));
            let last = self.shape[axis] - 1;
            shifts.push(Shift { face: self.layer(axis, last - 1)?, to: up, halo: self.layer(axis, 0)?, from: down });
            shifts.push(Shift { face: self.layer(axis, 1)?, to: down, halo: self.layer(axis, last)?, from: up });
        }
        Ok(shifts)
    }

    /// Each of its own cells: the index in its array, and the position in the cube.
    fn own_cells(&self) -> Vec<(usize, [usize; 3])> {
        let mut own = Vec::new();
        for (i, x) in (1..).zip(self.cells[0].clone()) {
            for (j, y) in (1..).zip(self.cells[1].clone()) {
                let row = (i * self.shape[1] + j) * self.shape[2];
                own.extend((row + 1..).zip(self.cells[2].clone().map(|z| [x, y, z])));
            }
        }
        own
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |number, default| std::env::args().nth(number).map_or(Ok(default), |text| text.parse::<usize>());
    let (edge, steps) = (argument(1, 48)?, argument(2, 100)?);
    let world = ringmesh::init()?;
    let grid = grid_of(world.size());
    if grid.iter().any(|&ranks| ranks > edge) {
        return Err(format!("an edge of {edge} cells is too short for a grid of {grid:?} ranks").into());
    }
    let part = Part::new(edge, grid, world.rank());
    let (shifts, own) = (part.shifts()?, part.own_cells());

    // A hot brick in a corner.
    let mut now = vec![0.0; part.shape.iter().product()];
    for &(index, [x, y, z]) in &own {
        now[index] = if x < edge / 2 && y < edge / 3 && z < edge / 4 { 100.0 } else { 0.0 };
    }
    let mut next = now.clone();
    let (plane, row) = (part.shape[1] * part.shape[2], part.shape[2]);
    for _ in 0..steps {
        for (tag, Shift { face, to, halo, from }) in (0..).zip(&shifts) {
            world.send_receive_within(&mut now, face, *to, halo, *from, tag)?;
        }
        for &(at, _) in &own {
            let around = now[at - plane] + now[at + plane] + now[at - row] + now[at + row] + now[at - 1] + now[at + 1];
            next[at] = now[at] + DIFFUSION * (around - 6.0 * now[at]);
        }
        std::mem::swap(&mut now, &mut next);
    }

    // Integers add up the same in any order, so this depends on every bit of every cell, but not on the cut.
    let (mut hottest, mut checksum) = (0.0, 0u64);
    for &(index, [x, y, z]) in &own {
        hottest = f64::max(hottest, now[index]);
        checksum = checksum.wrapping_add(now[index].to_bits().wrapping_mul(2 * ((x * edge + y) * edge + z) as u64 + 1));
    }
    world.reduce_in_place(&mut hottest, Op::Max, 0)?;
    world.reduce_in_place(&mut checksum, Op::Sum, 0)?;
    if world.rank() == 0 {
        println!("{edge}^3 cells on a grid of {grid:?} ranks");
        println!("after {steps} steps: hottest cell {hottest:.6}, checksum {checksum:016x}");
    }
    Ok(())
}
