//! Grids of processes, numbered row by row.

use ringmesh_engine::topology::{Axis, Grid};

use super::{Topology, attach, create, lacks, map, rank_or_null};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Error, Result, ensure, index, natural};

fn read_grid(ndims: i32, dims: Array<i32>, periods: Array<i32>) -> Result<Grid> {
    let ndims = natural(ndims, ERR_DIMS, "ndims")?;
    let axis = |(&len, &period): (&i32, &i32)| {
        ensure(len > 0, ERR_DIMS, || format!("a dimension is {len}, but must be positive"))?;
        Ok(Axis { len: len as u32, periodic: period != 0 })
    };
    Ok(Grid { axes: dims.slice(ndims)?.iter().zip(periods.slice(ndims)?).map(axis).collect::<Result<_>>()? })
}

/// Writes the position of `rank` into an array with room for `maxdims`.
fn write_coordinates(grid: &Grid, rank: u32, maxdims: i32, coordinates: ArrayOut<i32>) -> Result<()> {
    let ndims = grid.axes.len();
    ensure(maxdims >= ndims as i32, ERR_ARG, || format!("maxdims is {maxdims}, but there are {ndims} dimensions"))?;
    coordinates.write(&Vec::from_iter((0..ndims).map(|axis| grid.coordinate(rank, axis) as i32)), ndims)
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
    let (comm, grid) = (comm::get(comm)?, read_grid(ndims, dims, periods)?);
    create(&comm, grid.size(), Topology::Cartesian(grid), new)
}

pub fn cart_map(comm: CommHandle, ndims: i32, dims: Array<i32>, periods: Array<i32>, rank: Out<i32>) -> Result<()> {
    rank.set(map(&*comm::get(comm)?, read_grid(ndims, dims, periods)?.size())?);
    Ok(())
}

pub fn cart_sub(comm: CommHandle, remain: Array<i32>, new: Out<CommHandle>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let remain = remain.slice(grid.axes.len())?;
    let (grid, ranks) = grid.slice(comm.rank, |axis| remain[axis] != 0);
    attach(&comm, &ranks, Topology::Cartesian(grid), new)
}

pub fn cartdim_get(comm: CommHandle, ndims: Out<i32>) -> Result<()> {
    ndims.set(grid_of(&*comm::get(comm)?)?.axes.len() as i32);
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
    write_coordinates(grid, comm.rank, maxdims, coordinates)?;
    let (lens, flags): (Vec<_>, Vec<_>) =
        grid.axes.iter().map(|axis| (axis.len as i32, i32::from(axis.periodic))).unzip();
    dims.write(&lens, lens.len())?;
    periods.write(&flags, flags.len())
}

pub fn cart_coords(comm: CommHandle, rank: i32, maxdims: i32, coordinates: ArrayOut<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    write_coordinates(grid, comm.local.member(rank, ERR_RANK, "rank")?, maxdims, coordinates)
}

pub fn cart_rank(comm: CommHandle, coordinates: Array<i32>, rank: Out<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let coordinates = coordinates.slice(grid.axes.len())?;
    let outside = || {
        let dims = Vec::from_iter(grid.axes.iter().map(|axis| axis.len));
        Error::new(ERR_ARG, format!("the coordinates {coordinates:?} lie outside a grid of {dims:?}"))
    };
    rank.set(grid.rank_at(coordinates.iter().map(|&coordinate| coordinate.into())).ok_or_else(outside)? as i32);
    Ok(())
}

pub fn cart_shift(comm: CommHandle, direction: i32, distance: i32, source: Out<i32>, dest: Out<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let grid = grid_of(&comm)?;
    let axis = index(direction, grid.axes.len(), ERR_ARG, "direction")?;
    let [before, after] = grid.shift(comm.rank, axis, distance.into()).map(rank_or_null);
    source.set(before);
    dest.set(after);
    Ok(())
}
