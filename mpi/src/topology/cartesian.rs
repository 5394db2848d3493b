//! Grids of processes, numbered row by row.

use super::{Topology, attach, create, lacks, map};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Error, Result, ensure, index, natural};

#[derive(Clone, Copy)]
struct Axis {
    len: i32,
    periodic: bool,
}

impl Axis {
    /// The coordinate itself, or its image on a periodic axis; `None` beyond the end of another.
    fn locate(self, coordinate: i64) -> Option<i32> {
        let len = i64::from(self.len);
        (self.periodic || (0..len).contains(&coordinate)).then(|| coordinate.rem_euclid(len) as i32)
    }
}

pub struct Grid(Vec<Axis>);

impl Grid {
    fn new(ndims: i32, dims: Array<i32>, periods: Array<i32>) -> Result<Grid> {
        let ndims = natural(ndims, ERR_DIMS, "ndims")?;
        let axis = |(&len, &period): (&i32, &i32)| {
            ensure(len > 0, ERR_DIMS, || format!("a dimension is {len}, but must be positive"))?;
            Ok(Axis { len, periodic: period != 0 })
        };
        dims.slice(ndims)?.iter().zip(periods.slice(ndims)?).map(axis).collect::<Result<_>>().map(Grid)
    }

    fn nodes(&self) -> usize {
        self.0.iter().fold(1, |nodes, axis| nodes.saturating_mul(axis.len as usize))
    }

    /// How far apart the ranks of neighbours along an axis are.
    fn stride(&self, axis: usize) -> i32 {
        self.0[axis + 1..].iter().map(|axis| axis.len).product()
    }

    fn coordinate(&self, rank: u32, axis: usize) -> i32 {
        rank as i32 / self.stride(axis) % self.0[axis].len
    }

    fn coordinates(&self, rank: u32) -> Vec<i32> {
        (0..self.0.len()).map(|axis| self.coordinate(rank, axis)).collect()
    }

    fn shifted(&self, rank: u32, axis: usize, distance: i64) -> i32 {
        let here = self.coordinate(rank, axis);
        let there = self.0[axis].locate(i64::from(here) + distance);
        there.map_or(PROC_NULL, |there| rank as i32 + (there - here) * self.stride(axis))
    }

    /// For each axis the neighbour below, then the one above.
    pub(super) fn neighbors(&self, rank: u32) -> Vec<i32> {
        (0..self.0.len()).flat_map(|axis| [-1, 1].map(|distance| self.shifted(rank, axis, distance))).collect()
    }

    fn ensure_room(&self, maxdims: i32) -> Result<usize> {
        let ndims = self.0.len();
        ensure(maxdims >= ndims as i32, ERR_ARG, || format!("maxdims is {maxdims}, but there are {ndims} dimensions"))?;
        Ok(ndims)
    }
}

fn grid_of(comm: &Communicator) -> Result<&Grid> {
    match comm.topology.as_deref() {
        Some(Topology::Cartesian(grid)) => Ok(grid),
        _ => Err(lacks(comm, "Cartesian topology")),
    }
}

pub fn cart_create(
    comm: CommHandle,
    ndims: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    let (comm, grid) = (comm::get(comm)?, Grid::new(ndims, dims, periods)?);
    create(&comm, grid.nodes(), Topology::Cartesian(grid), new)
}

pub fn cart_map(comm: CommHandle, ndims: i32, dims: Array<i32>, periods: Array<i32>, rank: Out<i32>) -> Result<()> {
    rank.set(map(&*comm::get(comm)?, Grid::new(ndims, dims, periods)?.nodes())?);
    Ok(())
}

pub fn cart_sub(comm: CommHandle, remain: Array<i32>, new: Out<CommHandle>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let remain = remain.slice(grid.0.len())?;
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..remain.len()).partition(|&axis| remain[axis] != 0);
    let is_beside =
        |&rank: &u32| dropped.iter().all(|&axis| grid.coordinate(rank, axis) == grid.coordinate(comm.rank, axis));
    let ranks: Vec<_> = comm.local.ranks().filter(is_beside).collect();
    attach(&comm, &ranks, Topology::Cartesian(Grid(kept.iter().map(|&axis| grid.0[axis]).collect())), new)
}

pub fn cartdim_get(comm: CommHandle, ndims: Out<i32>) -> Result<()> {
    ndims.set(grid_of(&*comm::get(comm)?)?.0.len() as i32);
    Ok(())
}

pub fn cart_get(
    comm: CommHandle,
    maxdims: i32,
    dims: ArrayOut<i32>,
    periods: ArrayOut<i32>,
    coordinates: ArrayOut<i32>,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let ndims = grid.ensure_room(maxdims)?;
    let (lens, flags): (Vec<_>, Vec<_>) = grid.0.iter().map(|axis| (axis.len, i32::from(axis.periodic))).unzip();
    dims.write(&lens, ndims)?;
    periods.write(&flags, ndims)?;
    coordinates.write(&grid.coordinates(comm.rank), ndims)
}

pub fn cart_coords(comm: CommHandle, rank: i32, maxdims: i32, coordinates: ArrayOut<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    coordinates.write(&grid.coordinates(comm.local.member(rank, ERR_RANK, "rank")?), grid.ensure_room(maxdims)?)
}

pub fn cart_rank(comm: CommHandle, coordinates: Array<i32>, rank: Out<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let mut found = 0;
    for (axis, &coordinate) in grid.0.iter().zip(coordinates.slice(grid.0.len())?) {
        let outside = || Error::new(ERR_ARG, format!("a coordinate is {coordinate}, in a dimension of {}", axis.len));
        found = found * axis.len + axis.locate(coordinate.into()).ok_or_else(outside)?;
    }
    rank.set(found);
    Ok(())
}

pub fn cart_shift(comm: CommHandle, direction: i32, distance: i32, source: Out<i32>, dest: Out<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let axis = index(direction, grid.0.len(), ERR_ARG, "direction")?;
    source.set(grid.shifted(comm.rank, axis, -i64::from(distance)));
    dest.set(grid.shifted(comm.rank, axis, distance.into()));
    Ok(())
}
