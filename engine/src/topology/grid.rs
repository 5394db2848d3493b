//! Grids of ranks, numbered row by row.

use super::Neighbors;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many ranks lie along it; at least 1.
    pub len: u32,
    /// Whether its last rank is next to its first.
    pub periodic: bool,
}

impl Axis {
    /// The coordinate itself, or its image on a periodic axis; `None` beyond the end of another.
    fn locate(self, coordinate: i128) -> Option<u32> {
        let len = i128::from(self.len);
        (self.periodic || (0..len).contains(&coordinate)).then(|| coordinate.rem_euclid(len) as u32)
    }
}

/// A Cartesian topology. The last axis varies fastest.
#[derive(Clone, Debug)]
pub struct Grid {
    /// Its dimensions.
    pub axes: Vec<Axis>,
}

impl Grid {
    /// How many ranks it has. The other methods need this to fit in a `u32`.
    pub fn size(&self) -> usize {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.len as usize))
    }

    /// How far apart the ranks of neighbours along an axis are.
    fn stride(&self, axis: usize) -> u32 {
        self.axes[axis + 1..].iter().map(|axis| axis.len).product()
    }

    /// The position of `rank` along one axis.
    pub fn coordinate(&self, rank: u32, axis: usize) -> u32 {
        rank / self.stride(axis) % self.axes[axis].len
    }

    /// The rank at one coordinate for each axis; `None` beyond the end of an axis that is not periodic.
    pub fn rank_at(&self, coordinates: impl IntoIterator<Item = i64>) -> Option<u32> {
        let mut steps = self.axes.iter().zip(coordinates);
        steps.try_fold(0, |rank, (axis, coordinate)| Some(rank * axis.len + axis.locate(coordinate.into())?))
    }

    /// The ranks that lie `distance` before and after `rank` along an axis.
    pub fn shift(&self, rank: u32, axis: usize, distance: i64) -> [Option<u32>; 2] {
        let (here, stride, distance) = (self.coordinate(rank, axis), self.stride(axis), i128::from(distance));
        let rank_at = |there: u32| rank - here * stride + there * stride;
        [-distance, distance].map(|distance| self.axes[axis].locate(i128::from(here) + distance).map(rank_at))
    }

    /// The neighbours of `rank` along these axes.
    pub fn neighbors_along(&self, rank: u32, axes: impl IntoIterator<Item = usize>) -> Neighbors {
        Neighbors::of_grid(axes.into_iter().flat_map(|axis| self.shift(rank, axis, 1)).collect())
    }

    /// The neighbours of `rank` along all axes.
    pub fn neighbors(&self, rank: u32) -> Neighbors {
        self.neighbors_along(rank, 0..self.axes.len())
    }

    /// The grid through `rank` of the axes that `keep` chooses, and the ranks that its members have in this one.
    pub fn slice(&self, rank: u32, keep: impl Fn(usize) -> bool) -> (Grid, Vec<u32>) {
        let (kept, dropped): (Vec<_>, Vec<_>) = (0..self.axes.len()).partition(|&axis| keep(axis));
        let is_member =
            |&other: &u32| dropped.iter().all(|&axis| self.coordinate(other, axis) == self.coordinate(rank, axis));
        let grid = Grid { axes: kept.iter().map(|&axis| self.axes[axis]).collect() };
        (grid, (0..self.size() as u32).filter(is_member).collect())
    }
}
