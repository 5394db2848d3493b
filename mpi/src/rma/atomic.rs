//! Atomic operations on one value, with load-linked and store-conditional.

use std::cell::Cell;

use ringmesh_engine::window::{Completion, Effect, LINE, Reservation, Target};
use ringmesh_engine::{Buffer, Call};

use super::get;
use super::transfer::rule;
use crate::abi::*;
use crate::datatype::{self, named};
use crate::errors::{Error, Result, ensure};

#[inline(always)]
pub fn fetch_and_op(
    origin: Address,
    result: Address,
    datatype: DatatypeHandle,
    rank: i32,
    displacement: i64,
    op: OpHandle,
    win: WinHandle,
    call: Call,
) -> Result<()> {
    let win = get(win)?;
    let Some((rank, offset)) = win.locate(rank, displacement)? else { return Ok(()) };
    let (element, effect) = rule(op, datatype)?;
    let origin = if effect == Effect::Read { Buffer::EMPTY } else { origin.buffer(1, datatype)? };
    let result = result.buffer(1, datatype)?;
    let pair;
    let target = match named::scalar(datatype) {
        Some(_) => Target::bytes(rank, offset, result.len()),
        None => {
            pair = datatype::committed(datatype)?;
            ensure(pair.is_predefined(), ERR_TYPE, || format!("datatype {datatype} is not a predefined one"))?;
            Target::typed(rank, offset, 1, pair.layout())
        }
    };
    win.engine.ensure_aligned(call, element.basic, target)?;
    win.engine.accumulate(call, (element, effect), &origin, Some(&result), target, Completion::Deferred)?;
    Ok(())
}

/// Beyond the standard, it takes any predefined type that is one value, and compares its bytes.
#[inline(always)]
pub fn compare_and_swap(
    origin: Address,
    compare: Address,
    result: Address,
    datatype: DatatypeHandle,
    rank: i32,
    displacement: i64,
    win: WinHandle,
    call: Call,
) -> Result<()> {
    let win = get(win)?;
    let Some((rank, offset)) = win.locate(rank, displacement)? else { return Ok(()) };
    let basic = match named::scalar(datatype) {
        Some(scalar) => Some(scalar.basic),
        None => {
            Some(datatype::committed(datatype)?).filter(|it| it.is_predefined()).and_then(|it| it.layout().as_basic())
        }
    };
    let basic =
        basic.ok_or_else(|| Error::new(ERR_TYPE, format!("datatype {datatype} is not one predefined value")))?;
    let (new, expected, old) = (origin.buffer(1, datatype)?, compare.buffer(1, datatype)?, result.buffer(1, datatype)?);
    let target = Target::bytes(rank, offset, basic.size());
    win.engine.ensure_aligned(call, basic, target)?;
    win.engine.compare_swap(call, basic, [&new, &expected, &old], target, Completion::Deferred)?;
    Ok(())
}

/// A reservation as the program keeps it: the engine's, and a word that says whether it is yet to be used.
type Kept = [u64; 6];
const UNUSED: u64 = u64::from_le_bytes(*b"reserved");
/// Taken on `MPI_PROC_NULL`. Its store succeeds and does nothing.
const ON_NOBODY: Kept = [0, 0, 0, 0, 0, UNUSED];

pub fn load_linked(
    result: Address,
    size: i64,
    rank: i32,
    displacement: i64,
    win: WinHandle,
    kept: Out<Kept>,
    call: Call,
) -> Result<()> {
    let (win, mut value) = (get(win)?, [0; LINE]);
    kept.set([0; 6]);
    ensure(win.engine.has_reservations(), ERR_RMA_FLAVOR, || {
        "the window was not created with the info key mpix_reservations set to true".into()
    })?;
    ensure((1..=LINE as i64).contains(&size), ERR_SIZE, || format!("size is {size}, but must be from 1 to {LINE}"))?;
    let (value, result) = (&mut value[..size as usize], result.bytes());
    let Some((rank, offset)) = win.locate(rank, displacement)? else {
        kept.set(ON_NOBODY);
        return Ok(());
    };
    let [a, b, c, d, e] = win.engine.load_linked(call, value, rank, offset)?.to_words();
    result.write(value, LINE)?;
    kept.set([a, b, c, d, e, UNUSED]);
    Ok(())
}

pub fn store_conditional(value: Address, kept: Out<Kept>, win: WinHandle, stored: Out<i32>, call: Call) -> Result<()> {
    let (win, [words @ .., state]) = (get(win)?, kept.get());
    let reservation = Reservation::from_words(words);
    ensure(state == UNUSED && reservation.size() <= LINE, ERR_ARG, || {
        "the reservation was not filled by MPIX_Load_linked, or has been used".into()
    })?;
    stored.set((kept.get() == ON_NOBODY).into());
    if stored.get() == 0 {
        let mut bytes = [0; LINE];
        let bytes = &mut bytes[..reservation.size()];
        value
            .bytes()
            .cells(bytes.len())?
            .iter()
            .map(Cell::get)
            .zip(&mut *bytes)
            .for_each(|(given, byte)| *byte = given);
        if win.engine.extent(reservation.rank()).is_some() {
            win.epochs.ensure_access(reservation.rank())?;
        }
        stored.set(win.engine.store_conditional(call, bytes, reservation)?.into());
    }
    kept.set([0; 6]);
    Ok(())
}
