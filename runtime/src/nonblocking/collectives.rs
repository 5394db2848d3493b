//! The nonblocking and persistent forms of the collectives, which all work in place.

use ringmesh_engine::{Call, Collective};

use super::Operation;
use crate::communicator::in_place;
use crate::{Communicator, Pending, Persistent, Receivable, Reduction, Request, Result, Scope, Sink};

/// Nonblocking and persistent collectives, which work in place. All ranks start them in the same order.
impl Communicator {
    /// Starts a [`barrier`](Self::barrier), which is done once all ranks have started it.
    ///
    /// MPI: `MPI_Ibarrier`.
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        Request::start(self, Call::here("start_barrier"), (), |()| Ok(Operation::Collective(Collective::Barrier)))
    }

    /// A [`barrier`](Self::barrier) that can be started many times.
    ///
    /// MPI: `MPI_Barrier_init`.
    #[track_caller]
    pub fn persistent_barrier(&self) -> Result<Persistent<()>> {
        let barrier = Operation::Collective(Collective::Barrier);
        Persistent::new(self, Call::here("persistent_barrier"), (Vec::new(), None), |_| Ok(barrier))
    }
}

/// Declares three methods for each function of [`in_place`]: for a [`Request`], a [`Persistent`] and a [`Scope`].
macro_rules! forms {
    ($(
        $name:ident $(<$generic:ident>)? ($data:ty $(, $op:ident)? $(; $root:ident)?) like $blocking:ident,
        $start:ident as $mpi_start:literal, $persistent:ident as $mpi_init:literal;
    )*) => {
        impl Communicator {$(
            #[doc = concat!("Starts [`", stringify!($blocking), "`](Self::", stringify!($blocking), ").")]
            #[doc = concat!("\n\nMPI: `", $mpi_start, "`.")]
            #[doc(alias = $mpi_start)]
            #[track_caller]
            pub fn $start<B: Sink + Send>(
                &self,
                data: B,
                $($op: impl Reduction<B::Element>,)?
                $($root: usize,)?
            ) -> Result<Request<B>> {
                let call = Call::here(stringify!($start));
                // SAFETY: the request keeps the buffer.
                let describe = |data: &mut B| unsafe { in_place::$name(self, call, data $(, $op)? $(, $root)?) };
                Request::start(self, call, data, |data| describe(data).map(Operation::Collective))
            }

            #[doc = concat!("[`", stringify!($blocking), "`](Self::", stringify!($blocking), "), to be started many times.")]
            #[doc = concat!("\n\nMPI: `", $mpi_init, "`.")]
            #[doc(alias = $mpi_init)]
            #[track_caller]
            pub fn $persistent<T: Receivable>(
                &self,
                data: Vec<T>,
                $($op: impl Reduction<T>,)?
                $($root: usize,)?
            ) -> Result<Persistent<T>> {
                let call = Call::here(stringify!($persistent));
                // SAFETY: the operation keeps the buffer.
                let describe = |data: &mut Vec<T>| unsafe { in_place::$name(self, call, data $(, $op)? $(, $root)?) };
                Persistent::new(self, call, (data, None), |(data, _)| describe(data).map(Operation::Collective))
            }
        )*}

        impl<'env> Scope<'env> {$(
            #[doc = concat!("Starts [`", stringify!($blocking), "`](Communicator::", stringify!($blocking), ").")]
            #[doc = concat!("\n\nMPI: `", $mpi_start, "`.")]
            #[track_caller]
            pub fn $name$(<$generic: Sink + ?Sized>)?(
                &self,
                data: &'env mut $data,
                $($op: impl Reduction<D::Element>,)?
                $($root: usize,)?
            ) -> Result<Pending<'_>> {
                let call = Call::here(stringify!($name));
                // SAFETY: the buffer is borrowed for longer than the scope, which ends all its operations.
                let collective = unsafe { in_place::$name(self.communicator, call, data $(, $op)? $(, $root)?) }?;
                self.start(call, &Operation::Collective(collective))
            }
        )*}
    };
}

forms! {
    broadcast((impl Sink + ?Sized); root) like broadcast,
        start_broadcast as "MPI_Ibcast", persistent_broadcast as "MPI_Bcast_init";
    gather((impl Sink + ?Sized); root) like gather_in_place,
        start_gather as "MPI_Igather", persistent_gather as "MPI_Gather_init";
    scatter((impl Sink + ?Sized); root) like scatter_in_place,
        start_scatter as "MPI_Iscatter", persistent_scatter as "MPI_Scatter_init";
    allgather((impl Sink + ?Sized)) like allgather_in_place,
        start_allgather as "MPI_Iallgather", persistent_allgather as "MPI_Allgather_init";
    alltoall((impl Sink + ?Sized)) like alltoall_in_place,
        start_alltoall as "MPI_Ialltoall", persistent_alltoall as "MPI_Alltoall_init";
    allreduce<D>(D, op) like allreduce_in_place,
        start_allreduce as "MPI_Iallreduce", persistent_allreduce as "MPI_Allreduce_init";
    reduce<D>(D, op; root) like reduce_in_place,
        start_reduce as "MPI_Ireduce", persistent_reduce as "MPI_Reduce_init";
    reduce_scatter<D>(D, op) like reduce_scatter_in_place,
        start_reduce_scatter as "MPI_Ireduce_scatter_block", persistent_reduce_scatter as "MPI_Reduce_scatter_block_init";
    scan<D>(D, op) like scan_in_place,
        start_scan as "MPI_Iscan", persistent_scan as "MPI_Scan_init";
    exclusive_scan<D>(D, op) like exclusive_scan_in_place,
        start_exclusive_scan as "MPI_Iexscan", persistent_exclusive_scan as "MPI_Exscan_init";
}
