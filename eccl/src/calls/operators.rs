//! Reduction operators: the predefined ones, and pre-multiplied sums.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use ringmesh_collectives::Op;
use ringmesh_engine::stream::{Factor, Work};
use ringmesh_engine::{Collective, Error, Reducer, Result};

use super::memory::Address;
use crate::abi::{Code, Out, below, element, kernel};
use crate::communicator::{COMMUNICATORS, Member};
use crate::error::{boundary, invalid, lock};
use crate::handles::Handle;

/// `ecclScalarHostImmediate`, the greater of the two residences.
const HOST_IMMEDIATE: usize = 1;
/// Leaves room for further predefined ones.
const FIRST_CREATED: c_int = 256;

/// The work of the collective that `describe` makes, given the reducer of `op`.
#[inline(always)]
pub fn reduction(
    member: &Member,
    datatype: c_int,
    op: c_int,
    describe: impl FnOnce(Reducer) -> Collective,
) -> Result<Work> {
    match kernel(datatype, op) {
        Some(kernel) => Ok(Work::Collective(describe(Reducer::Builtin(kernel)))),
        None => premultiplied(member, datatype, op, describe),
    }
}

#[cold]
fn premultiplied(
    member: &Member,
    datatype: c_int,
    op: c_int,
    describe: impl FnOnce(Reducer) -> Collective,
) -> Result<Work> {
    let element = element(datatype)?;
    let (made_for, factor) = lock(&member.operators).get(&op).cloned().ok_or_else(|| unknown(op))?;
    if made_for != element {
        return Err(invalid(format!("op {op} was created for {}, not for {}", made_for.name(), element.name())));
    }
    let sum = element.kernel(Op::Sum).expect("each type has a sum");
    Work::premultiplied(member, describe(Reducer::Builtin(sum)), element, factor)
}

fn unknown(op: c_int) -> Error {
    invalid(format!("op {op} is out of range: it is not predefined, nor one that this communicator has"))
}

/// A number that differs from those of other communicators, so that mixing them up is noticed.
fn next_number() -> c_int {
    static CREATED: AtomicI32 = AtomicI32::new(0);
    FIRST_CREATED + CREATED.fetch_add(1, Relaxed).rem_euclid(c_int::MAX - FIRST_CREATED)
}

#[unsafe(export_name = "ringmesh_eccl__ecclRedOpCreatePreMulSum")]
extern "C" fn ecclRedOpCreatePreMulSum(
    op: Out<c_int>,
    scalar: Address,
    datatype: c_int,
    residence: c_int,
    comm: Handle,
) -> Code {
    boundary("ecclRedOpCreatePreMulSum", comm, || {
        let (this, place, element) = (COMMUNICATORS.get(comm)?, op.checked("op")?, element(datatype)?);
        let scalar = scalar.blocks("scalar", 1, 1, element.stored_as())?;
        let factor = match below("residence", residence, HOST_IMMEDIATE + 1)? {
            HOST_IMMEDIATE => Factor::Value(scalar.read()),
            _ => Factor::At(scalar.buffer()),
        };
        let mut operators = lock(&this.member()?.operators);
        let number = std::iter::repeat_with(next_number).find(|number| !operators.contains_key(number));
        let number = number.expect("the numbers never end");
        operators.insert(number, (element, factor));
        place.set(number);
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclRedOpDestroy")]
extern "C" fn ecclRedOpDestroy(op: c_int, comm: Handle) -> Code {
    boundary("ecclRedOpDestroy", comm, || {
        let removed = lock(&COMMUNICATORS.get(comm)?.member()?.operators).remove(&op);
        removed
            .map(drop)
            .ok_or_else(|| invalid(format!("op {op} was not created on this communicator, or has been destroyed")))
    })
}
