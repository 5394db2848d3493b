//! The collectives on one buffer, for the blocking, nonblocking and persistent calls alike.
//!
//! Each function is unsafe as [`writable`] is: `data` must stay borrowed and in its place until the collective has
//! ended.

use ringmesh_engine::region::writable;
use ringmesh_engine::{Buffer, Call, Collective, Reducer};

use crate::{Communicator, Reduction, Result, Sink};

#[inline(always)]
pub unsafe fn broadcast(
    on: &Communicator,
    call: Call,
    data: &mut (impl Sink + ?Sized),
    root: usize,
) -> Result<Collective> {
    // SAFETY: the caller's promise.
    Ok(Collective::Broadcast { root: on.peer(call, "root", root)?, buffer: unsafe { writable(data) }? })
}

pub unsafe fn gather(
    on: &Communicator,
    call: Call,
    data: &mut (impl Sink + ?Sized),
    root: usize,
) -> Result<Collective> {
    // SAFETY: the caller's promise.
    let (root, data) = (on.peer(call, "root", root)?, unsafe { writable(data) }?);
    Ok(match root == on.comm.rank() {
        true => Collective::Gather { input: None, output: data, root },
        false => Collective::Gather { input: Some(data), output: Buffer::EMPTY, root },
    })
}

pub unsafe fn scatter(
    on: &Communicator,
    call: Call,
    data: &mut (impl Sink + ?Sized),
    root: usize,
) -> Result<Collective> {
    // SAFETY: the caller's promise.
    let (root, data) = (on.peer(call, "root", root)?, unsafe { writable(data) }?);
    Ok(match root == on.comm.rank() {
        true => Collective::Scatter { input: data, output: None, root },
        false => Collective::Scatter { input: Buffer::EMPTY, output: Some(data), root },
    })
}

#[inline(always)]
pub unsafe fn allgather(_: &Communicator, _: Call, data: &mut (impl Sink + ?Sized)) -> Result<Collective> {
    // SAFETY: the caller's promise.
    Ok(Collective::Allgather { input: None, output: unsafe { writable(data) }? })
}

pub unsafe fn alltoall(_: &Communicator, _: Call, data: &mut (impl Sink + ?Sized)) -> Result<Collective> {
    // SAFETY: the caller's promise.
    Ok(Collective::AllToAll { input: None, output: unsafe { writable(data) }? })
}

/// Declares a function for each reduction, which makes `$collective` of `$output` and `$reducer`.
macro_rules! reductions {
    ($($name:ident($output:ident, $reducer:ident $(, $root:ident)?) => $collective:expr;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name<D: Sink + ?Sized>(
            on: &Communicator,
            call: Call,
            data: &mut D,
            op: impl Reduction<D::Element>,
            $($root: usize)?
        ) -> Result<Collective> {
            let $reducer: Reducer = on.reducer(call, op, data)?;
            $(let $root = on.peer(call, "root", $root)?;)?
            // SAFETY: the caller's promise.
            let $output = unsafe { writable(data) }?;
            Ok($collective)
        }
    )*};
}

reductions! {
    allreduce(output, reducer) => Collective::Allreduce { input: None, output, reducer };
    reduce(output, reducer, root) => Collective::Reduce { input: None, output, reducer, root };
    scan(output, reducer) => Collective::Scan { input: None, output, reducer, exclusive: false };
    exclusive_scan(output, reducer) => Collective::Scan { input: None, output, reducer, exclusive: true };
    reduce_scatter(output, reducer) =>
        Collective::ReduceScatter { input: None, output, reducer, counts: None, at_front: false };
}
