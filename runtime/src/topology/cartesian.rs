//! Grids of ranks.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use ringmesh_engine::Call;
use ringmesh_engine::topology::{Axis, Grid, Neighbors, fill_dims};

use crate::{Communicator, GraphCommunicator, Result, Sink, Source};

/// A [`Communicator`] whose ranks form a grid, numbered with the last axis fastest.
///
/// It is also a [`GraphCommunicator`], whose neighbours are, for each axis, the rank below and then the rank above.
///
/// ```
/// # ringmesh::testing::run(6, |world| {
/// let grid = world.cartesian(&[0, 0], &[true, false])?;
/// assert_eq!(grid.dimensions(), [3, 2]);
/// let mut row_above = 0;
/// grid.send_receive_shifted(0, -1, &grid.coordinates()[0], &mut row_above)?;
/// assert_eq!(row_above, (grid.coordinates()[0] + 1) % 3);
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct CartesianCommunicator {
    graph: GraphCommunicator,
    pub(super) grid: Arc<Grid>,
}

impl Communicator {
    /// All ranks as a grid with so many along each axis, where an axis that is `periodic` wraps around.
    ///
    /// Dimensions of 0 are chosen to make the grid as square as they can. All ranks call it alike; none waits.
    ///
    /// MPI: `MPI_Dims_create` and `MPI_Cart_create`.
    #[track_caller]
    pub fn cartesian(&self, dimensions: &[usize], periodic: &[bool]) -> Result<CartesianCommunicator> {
        let (call, mut lens) = (Call::here("cartesian"), dimensions.to_vec());
        if periodic.len() != lens.len() {
            return Err(self
                .invalid(call, format!("there are {} dimensions but {} periodic flags", lens.len(), periodic.len())));
        }
        if fill_dims(self.comm().size(), &mut lens).is_err() {
            return Err(self.invalid(call, format!("{} ranks do not make a grid of {dimensions:?}", self.size())));
        }
        let axes = lens.iter().zip(periodic).map(|(&len, &periodic)| Axis { len: len as u32, periodic }).collect();
        Ok(CartesianCommunicator::new(self.duplicate(), Grid { axes }))
    }
}

impl CartesianCommunicator {
    fn new(communicator: Communicator, grid: Grid) -> Self {
        let neighbors = grid.neighbors(communicator.comm().rank());
        Self { graph: GraphCommunicator::new(communicator, neighbors), grid: Arc::new(grid) }
    }

    /// As [`Communicator::with_timeout`].
    #[must_use = "only the result has the timeout"]
    pub fn with_timeout(&self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { graph: self.graph.with_timeout(timeout), grid: self.grid.clone() }
    }

    /// How many ranks lie along each axis.
    ///
    /// MPI: `MPI_Cart_get`.
    pub fn dimensions(&self) -> Vec<usize> {
        self.grid.axes.iter().map(|axis| axis.len as usize).collect()
    }

    /// Whether each axis wraps around.
    ///
    /// MPI: `MPI_Cart_get`.
    pub fn periodic(&self) -> Vec<bool> {
        self.grid.axes.iter().map(|axis| axis.periodic).collect()
    }

    /// This rank's position along each axis.
    ///
    /// MPI: `MPI_Cart_get`.
    pub fn coordinates(&self) -> Vec<usize> {
        self.coordinates_of(self.rank()).unwrap_or_default()
    }

    /// The position of `rank` along each axis, or `None` if there is no such rank.
    ///
    /// MPI: `MPI_Cart_coords`.
    pub fn coordinates_of(&self, rank: usize) -> Option<Vec<usize>> {
        let along = |axis| self.grid.coordinate(rank as u32, axis) as usize;
        (rank < self.size()).then(|| (0..self.grid.axes.len()).map(along).collect())
    }

    /// The rank at these coordinates. `None` beyond the end of an axis that is not periodic, or unless there is one
    /// coordinate for each axis.
    ///
    /// MPI: `MPI_Cart_rank`.
    pub fn rank_at(&self, coordinates: &[isize]) -> Option<usize> {
        let rank = self.grid.rank_at(coordinates.iter().map(|&coordinate| coordinate as i64))?;
        (coordinates.len() == self.grid.axes.len()).then_some(rank as usize)
    }

    /// The source and the destination of this rank if all data moves `distance` along `axis`; `None` beyond the edge.
    ///
    /// To a receive, `None` means any source. [`send_receive_shifted`](Self::send_receive_shifted) minds the edges.
    ///
    /// MPI: `MPI_Cart_shift`.
    #[track_caller]
    pub fn shift(&self, axis: usize, distance: isize) -> Result<(Option<usize>, Option<usize>)> {
        Ok(self.shifted(Call::here("shift"), axis, distance)?.map(|rank| rank.map(|rank| rank as usize)).into())
    }

    fn shifted(&self, call: Call, axis: usize, distance: isize) -> Result<[Option<u32>; 2]> {
        if axis >= self.grid.axes.len() {
            return Err(
                self.invalid(call, format!("axis {axis} is out of range: the grid has {}", self.grid.axes.len()))
            );
        }
        Ok(self.grid.shift(self.comm().rank(), axis, distance as i64))
    }

    /// Moves every rank's `data` by `distance` along `axis`. A collective. With no source, `into` is left alone.
    ///
    /// MPI: `MPI_Cart_shift` and `MPI_Sendrecv`.
    #[track_caller]
    pub fn send_receive_shifted<I: Source + ?Sized>(
        &self,
        axis: usize,
        distance: isize,
        data: &I,
        into: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        let call = Call::here("send_receive_shifted");
        let [source, destination] = self.shifted(call, axis, distance)?;
        let neighbors = Neighbors::of_graph(vec![source], vec![destination]);
        self.copy(call, data, into, |data, into| neighbors.exchange(&[data], &[into]))
    }

    /// The grid through this rank of the axes to `keep`, such as its row. All ranks call it alike; none waits.
    ///
    /// MPI: `MPI_Cart_sub`.
    #[track_caller]
    pub fn subgrid(&self, keep: &[bool]) -> Result<Self> {
        if keep.len() != self.grid.axes.len() {
            let text = format!("there are {} flags for {} axes", keep.len(), self.grid.axes.len());
            return Err(self.invalid(Call::here("subgrid"), text));
        }
        let (grid, ranks) = self.grid.slice(self.comm().rank(), |axis| keep[axis]);
        Ok(Self::new(self.subset(&ranks), grid))
    }
}

impl Deref for CartesianCommunicator {
    type Target = GraphCommunicator;

    fn deref(&self) -> &GraphCommunicator {
        &self.graph
    }
}

impl fmt::Debug for CartesianCommunicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("CartesianCommunicator");
        fields.field("dimensions", &self.dimensions()).field("coordinates", &self.coordinates()).finish()
    }
}
