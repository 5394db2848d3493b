//! Reading and writing the fields of a status.

use crate::abi::*;
use crate::datatype;
use crate::errors::{Error, Result, natural};

pub fn get_count(status: StatusOut, datatype: DatatypeHandle, count: CountOut) -> Result<()> {
    let (bytes, size) = (status.required()?.bytes(), datatype::get(datatype)?.layout().size());
    count.set(bytes.is_multiple_of(size).then(|| bytes / size.max(1)));
    Ok(())
}

pub fn get_elements(status: StatusOut, datatype: DatatypeHandle, count: CountOut) -> Result<()> {
    count.set(datatype::get(datatype)?.layout().elements_in(status.required()?.bytes()));
    Ok(())
}

pub fn status_set_elements(status: StatusOut, datatype: DatatypeHandle, count: i64) -> Result<()> {
    let bytes = datatype::get(datatype)?.layout().bytes_of_elements(natural(count, ERR_COUNT, "count")?);
    let impossible = || Error::new(ERR_COUNT, format!("no message of this datatype has {count} elements"));
    status.required()?.set_bytes(bytes.ok_or_else(impossible)?);
    Ok(())
}

pub fn test_cancelled(status: StatusOut, flag: Out<i32>) -> Result<()> {
    status.required().map(|status| flag.set(status.cancelled().into()))
}

pub fn status_set_cancelled(status: StatusOut, flag: i32) -> Result<()> {
    status.required().map(|status| status.set_cancelled(flag != 0))
}

pub fn status_get_source(status: StatusOut, source: Out<i32>) -> Result<()> {
    status.required().map(|status| source.set(status.source()))
}

pub fn status_set_source(status: StatusOut, source: i32) -> Result<()> {
    status.required().map(|status| status.set_source(source))
}

pub fn status_get_tag(status: StatusOut, tag: Out<i32>) -> Result<()> {
    status.required().map(|status| tag.set(status.tag()))
}

pub fn status_set_tag(status: StatusOut, tag: i32) -> Result<()> {
    status.required().map(|status| status.set_tag(tag))
}

pub fn status_get_error(status: StatusOut, error: Out<i32>) -> Result<()> {
    status.required().map(|status| error.set(status.error()))
}

pub fn status_set_error(status: StatusOut, error: i32) -> Result<()> {
    status.required().map(|status| status.set_error(error))
}
