//! The tools interface. It works before `MPI_Init` and after `MPI_Finalize`, from any thread, and calls no error handler.

pub mod categories;
pub mod control;
pub mod events;
pub mod performance;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::objects::lock;

static TOOLS: Mutex<Tools> =
    Mutex::new(Tools { users: 0, last_handle: ALL_HANDLES, cvars: BTreeMap::new(), sessions: BTreeMap::new() });

/// `MPI_T_PVAR_ALL_HANDLES`, in both ABIs.
const ALL_HANDLES: usize = 1;

struct Tools {
    /// The calls of `MPI_T_init_thread` that no `MPI_T_finalize` has undone.
    users: usize,
    /// Handles of all kinds are numbered together, and none is used twice.
    last_handle: usize,
    /// The index of each handle's variable.
    cvars: BTreeMap<usize, usize>,
    sessions: BTreeMap<usize, performance::Session>,
}

impl Tools {
    fn next_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }
}

fn tools() -> Result<MutexGuard<'static, Tools>> {
    let tools = lock(&TOOLS);
    ensure(tools.users > 0, T_ERR_NOT_INITIALIZED, || "called before MPI_T_init_thread".to_owned()).map(|()| tools)
}

pub fn t_init_thread(required: i32, provided: Out<i32>) -> Result<()> {
    lock(&TOOLS).users += 1;
    provided.set(if [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED].contains(&required) {
        required
    } else {
        THREAD_MULTIPLE
    });
    Ok(())
}

pub fn t_finalize() -> Result<()> {
    let mut tools = tools()?;
    tools.users -= 1;
    if tools.users == 0 {
        (tools.cvars, tools.sessions) = Default::default();
    }
    Ok(())
}

/// No variable is of an enumerated type.
pub fn t_enum_get_info(_enumeration: usize, _count: ArrayOut<i32>, _name: TextOut, _room: ArrayOut<i32>) -> Result<()> {
    tools().and(Err(invalid_handle()))
}

pub fn t_enum_get_item(
    _enumeration: usize,
    _index: i32,
    _value: ArrayOut<i32>,
    _: TextOut,
    _: ArrayOut<i32>,
) -> Result<()> {
    tools().and(Err(invalid_handle()))
}

fn invalid_handle() -> Error {
    Error::new(T_ERR_INVALID_HANDLE, "the handle is not valid".to_owned())
}

fn give_count(len: usize, count: Out<i32>) -> Result<()> {
    tools().map(|_| count.set(len as i32))
}

fn checked_index(index: i32, len: usize) -> Result<usize> {
    tools().and_then(|_| crate::errors::index(index, len, T_ERR_INVALID_INDEX, "the index"))
}

/// Gives the position of `name` among `names`.
fn give_index<'a>(name: Text, mut names: impl Iterator<Item = &'a str>, index: Out<i32>) -> Result<()> {
    let name = tools().and(name.bytes())?;
    let unknown = || Error::new(T_ERR_INVALID_NAME, format!("nothing is named \"{}\"", name.escape_ascii()));
    index.set(names.position(|known| known.as_bytes() == name).ok_or_else(unknown)? as i32);
    Ok(())
}

/// For an output that the caller may leave out.
fn give<T: Copy>(output: ArrayOut<T>, value: T) {
    output.cells(1).into_iter().flatten().for_each(|cell| cell.set(value));
}

/// With no buffer, or no room in it, only the length is given. It counts the terminator.
fn give_text(text: &str, buffer: TextOut, room: ArrayOut<i32>) {
    if let Ok([room]) = room.cells(1) {
        let written = (room.get() > 0).then(|| buffer.write(text, room.get() as usize).ok()).flatten();
        room.set(written.unwrap_or(text.len() as i32) + 1);
    }
}
