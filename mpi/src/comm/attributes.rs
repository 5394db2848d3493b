//! The attributes of communicators, the predefined ones included.

use std::sync::atomic::{AtomicI32, Ordering};

use super::get;
use crate::abi::callback::{CopyAttribute, DeleteAttribute};
use crate::abi::*;
use crate::attributes;
use crate::environment::lifecycle::engine;
use crate::errors::{Result, codes};

/// The value of a predefined attribute: the address of an `int`. Every communicator has them, as libraries expect.
fn predefined(keyval: i32, abi: Abi) -> Option<usize> {
    const KEYS: [i32; 7] = [TAG_UB, IO, HOST, WTIME_IS_GLOBAL, APPNUM, UNIVERSE_SIZE, LASTUSEDCODE];
    static VARIABLES: [[AtomicI32; KEYS.len()]; 2] = [const { [const { AtomicI32::new(0) }; KEYS.len()] }; 2];
    let variable = &VARIABLES[abi as usize][KEYS.iter().position(|&key| key == keyval)?];
    let value = match keyval {
        TAG_UB => i32::MAX,
        IO => abi.encode::<kind::Rank>(ANY_SOURCE),
        HOST => abi.encode::<kind::Rank>(PROC_NULL),
        APPNUM => engine().program_index() as i32,
        UNIVERSE_SIZE => ringmesh_engine::dynamic::universe_size(engine()) as i32,
        LASTUSEDCODE => abi.encode::<kind::Error>(codes::LAST_USED.load(Ordering::Relaxed)),
        _ => 0,
    };
    variable.store(value, Ordering::Relaxed);
    Some(variable.as_ptr() as usize)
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

pub fn comm_get_attr(comm: CommHandle, keyval: i32, value: Address, flag: Out<i32>, abi: Abi) -> Result<()> {
    let comm = get(comm)?;
    let found = match predefined(keyval, abi) {
        None => comm.attributes.get::<CommKind>(keyval)?,
        address => address,
    };
    attributes::answer(found, value, flag)
}

pub fn comm_delete_attr(comm: CommHandle, keyval: i32) -> Result<()> {
    get(comm)?.share().attributes.delete(comm, keyval)
}
