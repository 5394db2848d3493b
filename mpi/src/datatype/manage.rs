//! Committing, freeing and asking about datatypes; their names and attributes.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::{TYPES, get};
use crate::abi::callback::{CopyAttribute, DeleteAttribute};
use crate::abi::*;
use crate::attributes;
use crate::errors::Result;
use crate::objects::{Name, lock};

/// Freed types that a reduction still uses. Its function is passed the handle, which must stay valid until then.
static LINGERING: Mutex<Vec<DatatypeHandle>> = Mutex::new(Vec::new());

pub fn type_commit(handle: Out<DatatypeHandle>) -> Result<()> {
    let datatype = get(handle.get())?;
    datatype.layout().commit();
    datatype.committed.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn type_free(variable: Out<DatatypeHandle>) -> Result<()> {
    let handle = variable.get();
    let datatype = get(handle)?.share();
    if datatype.is_predefined() {
        return Err(handle.cannot_free());
    }
    datatype.attributes.clear(handle)?;
    drop(datatype);

    let mut lingering = lock(&LINGERING);
    if lingering.contains(&handle) {
        return Err(handle.invalid());
    }
    lingering.push(handle);
    lingering.retain(|&handle| {
        let in_use = TYPES.read(|slots| slots.get(handle).is_ok_and(|datatype| Arc::strong_count(datatype) > 1));
        in_use || TYPES.remove(handle).is_err()
    });
    variable.set(DATATYPE_NULL);
    Ok(())
}

pub fn type_size(datatype: DatatypeHandle, size: CountOut) -> Result<()> {
    size.set(get(datatype)?.layout().size());
    Ok(())
}

pub fn type_get_extent(datatype: DatatypeHandle, lower_bound: Out<i64>, extent: Out<i64>) -> Result<()> {
    type_lb(datatype, lower_bound)?;
    type_extent(datatype, extent)
}

pub fn type_get_true_extent(datatype: DatatypeHandle, lower_bound: Out<i64>, extent: Out<i64>) -> Result<()> {
    let datatype = get(datatype)?;
    lower_bound.set(datatype.layout().true_lower_bound() as i64);
    extent.set(datatype.layout().true_extent() as i64);
    Ok(())
}

pub fn type_extent(datatype: DatatypeHandle, extent: Out<i64>) -> Result<()> {
    extent.set(get(datatype)?.layout().extent() as i64);
    Ok(())
}

pub fn type_lb(datatype: DatatypeHandle, bound: Out<i64>) -> Result<()> {
    bound.set(get(datatype)?.layout().lower_bound() as i64);
    Ok(())
}

pub fn type_ub(datatype: DatatypeHandle, bound: Out<i64>) -> Result<()> {
    bound.set(get(datatype)?.layout().upper_bound() as i64);
    Ok(())
}

pub fn type_get_name(datatype: DatatypeHandle, name: TextOut, length: Out<i32>) -> Result<()> {
    if datatype == DATATYPE_NULL {
        Name::new(datatype).get(name, length)
    } else {
        get(datatype)?.name.get(name, length)
    }
}

pub fn type_set_name(datatype: DatatypeHandle, name: Text) -> Result<()> {
    get(datatype)?.name.set(name)
}

pub fn type_create_keyval(
    copy: Callback<CopyAttribute>,
    delete: Callback<DeleteAttribute>,
    keyval: Out<i32>,
    state: Address,
) -> Result<()> {
    attributes::create_keyval::<DatatypeKind>(copy, delete, keyval, state)
}

pub fn type_free_keyval(keyval: Out<i32>) -> Result<()> {
    attributes::free_keyval::<DatatypeKind>(keyval)
}

pub fn type_set_attr(datatype: DatatypeHandle, keyval: i32, value: Address) -> Result<()> {
    get(datatype)?.share().attributes.set(datatype, keyval, value)
}

pub fn type_get_attr(datatype: DatatypeHandle, keyval: i32, value: Address, flag: Out<i32>) -> Result<()> {
    attributes::answer(get(datatype)?.attributes.get::<DatatypeKind>(keyval)?, value, flag)
}

pub fn type_delete_attr(datatype: DatatypeHandle, keyval: i32) -> Result<()> {
    get(datatype)?.share().attributes.delete(datatype, keyval)
}
