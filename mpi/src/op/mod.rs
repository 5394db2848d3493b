//! Reduction operations: the predefined ones, which are the engine's kernels, and the program's own.

mod custom;

use std::sync::{Arc, OnceLock};

use ringmesh_collectives::{Kernel, Op};
use ringmesh_engine::Reducer;

use self::custom::{Applied, Function};
use crate::abi::callback::Combine;
use crate::abi::*;
use crate::datatype::committed;
use crate::datatype::named::{self, Element};
use crate::errors::{Error, Result};
use crate::objects::Objects;

static FUNCTIONS: Objects<OpKind, Function> = Objects::new();

/// `None` also for `MPI_REPLACE` and `MPI_NO_OP`, which only windows know.
#[inline]
pub fn builtin(op: OpHandle) -> Option<Op> {
    Some(match op {
        SUM => Op::Sum,
        PROD => Op::Product,
        MIN => Op::Min,
        MAX => Op::Max,
        BAND => Op::BitAnd,
        BOR => Op::BitOr,
        BXOR => Op::BitXor,
        LAND => Op::LogicalAnd,
        LOR => Op::LogicalOr,
        LXOR => Op::LogicalXor,
        MINLOC => Op::MinLocation,
        MAXLOC => Op::MaxLocation,
        _ => return None,
    })
}

fn is_predefined(op: OpHandle) -> bool {
    builtin(op).is_some() || op == REPLACE || op == NO_OP
}

/// The loop that applies a predefined operation to packed elements, if it is defined for them.
pub fn kernel(op: Op, element: Element) -> Option<Kernel> {
    match element {
        Element::Scalar(scalar) if scalar.is_quadruple() => Kernel::quadruple(op, scalar.basic),
        Element::Scalar(scalar) => Kernel::new(op, scalar.arithmetic?),
        Element::Pair(value, index) => Kernel::located(op, value.arithmetic?, index.arithmetic?),
    }
}

/// [`kernel`] for a named type, worked out once for each pair: that costs as much as a small reduction.
#[inline(always)]
fn named_kernel(op: OpHandle, datatype: DatatypeHandle) -> Option<Kernel> {
    /// The ABI numbers the operations within this many from `MPI_OP_NULL`.
    const RANGE: usize = 32;
    static ROWS: [OnceLock<named::ByHandle<Kernel>>; RANGE] = [const { OnceLock::new() }; RANGE];
    let row = ROWS.get(op.value().wrapping_sub(OP_NULL.value()))?;
    row.get_or_init(move || named::ByHandle::new(|element| kernel(builtin(op)?, element))).get(datatype)
}

/// How a collective combines elements of `datatype` by `op`.
#[inline(always)]
pub fn reducer(op: OpHandle, datatype: DatatypeHandle) -> Result<Reducer> {
    named_kernel(op, datatype).map_or_else(|| general_reducer(op, datatype), |kernel| Ok(Reducer::Builtin(kernel)))
}

/// Beyond the standard, a predefined operation also takes a derived type made of one predefined type.
#[inline(never)]
fn general_reducer(op: OpHandle, handle: DatatypeHandle) -> Result<Reducer> {
    let datatype = committed(handle)?;
    if !is_predefined(op) {
        return Ok(Reducer::Custom(Arc::new(Applied::new(*FUNCTIONS.get(op)?, handle, datatype.share()))));
    }
    let kernel = builtin(op).zip(datatype.description.element).and_then(|(op, element)| kernel(op, element));
    let undefined = || Error::new(ERR_OP, format!("{op} is not defined as a reduction of datatype {handle}"));
    kernel.map(Reducer::Builtin).ok_or_else(undefined)
}

pub fn op_create(function: Callback<Combine>, commute: i32, op: Out<OpHandle>, width: Width) -> Result<()> {
    let function = Function { callback: function.required()?, width, commutative: commute != 0 };
    op.set(FUNCTIONS.insert(|_| function)?);
    Ok(())
}

pub fn op_free(op: Out<OpHandle>) -> Result<()> {
    if is_predefined(op.get()) {
        return Err(op.get().cannot_free());
    }
    FUNCTIONS.remove(op.get())?;
    op.set(OP_NULL);
    Ok(())
}

pub fn op_commutative(op: OpHandle, commute: Out<i32>) -> Result<()> {
    commute.set(if is_predefined(op) { builtin(op).is_some() } else { FUNCTIONS.get(op)?.commutative }.into());
    Ok(())
}

pub fn reduce_local(left: Address, right: Address, count: i64, datatype: DatatypeHandle, op: OpHandle) -> Result<()> {
    let buffers = (left.buffer(count, datatype)?, right.buffer(count, datatype)?);
    match reducer(op, datatype)? {
        builtin @ Reducer::Builtin(_) => builtin.accumulate(&buffers.0, &buffers.1),
        // The elements already lie as the function wants them.
        Reducer::Custom(_) => {
            let (function, extent) = (*FUNCTIONS.get(op)?, committed(datatype)?.layout().extent());
            // SAFETY: the promise that came with the addresses.
            unsafe { function.call(left.pointer(), right.pointer(), count as usize, datatype, extent) };
        }
    }
    Ok(())
}
