//! Control variables: each `RINGMESH_*` option of a rank, as the text that its variable would have.

use std::sync::Mutex;

use ringmesh_engine::Settings;

use super::{checked_index, give, give_count, give_index, give_text, invalid_handle, tools};
use crate::abi::*;
use crate::environment::lifecycle::started_engine;
use crate::errors::{Error, Result, ensure};
use crate::objects::lock;

/// The room for a value, with its terminator.
const ROOM: usize = MAX_INFO_VAL as usize;

/// What the program has written, the latest last.
static WRITTEN: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

/// Those of the environment, and over them what the program has written.
pub fn settings() -> ringmesh_engine::Result<Settings> {
    Ok(Settings::from_environment_with(&lock(&WRITTEN))?)
}

pub fn t_cvar_get_num(count: Out<i32>) -> Result<()> {
    give_count(Settings::OPTIONS.len(), count)
}

pub fn t_cvar_get_index(name: Text, index: Out<i32>) -> Result<()> {
    give_index(name, Settings::OPTIONS.iter().map(|option| option.variable), index)
}

pub fn t_cvar_get_info(
    index: i32,
    name: TextOut,
    name_room: ArrayOut<i32>,
    verbosity: ArrayOut<i32>,
    datatype: ArrayOut<DatatypeHandle>,
    enumeration: ArrayOut<usize>,
    description: TextOut,
    description_room: ArrayOut<i32>,
    binding: ArrayOut<i32>,
    scope: ArrayOut<i32>,
) -> Result<()> {
    let option = &Settings::OPTIONS[checked_index(index, Settings::OPTIONS.len())?];
    give_text(option.variable, name, name_room);
    give_text(option.meaning, description, description_room);
    give(verbosity, T_VERBOSITY_USER_BASIC);
    give(datatype, CHAR);
    give(enumeration, 0);
    give(binding, T_BIND_NO_OBJECT);
    give(scope, if option.is_job_wide() { T_SCOPE_ALL_EQ } else { T_SCOPE_LOCAL });
    Ok(())
}

pub fn t_cvar_handle_alloc(index: i32, _object: Address, handle: Out<usize>, count: Out<i32>) -> Result<()> {
    let (index, mut tools) = (checked_index(index, Settings::OPTIONS.len())?, tools()?);
    handle.set(tools.next_handle());
    tools.cvars.insert(handle.get(), index);
    count.set(ROOM as i32);
    Ok(())
}

pub fn t_cvar_handle_free(handle: Out<usize>) -> Result<()> {
    tools()?.cvars.remove(&handle.get()).map(|_| handle.set(0)).ok_or_else(invalid_handle)
}

fn index_of(handle: usize) -> Result<usize> {
    tools()?.cvars.get(&handle).copied().ok_or_else(invalid_handle)
}

fn invalid(error: ringmesh_engine::Error) -> Error {
    Error::new(T_ERR_INVALID, error.to_string())
}

pub fn t_cvar_read(handle: usize, buffer: Address) -> Result<()> {
    let option = &Settings::OPTIONS[index_of(handle)?];
    let settings = started_engine().map_or_else(settings, |engine| Ok(engine.settings().clone())).map_err(invalid)?;
    buffer.text_out().write((option.value)(&settings), ROOM).map(drop)
}

pub fn t_cvar_write(handle: usize, buffer: Address) -> Result<()> {
    let variable = Settings::OPTIONS[index_of(handle)?].variable;
    ensure(started_engine().is_none(), T_ERR_CVAR_SET_NEVER, || format!("{variable} is fixed once MPI has started"))?;
    let value = String::from_utf8_lossy(buffer.text().bytes()?).into_owned();
    Settings::from_lookup(|name| (name == variable).then(|| value.clone())).map_err(|error| invalid(error.into()))?;
    lock(&WRITTEN).push((variable, value));
    Ok(())
}
