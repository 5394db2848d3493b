//! Predefined datatypes that a program asks for by their properties.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::decode::Recipe;
use super::named::{self, Element};
use super::{Description, TYPES, Type, get};
use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::objects::lock;

/// By combiner and two arguments: equal requests get the same handle, which is never freed.
static MADE: Mutex<BTreeMap<[i32; 3], DatatypeHandle>> = Mutex::new(BTreeMap::new());

fn permanent(arguments: [i32; 2], element: Element, recipe: Recipe, new: Out<DatatypeHandle>) -> Result<()> {
    let (key, mut made) = ([recipe.combiner, arguments[0], arguments[1]], lock(&MADE));
    let handle = match made.get(&key) {
        Some(&handle) => handle,
        None => {
            let description = Description::new(element.layout()?, Some(element), recipe);
            TYPES.insert(|handle| {
                description.permanent.get_or_init(|| handle);
                Type::new(description, true)
            })?
        }
    };
    made.insert(key, handle);
    new.set(handle);
    Ok(())
}

/// The first candidate with at least the decimal precision and range wanted.
fn fortran_kind(
    candidates: &[(DatatypeHandle, i32, i32)],
    [precision, range]: [i32; 2],
    recipe: Recipe,
    new: Out<DatatypeHandle>,
) -> Result<()> {
    ensure(precision != UNDEFINED || range != UNDEFINED, ERR_ARG, || "no precision or range is given".to_owned())?;
    let found = candidates.iter().find(|(_, digits, exponent)| precision <= *digits && range <= *exponent);
    let scalar = found.and_then(|(handle, ..)| named::scalar(*handle)).ok_or_else(|| {
        Error::new(ERR_ARG, format!("no type has a precision of {} and a range of {}", precision.max(0), range.max(0)))
    })?;
    permanent([precision, range], Element::Scalar(scalar), recipe, new)
}

const LONG_DOUBLE_DIGITS: i32 = if cfg!(target_arch = "x86_64") { 18 } else { 33 };

pub fn type_create_f90_integer(range: i32, new: Out<DatatypeHandle>) -> Result<()> {
    let candidates = [(INTEGER1, 0, 2), (INTEGER2, 0, 4), (INTEGER4, 0, 9), (INTEGER8, 0, 18), (INTEGER16, 0, 38)];
    let recipe = Recipe::new(COMBINER_F90_INTEGER, Width::Int).integers(&[range]);
    fortran_kind(&candidates, [UNDEFINED, range], recipe, new)
}

fn floating(combiner: i32, types: [DatatypeHandle; 4], wanted: [i32; 2], new: Out<DatatypeHandle>) -> Result<()> {
    let candidates =
        [(types[0], 6, 37), (types[1], 15, 307), (types[2], LONG_DOUBLE_DIGITS, 4931), (types[3], 33, 4931)];
    fortran_kind(&candidates, wanted, Recipe::new(combiner, Width::Int).integers(&wanted), new)
}

pub fn type_create_f90_real(precision: i32, range: i32, new: Out<DatatypeHandle>) -> Result<()> {
    floating(COMBINER_F90_REAL, [REAL4, REAL8, LONG_DOUBLE, REAL16], [precision, range], new)
}

pub fn type_create_f90_complex(precision: i32, range: i32, new: Out<DatatypeHandle>) -> Result<()> {
    floating(COMBINER_F90_COMPLEX, [COMPLEX8, COMPLEX16, C_LONG_DOUBLE_COMPLEX, COMPLEX32], [precision, range], new)
}

pub fn type_match_size(class: i32, size: i32, datatype: Out<DatatypeHandle>) -> Result<()> {
    let candidates: &[_] = match class {
        MPIX_TYPECLASS_LOGICAL => &[LOGICAL1, LOGICAL2, LOGICAL4, LOGICAL8, LOGICAL16],
        TYPECLASS_INTEGER => &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16],
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        _ => return Err(Error::new(ERR_ARG, format!("{class} is not a type class"))),
    };
    let fits =
        |handle: &&DatatypeHandle| named::scalar(**handle).is_some_and(|found| found.basic.size() as i32 == size);
    let missing = || Error::new(ERR_ARG, format!("no type of this class has {size} bytes"));
    datatype.set(*candidates.iter().find(fits).ok_or_else(missing)?);
    Ok(())
}

/// The named pair of these types. The standard lets a library have no others.
pub fn type_get_value_index(value: DatatypeHandle, index: DatatypeHandle, pair: Out<DatatypeHandle>) -> Result<()> {
    get(value)?;
    get(index)?;
    pair.set(match (value, index) {
        (SHORT, INT) => SHORT_INT,
        (INT, INT) => TWO_INT,
        (LONG, INT) => LONG_INT,
        (FLOAT, INT) => FLOAT_INT,
        (DOUBLE, INT) => DOUBLE_INT,
        (LONG_DOUBLE, INT) => LONG_DOUBLE_INT,
        (INTEGER, INTEGER) => TWO_INTEGER,
        _ => DATATYPE_NULL,
    });
    Ok(())
}
