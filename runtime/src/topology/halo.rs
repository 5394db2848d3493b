//! The exchange of ghost cells.

use ndarray::{ArrayBase, Axis, DataMut, Dimension, Slice};
use ringmesh_engine::Call;
use ringmesh_engine::region::{readable, writable};

use crate::{CartesianCommunicator, Receivable, Result};

impl CartesianCommunicator {
    /// Fills the ghost cells of `array` with the neighbours' own cells, corners included. A collective.
    ///
    /// Along axis `i` of the grid, the first and the last `widths[i]` cells of the array are ghost cells. Those beyond
    /// the edge of the grid keep their values, so they can hold a boundary condition. Further axes of the array, such
    /// as the components of a field, are sent whole. It may have any strides, and nothing is copied aside.
    ///
    /// MPI: `MPI_Neighbor_alltoallw`.
    ///
    /// ```
    /// # ringmesh::testing::run(3, |world| {
    /// let line = world.cartesian(&[3], &[true])?;
    /// let mut cells = ndarray::Array1::from_elem(1 + 2 + 1, line.rank());
    /// line.exchange_halo(&mut cells, &[1])?;
    /// assert_eq!((cells[0], cells[3]), ((line.rank() + 2) % 3, (line.rank() + 1) % 3));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn exchange_halo<S, D>(&self, array: &mut ArrayBase<S, D>, widths: &[usize]) -> Result<()>
    where
        S: DataMut<Elem: Receivable>,
        D: Dimension,
    {
        let call = Call::here("exchange_halo");
        self.check_halo(call, array.shape(), widths)?;
        let caller = self.caller(call);
        // Each axis sends along the ghost cells that the axes before it have filled, which carries the corners.
        for (axis, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            let own_len = array.len_of(Axis(axis)) - 2 * width;
            let (mut below, rest) = array.view_mut().split_at(Axis(axis), width);
            let (own, mut above) = rest.split_at(Axis(axis), own_len);
            let faces = [0, own_len - width].map(|start| own.slice_axis(Axis(axis), Slice::from(start..start + width)));
            // SAFETY: the collective has ended before the views are dropped, and it writes only the ghost cells.
            let (outgoing, incoming) = unsafe {
                ([readable(&faces[0])?, readable(&faces[1])?], [writable(&mut below)?, writable(&mut above)?])
            };
            caller.run(&self.grid.neighbors_along(self.comm().rank(), [axis]).exchange(&outgoing, &incoming))?;
        }
        Ok(())
    }

    fn check_halo(&self, call: Call, shape: &[usize], widths: &[usize]) -> Result<()> {
        let axes = self.grid.axes.len();
        let text = if widths.len() != axes {
            format!("there are {} widths for a grid of {axes} axes", widths.len())
        } else if shape.len() < axes {
            format!("the array has {} axes, but the grid has {axes}", shape.len())
        } else if let Some(axis) = (0..axes).find(|&axis| shape[axis] / 3 < widths[axis]) {
            let (len, width) = (shape[axis], widths[axis]);
            format!("axis {axis} has {len} cells, too few for {width} ghost cells at each end and {width} of its own")
        } else {
            return Ok(());
        };
        Err(self.invalid(call, text))
    }
}
