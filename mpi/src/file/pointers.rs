//! The individual and the shared file pointer.

use ringmesh_engine::Call;
use ringmesh_io::Seek;

use super::{get, with_arguments};
use crate::abi::*;
use crate::errors::{Error, Result, natural};

fn seek_of(offset: i64, whence: i32) -> Result<Seek> {
    match whence {
        SEEK_SET => Ok(Seek::Start(offset as isize)),
        SEEK_CUR => Ok(Seek::Current(offset as isize)),
        SEEK_END => Ok(Seek::End(offset as isize)),
        _ => Err(Error::new(ERR_ARG, "whence must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END".to_owned())),
    }
}

pub fn file_seek(file: FileHandle, offset: i64, whence: i32) -> Result<()> {
    Ok(get(file)?.io.seek(seek_of(offset, whence)?)?)
}

pub fn file_seek_shared(file: FileHandle, offset: i64, whence: i32, call: Call) -> Result<()> {
    let file = get(file)?;
    with_arguments(seek_of(offset, whence), |seek| file.io.seek_shared(call, seek))
}

pub fn file_get_position(file: FileHandle, offset: Out<i64>) -> Result<()> {
    offset.set(get(file)?.io.position()? as i64);
    Ok(())
}

pub fn file_get_position_shared(file: FileHandle, offset: Out<i64>, call: Call) -> Result<()> {
    offset.set(get(file)?.io.shared_position(call)? as i64);
    Ok(())
}

pub fn file_get_byte_offset(file: FileHandle, offset: i64, byte: Out<i64>) -> Result<()> {
    byte.set(get(file)?.io.view().byte_offset(natural(offset, ERR_ARG, "offset")?)? as i64);
    Ok(())
}
