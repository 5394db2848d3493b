//! The attributes of communicators, the predefined ones included.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use super::get;
use crate::abi::callback::{CopyAttribute, DeleteAttribute};
use crate::abi::*;
use crate::attributes;
use crate::environment::lifecycle::engine;
use crate::errors::{Result, codes};

/// The value of a predefined attribute: the address of an `int`. Every communicator has them, as libraries expect.
fn predefined(keyval: i32) -> Option<usize> {
    static VALUES: OnceLock<[(i32, AtomicI32); 6]> = OnceLock::new();
    let values = VALUES.get_or_init(|| {
        [
            (TAG_UB, i32::MAX),
            (IO, ANY_SOURCE),
            (HOST, PROC_NULL),
            (WTIME_IS_GLOBAL, 0),
            (APPNUM, engine().program_index() as i32),
            (UNIVERSE_SIZE, engine().size() as i32),
        ]
        .map(|(key, value)| (key, AtomicI32::new(value)))
    });
    let fixed = values.iter().find(|(key, _)| *key == keyval).map(|(_, value)| value);
    fixed.or((keyval == LASTUSEDCODE).then_some(&codes::LAST_USED)).map(|value| value.as_ptr() as usize)
}

pub fn comm_create_keyval(
    copy: Callback<CopyAttribute>,
    delete: Callback<DeleteAttribute>,
    keyval: Out<i32>,
    state: Address,
) -> Result<()> {
    attributes::create_keyval::<CommKind>(copy, delete, keyval, state)
}

pub fn comm_free_keyval(keyval: Out<i32>) -> Result<()> {
    attributes::free_keyval::<CommKind>(keyval)
}

pub fn comm_set_attr(comm: CommHandle, keyval: i32, value: Address) -> Result<()> {
    get(comm)?.share().attributes.set(comm, keyval, value)
}

pub fn comm_get_attr(comm: CommHandle, keyval: i32, value: Address, flag: Out<i32>) -> Result<()> {
    let comm = get(comm)?;
    let found = match predefined(keyval) {
        None => comm.attributes.get::<CommKind>(keyval)?,
        address => address,
    };
    attributes::answer(found, value, flag)
}

pub fn comm_delete_attr(comm: CommHandle, keyval: i32) -> Result<()> {
    get(comm)?.share().attributes.delete(comm, keyval)
}
