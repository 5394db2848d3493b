//! Parts of N-dimensional arrays: `subarray` and `darray`.

use super::constructors::same_length;
use super::{Datatype, Shape};
use crate::Error;

/// How an N-dimensional array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row-major: the last index changes fastest.
    C,
    /// Column-major: the first index changes fastest.
    Fortran,
}

/// How [`Datatype::darray`] distributes one dimension over the processes along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, of this length; by default the shortest that covers the dimension.
    Block(Option<usize>),
    /// Blocks of this length, 1 by default, assigned round-robin.
    Cyclic(Option<usize>),
    /// Not distributed: the first process has it all.
    None,
}

/// `count` of the `size` indices of one dimension: from `start` on, `block` of every `period`.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub size: usize,
    pub start: usize,
    pub count: usize,
    pub block: usize,
    pub period: usize,
}

impl Axis {
    /// How many indices lie from the first chosen one to the last; `None` if they are not all inside.
    pub fn reach(&self) -> Option<usize> {
        let Some(last) = self.count.checked_sub(1) else { return Some(0) };
        let reach = last.checked_div(self.block)?.checked_mul(self.period)?.checked_add(last % self.block + 1)?;
        (self.block <= self.period && self.start.checked_add(reach)? <= self.size).then_some(reach)
    }

    /// The share of the process at `position` of `processes`.
    fn distributed(size: usize, distribution: Distribution, position: usize, processes: usize) -> Result<Axis, String> {
        let block = match distribution {
            Distribution::Block(Some(0)) | Distribution::Cyclic(Some(0)) => return Err("blocks of length 0".into()),
            Distribution::Block(Some(block)) if block.saturating_mul(processes) < size => {
                return Err(format!("{processes} blocks of {block} do not cover {size} elements"));
            }
            Distribution::Block(block) => block.unwrap_or(size.div_ceil(processes)),
            Distribution::Cyclic(block) => block.unwrap_or(1),
            Distribution::None => size,
        };
        let block = block.min(size).max(1);
        let (start, period) = (position.saturating_mul(block).min(size), processes.saturating_mul(block));
        let count = (size - start) / period * block + ((size - start) % period).min(block);
        Ok(Axis { size, start, count, block, period: period.min(size).max(block) })
    }
}

impl Datatype {
    /// The block of `subsizes` elements from `starts` on, in an array of `sizes`. Its extent is the whole array's.
    ///
    /// MPI: `MPI_Type_create_subarray`.
    pub fn subarray(
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
        of: &Datatype,
    ) -> Result<Datatype, Error> {
        same_length("subarray", ("sizes", sizes.len()), ("subsizes", subsizes.len()))?;
        same_length("subarray", ("sizes", sizes.len()), ("starts", starts.len()))?;
        grid("subarray", sizes.len(), order, of, |dimension| {
            let (size, start, count) = (sizes[dimension], starts[dimension], subsizes[dimension]);
            if start > size || count > size - start {
                return Err(format!("{count} elements from {start} on do not fit in {size}"));
            }
            Ok(Axis { size, start, count, block: count.max(1), period: count.max(1) })
        })
    }

    /// The share of process `rank` of `size` in an array of `sizes`, distributed over a row-major grid of `processes`.
    /// Its extent is the whole array's.
    ///
    /// MPI: `MPI_Type_create_darray`.
    pub fn darray(
        size: usize,
        rank: usize,
        sizes: &[usize],
        distributions: &[Distribution],
        processes: &[usize],
        order: Order,
        of: &Datatype,
    ) -> Result<Datatype, Error> {
        same_length("darray", ("sizes", sizes.len()), ("distributions", distributions.len()))?;
        same_length("darray", ("sizes", sizes.len()), ("process counts", processes.len()))?;
        if rank >= size {
            return Err(Error::InvalidArgument(format!("darray: rank {rank} is not among {size} processes")));
        }
        if processes.iter().try_fold(1, |all: usize, &count| all.checked_mul(count)) != Some(size) {
            return Err(Error::InvalidArgument(format!("darray: a grid of {processes:?} is not {size} processes")));
        }
        let mut later = size;
        grid("darray", sizes.len(), order, of, |dimension| {
            let along = processes[dimension];
            later /= along;
            Axis::distributed(sizes[dimension], distributions[dimension], rank / later % along, along)
        })
    }
}

fn grid(
    name: &'static str,
    dimensions: usize,
    order: Order,
    of: &Datatype,
    mut axis: impl FnMut(usize) -> Result<Axis, String>,
) -> Result<Datatype, Error> {
    if dimensions == 0 {
        return Err(Error::InvalidArgument(format!("{name}: an array needs at least one dimension")));
    }
    let mut axes = (0..dimensions)
        .map(|index| axis(index).map_err(|why| Error::InvalidArgument(format!("{name}, dimension {index}: {why}"))))
        .collect::<Result<Box<[Axis]>, Error>>()?;
    if order == Order::C {
        axes.reverse();
    }
    Datatype::new(name, Shape::Grid { axes, of: of.clone() })
}
