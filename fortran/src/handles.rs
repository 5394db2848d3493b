//! Handles. In both ABIs the Fortran handle is the low 32 bits of the C one.

use smallvec::SmallVec;

use crate::{Integer, c, sentinels};

#[inline]
pub fn handle(variable: &Integer) -> c::Handle {
    variable.get() as c::Handle
}

/// Receives a handle.
pub type Output<'a> = Variable<'a, true>;
/// A handle that the call may change. It is stored only then, because programs pass constants such as
/// `MPI_REQUEST_NULL`, which lie in read-only memory.
pub type InOut<'a> = Variable<'a, false>;

/// Stands in for a variable of the program's, which it sets when it is dropped.
pub struct Variable<'a, const ALWAYS: bool>(&'a Integer, c::Handle);

impl<'a, const ALWAYS: bool> Variable<'a, ALWAYS> {
    #[inline]
    pub fn new(variable: &'a Integer) -> Self {
        Variable(variable, handle(variable))
    }

    #[inline]
    pub fn as_ptr(&mut self) -> *mut c::Handle {
        &mut self.1
    }
}

impl<const ALWAYS: bool> Drop for Variable<'_, ALWAYS> {
    #[inline]
    fn drop(&mut self) {
        if ALWAYS || self.0.get() != self.1 as i32 {
            self.0.set(self.1 as i32);
        }
    }
}

/// An array of handles as C wants it. In MPICH's ABI that is the program's own array.
pub struct Array<'a> {
    fortran: &'a [Integer],
    widened: SmallVec<[c::Handle; 32]>,
    written: bool,
}

impl<'a> Array<'a> {
    #[inline]
    pub fn input(fortran: &'a [Integer]) -> Self {
        let widened = if c::IS_MPICH != 0 { SmallVec::new() } else { fortran.iter().map(handle).collect() };
        Array { fortran, widened, written: false }
    }

    /// For an array that the call may also write.
    #[inline]
    pub fn output(fortran: &'a [Integer]) -> Self {
        let mut array = Self::input(fortran);
        array.written = true;
        array
    }

    #[inline]
    pub fn as_ptr(&mut self) -> *mut c::Handle {
        if c::IS_MPICH != 0 { self.fortran.as_ptr().cast_mut().cast() } else { self.widened.as_mut_ptr() }
    }
}

impl Drop for Array<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.written {
            self.fortran.iter().zip(&self.widened).for_each(|(variable, &handle)| variable.set(handle as i32));
        }
    }
}

/// The length of the arrays of `MPI_Alltoallw` that describe `buffer`.
pub fn peers(buffer: *mut u8, comm: &Integer) -> i64 {
    let (comm, mut inter, mut size) = (handle(comm), 0, 0);
    // SAFETY: the pointers are to live variables.
    unsafe {
        if sentinels::buffer(buffer) != sentinels::in_place() && c::PMPI_Comm_test_inter(comm, &mut inter) == c::SUCCESS
        {
            if inter == 0 {
                c::PMPI_Comm_size(comm, &mut size)
            } else {
                c::PMPI_Comm_remote_size(comm, &mut size)
            };
        }
    }
    size.into()
}

/// The lengths of the arrays of `MPI_Neighbor_alltoallw`: how many neighbours send to this rank, and receive from it.
pub fn degrees(comm: &Integer) -> (i64, i64) {
    let (comm, mut topology) = (handle(comm), c::UNDEFINED);
    let (mut incoming, mut outgoing, mut other) = (0, 0, 0);
    // SAFETY: the pointers are to live variables.
    unsafe {
        c::PMPI_Topo_test(comm, &mut topology);
        if topology == c::CART {
            c::PMPI_Cartdim_get(comm, &mut other);
            (incoming, outgoing) = (2 * other, 2 * other);
        } else if topology == c::GRAPH {
            c::PMPI_Comm_rank(comm, &mut other);
            c::PMPI_Graph_neighbors_count(comm, other, &mut incoming);
            outgoing = incoming;
        } else if topology == c::DIST_GRAPH {
            c::PMPI_Dist_graph_neighbors_count(comm, &mut incoming, &mut outgoing, &mut other);
        }
    }
    (incoming.into(), outgoing.into())
}
