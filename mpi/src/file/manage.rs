//! Opening and closing, and the calls on a file as a whole.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ringmesh_engine::Call;
use ringmesh_io::{self as io, Mode};

use super::view::Definition;
use super::{FILES, File, get, look_up, warn_of_loss, with_arguments};
use crate::abi::*;
use crate::errors::{self, Error, Result, ensure, natural};
use crate::info::Info;
use crate::{comm, group};

fn path(name: &Text) -> Result<&Path> {
    Ok(Path::new(OsStr::from_bytes(name.bytes()?)))
}

fn mode_of(amode: i32) -> Result<Mode> {
    const DIRECTIONS: i32 = MODE_RDONLY | MODE_WRONLY | MODE_RDWR;
    const OPTIONS: i32 =
        MODE_APPEND | MODE_CREATE | MODE_DELETE_ON_CLOSE | MODE_EXCL | MODE_SEQUENTIAL | MODE_UNIQUE_OPEN;
    ensure((amode & DIRECTIONS).count_ones() == 1, ERR_AMODE, || {
        "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR".to_owned()
    })?;
    let unknown = amode & !(DIRECTIONS | OPTIONS);
    ensure(unknown == 0, ERR_AMODE, || format!("amode has the bits {unknown:#x}, which are no mode of a file"))?;
    let has = |flag| amode & flag != 0;
    Ok(Mode {
        read: !has(MODE_WRONLY),
        write: !has(MODE_RDONLY),
        create: has(MODE_CREATE),
        exclusive: has(MODE_EXCL),
        append: has(MODE_APPEND),
        sequential: has(MODE_SEQUENTIAL),
        delete_on_close: has(MODE_DELETE_ON_CLOSE),
        unique: has(MODE_UNIQUE_OPEN),
    })
}

pub fn file_open(
    comm: CommHandle,
    name: Text,
    amode: i32,
    info: InfoHandle,
    new: Out<FileHandle>,
    call: Call,
) -> Result<()> {
    new.set(FILE_NULL);
    let comm = comm::get(comm)?;
    comm.ensure_intra()?;
    let request = Info::hints(info).and_then(|_| Ok((path(&name)?, mode_of(amode)?)));
    let io = with_arguments(request, |request| io::File::open(&comm.engine, call, request, &look_up(info)))?;
    let (errors, view) = (errors::file::inherited(), Mutex::new(Arc::new(Definition::initial()?)));
    new.set(FILES.insert(|_| File { io, errors, amode, view, split: Mutex::default() })?);
    Ok(())
}

pub fn file_close(handle: Out<FileHandle>, call: Call) -> Result<()> {
    let in_use = || Error::new(ERR_FILE_IN_USE, "another call is still using the file".to_owned());
    if Arc::strong_count(&get(handle.get())?) > 2 {
        return Err(in_use().blaming(errors::Blame::File(handle.get())));
    }
    let closed = handle.replace(FILE_NULL);
    let File { io, errors, .. } = Arc::into_inner(FILES.remove(closed)?).ok_or_else(in_use)?;
    io.close(call).map_err(|error| {
        let error = Error::from(error);
        warn_of_loss(&errors, call, &error);
        error.for_handler(errors::file::handler_in(&errors), closed.value())
    })
}

pub fn file_delete(name: Text, info: InfoHandle) -> Result<()> {
    Info::hints(info)?;
    Ok(io::delete(path(&name)?)?)
}

pub fn file_set_size(file: FileHandle, size: i64, call: Call) -> Result<()> {
    let file = get(file)?;
    with_arguments(natural(size, ERR_ARG, "size"), |size| file.io.set_size(call, size))
}

pub fn file_preallocate(file: FileHandle, size: i64, call: Call) -> Result<()> {
    let file = get(file)?;
    with_arguments(natural(size, ERR_ARG, "size"), |size| file.io.preallocate(call, size))
}

pub fn file_get_size(file: FileHandle, size: Out<i64>) -> Result<()> {
    size.set(get(file)?.io.size()? as i64);
    Ok(())
}

pub fn file_get_group(file: FileHandle, new: Out<GroupHandle>) -> Result<()> {
    group::hand_out(get(file)?.io.comm().world_ranks().to_vec(), new)
}

pub fn file_get_amode(file: FileHandle, amode: Out<i32>) -> Result<()> {
    amode.set(get(file)?.amode);
    Ok(())
}

pub fn file_set_info(file: FileHandle, info: InfoHandle, call: Call) -> Result<()> {
    get(file)?.io.set_hints(call, &look_up(info))?;
    Info::hints(info).map(drop)
}

pub fn file_get_info(file: FileHandle, info: Out<InfoHandle>) -> Result<()> {
    let fits = |(_, value): &(_, String)| value.len() < MAX_INFO_VAL as usize;
    Info::from_iter(get(file)?.io.hints().into_iter().filter(fits)).hand_out(info)
}

pub fn file_set_atomicity(file: FileHandle, flag: i32, call: Call) -> Result<()> {
    Ok(get(file)?.io.set_atomic(call, flag != 0)?)
}

pub fn file_get_atomicity(file: FileHandle, flag: Out<i32>) -> Result<()> {
    flag.set(get(file)?.io.is_atomic().into());
    Ok(())
}

pub fn file_sync(file: FileHandle, call: Call) -> Result<()> {
    let file = get(file)?;
    file.io.sync(call).map_err(Error::from).inspect_err(|error| warn_of_loss(&file.errors, call, error))
}
