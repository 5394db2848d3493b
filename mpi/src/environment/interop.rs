//! What bindings for other languages need: handles and statuses as integers, and the sizes of Fortran's types.

use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::info::Info;

pub fn handle_to_int<K: Kind>(handle: Handle<K>, abi: Abi) -> i32 {
    abi.encode_handle(handle.value()) as i32
}

pub fn handle_from_int<K: Kind>(value: i32, abi: Abi) -> Handle<K> {
    abi.decode_handle(value)
}

pub fn status_c2f(status: StatusOut, words: ArrayOut<i32>) -> Result<()> {
    let from = status.required()?.words;
    words.cells(from.len())?.iter().zip(from).for_each(|(to, from)| to.set(from.get()));
    Ok(())
}

pub fn status_f2c(words: Array<i32>, status: StatusOut) -> Result<()> {
    let to = status.required()?.words;
    to.iter().zip(words.slice(to.len())?).for_each(|(to, from)| to.set(*from));
    Ok(())
}

/// The status of `mpi_f08` is laid out as C's.
pub fn status_c2f08(from: StatusOut, to: StatusOut) -> Result<()> {
    to.required()?.words.iter().zip(from.required()?.words).for_each(|(to, from)| to.set(from.get()));
    Ok(())
}

pub fn abi_get_fortran_info(info: Out<InfoHandle>) -> Result<()> {
    let sizes = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)]
        .map(|(name, size)| (format!("mpi_{name}_size"), size.to_string()));
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 integer16 \
                    real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";
    let support = optional.split(' ').map(|name| (format!("mpi_{name}_supported"), "true".to_owned()));
    sizes.into_iter().chain(support).collect::<Info>().hand_out(info)
}

fn already_known() -> Error {
    Error::new(ERR_ABI, "the properties of Fortran's types are fixed in this library".to_owned())
}

pub fn abi_set_fortran_info(_info: InfoHandle) -> Result<()> {
    Err(already_known())
}

pub fn abi_get_fortran_booleans(size: i32, truth: Address, falsehood: Address, is_set: Out<i32>) -> Result<()> {
    ensure([1, 2, 4, 8, 16].contains(&size), ERR_ARG, || format!("no logical type has {size} bytes"))?;
    for (address, value) in [(truth, 1_u128), (falsehood, 0)] {
        address.bytes().write(&value.to_le_bytes(), size as usize)?;
    }
    is_set.set(1);
    Ok(())
}

pub fn abi_set_fortran_booleans(_size: i32, _truth: Address, _falsehood: Address) -> Result<()> {
    Err(already_known())
}
