//! `MPI_Dims_create`: the most even grid for a number of processes.

use ringmesh_engine::topology::fill_dims;

use crate::abi::*;
use crate::errors::{Error, Result, ensure, natural};

pub fn dims_create(nodes: i32, ndims: i32, dims: ArrayOut<i32>) -> Result<()> {
    ensure(nodes > 0, ERR_ARG, || format!("nnodes is {nodes}, but must be positive"))?;
    let dims = dims.cells(natural(ndims, ERR_DIMS, "ndims")?)?;
    let mut lens = dims.iter().map(|dim| natural(dim.get(), ERR_DIMS, "a dimension")).collect::<Result<Vec<_>>>()?;
    fill_dims(nodes as u32, &mut lens).map_err(|error| Error::new(ERR_DIMS, error.to_string()))?;
    dims.iter().zip(lens).for_each(|(dim, len)| dim.set(len as i32));
    Ok(())
}
