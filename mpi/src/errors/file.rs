//! The error handler of `MPI_FILE_NULL`, which decides what the missing file functions do.

use super::handler::{self, Handler, HandlerSlot};
use super::{Error, Result};
use crate::abi::callback::HandleError;
use crate::abi::*;

static HANDLER: HandlerSlot = HandlerSlot::new();

pub(super) fn handler() -> Handler {
    HANDLER.chosen().unwrap_or(Handler::Return)
}

pub(super) fn has_default_handler() -> bool {
    HANDLER.chosen().is_none()
}

/// No file can be opened, so there is no other file handle.
fn check(file: FileHandle) -> Result<()> {
    if file == FILE_NULL { Ok(()) } else { Err(file.invalid()) }
}

pub fn file_create_errhandler(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    handler::create::<FileKind>(function, errhandler)
}

pub fn file_get_errhandler(file: FileHandle, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    check(file)?;
    errhandler.set(handler().hand_out());
    Ok(())
}

pub fn file_set_errhandler(file: FileHandle, errhandler: ErrhandlerHandle) -> Result<()> {
    check(file)?;
    HANDLER.set(Handler::for_kind::<FileKind>(errhandler)?);
    Ok(())
}

pub fn file_call_errhandler(file: FileHandle, code: i32) -> Result<()> {
    check(file)?;
    Err(Error::requested(code))
}
