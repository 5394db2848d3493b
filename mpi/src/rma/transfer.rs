//! Puts, gets and accumulates, with and without a request.

use ringmesh_datatypes::Basic;
use ringmesh_engine::window::{Completion, Effect, Element, Target, Window};
use ringmesh_engine::{Buffer, Call, Request};

use crate::abi::*;
use crate::datatype::{self, named};
use crate::errors::{Blame, Error, Result, ensure, natural};
use crate::op;
use crate::request::{Activity, Form, Mode};

/// The arguments that name the memory of the target.
struct Remote {
    rank: i32,
    displacement: i64,
    count: i64,
    datatype: DatatypeHandle,
    win: WinHandle,
}

impl Remote {
    /// Has `start` begin an operation, unless the target is `MPI_PROC_NULL`.
    #[inline(always)]
    fn issue(self, form: Form, start: impl FnOnce(&Window, Call, Target, Completion) -> Result<Request>) -> Result<()> {
        let win = super::get(self.win)?;
        let completion = match form.mode {
            Mode::Blocking(_) if win.epochs.is_fenced() => Completion::Fenced,
            Mode::Blocking(_) => Completion::Deferred,
            _ => Completion::Request,
        };
        let mut request = Request::COMPLETE;
        if let Some((rank, offset)) = win.locate(self.rank, self.displacement)? {
            let count = natural(self.count, ERR_COUNT, "target_count")?;
            let derived;
            let target = match named::scalar(self.datatype) {
                Some(scalar) => Target::bytes(rank, offset, count.saturating_mul(scalar.basic.size())),
                None => {
                    derived = datatype::committed(self.datatype)?;
                    Target::typed(rank, offset, count, derived.layout())
                }
            };
            request = start(&win.engine, form.call, target, completion)?;
        }
        match completion {
            Completion::Deferred | Completion::Fenced => Ok(()),
            _ => form.follow(Activity::Transfer(request), Blame::Win(self.win)),
        }
    }
}

/// As with a message, what is sent may be shorter than the room for it.
#[inline(always)]
fn filled_by<'a>(origin: &Buffer, target: Target<'a>) -> Result<Target<'a>> {
    ensure(origin.len() <= target.size(), ERR_TRUNCATE, || {
        format!("the origin has {} bytes, but the target only {}", origin.len(), target.size())
    })?;
    Ok(target.first(origin.len()))
}

/// What `op` does to the elements of `datatype`.
#[inline(always)]
pub(super) fn rule(op: OpHandle, datatype: DatatypeHandle) -> Result<(Element, Effect)> {
    let effect = match op {
        REPLACE => Effect::Replace,
        NO_OP => Effect::Read,
        _ => Effect::Combine(op::builtin(op).ok_or_else(|| {
            Error::new(ERR_OP, format!("{op} is not a predefined operation, and a window takes no other"))
        })?),
    };
    let element = match named::scalar(datatype) {
        Some(scalar) => Some(named::Element::Scalar(scalar)),
        None => datatype::committed(datatype)?.description.element,
    };
    let combines = matches!(effect, Effect::Combine(_));
    let basic = |scalar: named::Scalar| scalar.arithmetic.or((!combines).then_some(scalar.basic));
    let element = match element {
        Some(named::Element::Scalar(scalar)) if scalar.is_quadruple() => {
            Some(Element { is_quadruple: true, ..scalar.basic.into() })
        }
        Some(named::Element::Scalar(scalar)) => basic(scalar).map(Element::from),
        Some(named::Element::Pair(value, index)) => Some(Element { index: Some(index.basic), ..value.basic.into() }),
        None => (!combines).then_some(Basic::Byte.into()),
    };
    let undefined = || Error::new(ERR_OP, format!("{op} is not defined for datatype {datatype}"));
    Ok((element.filter(|&element| effect.suits(element)).ok_or_else(undefined)?, effect))
}

#[inline(always)]
pub fn put(
    origin: Address,
    origin_count: i64,
    origin_type: DatatypeHandle,
    rank: i32,
    displacement: i64,
    count: i64,
    datatype: DatatypeHandle,
    win: WinHandle,
    form: Form,
) -> Result<()> {
    Remote { rank, displacement, count, datatype, win }.issue(form, |window, call, target, completion| {
        let origin = origin.buffer(origin_count, origin_type)?;
        Ok(window.put(call, &origin, filled_by(&origin, target)?, completion)?)
    })
}

#[inline(always)]
pub fn get(
    origin: Address,
    origin_count: i64,
    origin_type: DatatypeHandle,
    rank: i32,
    displacement: i64,
    count: i64,
    datatype: DatatypeHandle,
    win: WinHandle,
    form: Form,
) -> Result<()> {
    Remote { rank, displacement, count, datatype, win }.issue(form, |window, call, target, completion| {
        Ok(window.get(call, &origin.buffer(origin_count, origin_type)?, target, completion)?)
    })
}

pub fn accumulate(
    origin: Address,
    origin_count: i64,
    origin_type: DatatypeHandle,
    rank: i32,
    displacement: i64,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    win: WinHandle,
    form: Form,
) -> Result<()> {
    Remote { rank, displacement, count, datatype, win }.issue(form, |window, call, target, completion| {
        let origin = origin.buffer(origin_count, origin_type)?;
        let target = filled_by(&origin, target)?;
        // A type with no entries has no element to judge the operation by.
        if origin.is_empty() {
            return Ok(Request::COMPLETE);
        }
        Ok(window.accumulate(call, rule(op, datatype)?, &origin, None, target, completion)?)
    })
}

pub fn get_accumulate(
    origin: Address,
    origin_count: i64,
    origin_type: DatatypeHandle,
    result: Address,
    result_count: i64,
    result_type: DatatypeHandle,
    rank: i32,
    displacement: i64,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    win: WinHandle,
    form: Form,
) -> Result<()> {
    Remote { rank, displacement, count, datatype, win }.issue(form, |window, call, target, completion| {
        let origin = if op == NO_OP { Buffer::EMPTY } else { origin.buffer(origin_count, origin_type)? };
        let result = result.buffer(result_count, result_type)?;
        if filled_by(&origin, target).map(|_| target.size())? == 0 {
            return Ok(Request::COMPLETE);
        }
        Ok(window.accumulate(call, rule(op, datatype)?, &origin, Some(&result), target, completion)?)
    })
}
